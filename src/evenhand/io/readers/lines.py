"""Divides the lines of a text file into cells, a block at a time, and stops at any that could lose or shift a row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TextIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from evenhand.errors import InputError
from evenhand.io.decoding import open_text
from evenhand.io.table import LINE, key
from evenhand.io.total_words import is_announced, is_footnote
from evenhand.wording import count

LONGEST_LINE = 1 << 20
_BLOCK = 1 << 22
_MOST_FOOTNOTES = 50
_END = "\uffff"
"""A line of our own after each block. If it is not found again, the block ended within quotation marks.

Unicode keeps this code for such use. After a zero byte, older versions of Arrow overlook separators.
"""


@dataclass(frozen=True)
class Layout:
    """Where the rows of a text file are.

    Attributes:
        width: The cells in a row, which may be more than there are `names`.
        is_spaced: A space stands before some quotation marks, as in `"F", "10"`.
    """

    path: Path
    encoding: str
    separator: str
    header_line: int
    names: tuple[str, ...]
    width: int
    is_spaced: bool


@dataclass
class Lines:
    """Gives at least one block of the rows that are not blank, with every cell as text.

    Attributes:
        misfits: The lines so far with another number of cells. After the last block, they are notes below the table.
        has_quotes: Some line so far holds a quotation mark.
    """

    layout: Layout
    misfits: list[tuple[int, list[str]]] = field(default_factory=list)
    has_quotes: bool = False

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with open_text(self.layout.path, self.layout.encoding) as file:
            file.reconfigure(newline="")
            for _ in range(self.layout.header_line):
                file.readline()
            line, text = self.layout.header_line + 1, _next_block(file)
            while True:
                rows, skipped = self._whole_rows(text, file, line)
                line += len(rows) + len(skipped)
                if not rows[key(0)].str.contains(r"\S").all():
                    rows = rows.filter(pl.any_horizontal(pl.exclude(LINE).str.contains(r"\S")))
                self.misfits += [(at, cells) for at, cells in skipped if "".join(cells).strip()]
                self._refuse_misfits(rows)
                yield rows
                if not (text := _next_block(file)):
                    return

    def refuse_spaced_quotes(self, rows: pl.DataFrame) -> None:
        """Stop at a space before a quotation mark that comes only far into a file: `"F"` would not be group `F`."""
        if self.layout.is_spaced or not self.has_quotes:
            return
        if len(lines := rows.filter(pl.any_horizontal(pl.exclude(LINE).str.starts_with(' "')))[LINE]):
            raise InputError(
                f'Line {lines[0]} of "{self.layout.path.name}" has a space before a quotation mark, and the first '
                "lines have none. Remove the space."
            )

    def _whole_rows(self, text: str, file: TextIO, line: int) -> tuple[pl.DataFrame, list[tuple[int, list[str]]]]:
        """The rows of some text from a `line` on, and its other lines. A cell that it leaves open is read on."""
        longest = len(text) + LONGEST_LINE
        while True:
            self._refuse_long_lines(text)
            cells, skipped = self._parse(text)
            lines = np.delete(np.arange(line, line + len(cells) + len(skipped)), list(skipped))
            rows = pl.DataFrame(cells).with_columns(pl.Series(LINE, lines))
            last = len(cells) + len(skipped) - 1
            if last not in skipped and rows[key(0)][-1] == _END:
                break
            if not (rest := _rest_of_cell(file, longest - len(text))):
                raise self._open_quote(line + last)
            text += rest
        if '"' in text:
            self.has_quotes = True
            self._refuse_swallowed_rows(rows, cells)
        return rows[:-1], [(line + at, row.split(self.layout.separator)) for at, row in skipped.items()]

    def _parse(self, text: str) -> tuple[pa.Table, dict[int, str]]:
        """The rows that have the right number of cells, and the others by their place."""
        separator, skipped = self.layout.separator, {}
        if self.layout.is_spaced:
            # Arrow would keep quotation marks after a space as part of the cell.
            cell_start = rf'([\x{ord(separator):02x}\r\n]|^) *("(?:[^"]|"")*"?)?'
            text = pl.Series([text]).str.replace_all(cell_start, "${1}${2}").item()

        def skip(row: pa.csv.InvalidRow) -> Literal["skip"]:
            skipped[row.number - 1] = row.text
            return "skip"

        line_end = "" if text.endswith(("\n", "\r")) else "\n"
        content = text.encode() + f"{line_end}{_END}{separator * (self.layout.width - 1)}\n".encode()
        columns = [key(at) for at in range(self.layout.width)]
        cells = pa.csv.read_csv(
            pa.py_buffer(content),
            # With threads, Arrow would not number the rows that it skips.
            pa.csv.ReadOptions(use_threads=False, block_size=len(content), column_names=columns),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
            ),
            pa.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(columns, pa.string())),
        )
        return cells, skipped

    def _refuse_long_lines(self, text: str) -> None:
        for start in range(0, len(text) - LONGEST_LINE + 1, LONGEST_LINE):
            if all(text.find(end, start, start + LONGEST_LINE) < 0 for end in "\n\r"):
                raise InputError(f'"{self.layout.path.name}" has a line of over 1 MB, the limit. Shorten or remove it.')

    def _refuse_misfits(self, rows: pl.DataFrame) -> None:
        """Stop at a row whose cells may be in the wrong columns. Only notes below the table may be narrower."""
        layout, last_line = self.layout, 0 if rows.is_empty() else rows[LINE][-1]
        found = [
            (line, len(cells))
            for line, cells in self.misfits
            if line < last_line
            or len(self.misfits) > _MOST_FOOTNOTES
            or not (is_footnote(cells) or is_announced(cells[0]))
        ]
        for at in range(len(layout.names), layout.width):
            found += [(line, layout.width) for line in rows[LINE].filter(rows[key(at)].str.contains(r"\S")).head(1)]
        if found:
            line, cells = min(found)
            raise InputError(
                f'Line {line} of "{layout.path.name}" has {count(cells, "cell")}, but the header on line '
                f"{layout.header_line} has {len(layout.names)}. Put quotation marks around cells that hold "
                f"{layout.separator!r}, or mend the line. If cells are divided by another sign, give --separator."
            )

    def _refuse_swallowed_rows(self, rows: pl.DataFrame, cells: pa.Table) -> None:
        """Two stray quotation marks make one cell of the rows between them, and those rows would be lost."""
        lines = []
        for name, column in zip(cells.column_names, cells.columns, strict=True):
            # Searching a column's bytes at once is far quicker than searching each of its cells.
            content = b"".join(chunk.buffers()[-1] or b"" for chunk in column.chunks)
            if b"\n" in content or b"\r" in content:
                separators = rows[name].str.count_matches(self.layout.separator, literal=True)
                is_rows = rows[name].str.contains(r"[\r\n]") & (separators >= self.layout.width - 1)
                lines += rows[LINE].filter(is_rows).head(1).to_list()
        if lines:
            raise self._open_quote(min(lines))

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f'A quotation mark on line {line} of "{self.layout.path.name}" is not closed, so the rows after it would '
            "be read as one cell. Close or remove it."
        )


def _next_block(file: TextIO) -> str:
    """Whole lines, unless the last is too long."""
    return file.read(_BLOCK) + file.readline(2 * LONGEST_LINE)


def _rest_of_cell(file: TextIO, room: int) -> str:
    """The lines up to that which closes a quotation, or as many as there is room for."""
    lines = []
    while room > 0 and (line := file.readline(2 * LONGEST_LINE)):
        lines.append(line)
        room -= len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
