"""CSV and TSV. The text streams once into a scratch file, with every cell kept as text."""

import codecs
import csv
import gzip
import io
import itertools
import statistics
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal, cast

import chardet
import clevercsv
import narwhals as nw
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from evenhand.data.foot import is_announced, is_footnote
from evenhand.data.identifiers import likely_identifiers
from evenhand.data.readers.header import HEAD_ROWS, find_header
from evenhand.data.table import LINE, Reading, Table, key, needed
from evenhand.engine.backends import Scratch, scratch_space
from evenhand.errors import InputError
from evenhand.wording import count

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BLOCK = 1 << 20
"""Bytes parsed at a time, and so the longest line."""
_MOST_FOOTNOTES = 50


def open_delimited(path: Path, names: Sequence[str], reading: Reading, *, whole: bool) -> Table:
    title = f'"{path.name}"'
    try:
        encoding = reading.encoding or _encoding(path)
        layout = _layout(path, encoding, reading.separator, names)
        scratch = Scratch()
        rows = layout.copy(path, needed(layout.names, names, whole=whole), scratch.new_file())
    except UnicodeError as error:
        raise InputError(
            f"{title} is not all in one known encoding ({error}). "
            "Name its encoding with --encoding, or save it as UTF-8."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{title} is not a whole gzip file ({error}). Compress it again.") from error
    except clevercsv.Error as error:
        raise InputError(f"{title} cannot be read as text: a {error}. Remove it, or give --separator.") from error
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{title} cannot be read as a table ({str(error)[:200]}). Look for a quotation mark that is never "
            "closed, or a line over 1 MB."
        ) from error
    table = Table(nw.from_native(rows), layout.names, title, (path,), "line", scratch=scratch)
    loose = tuple(line for line, cells in layout.misfits if not is_announced(cells[0]))
    return replace(table, decimal_point=layout.separator == ",", notes=layout.footnotes(), loose_lines=loose)


def _bytes(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(path: Path) -> str:
    with _bytes(path) as file:
        # Plain ASCII reads alike in every encoding, so show the detector the first block that has more.
        start = file.read(100_000)
        blocks = itertools.chain([start], iter(lambda: file.read(100_000), b""))
        sample = next((block for block in blocks if not block.isascii()), start)
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f'"{path.name}" does not hold text. If it is a workbook or a Parquet file, give it that ending; '
            "if it is text, name its encoding with --encoding."
        )
    return encoding


def _layout(path: Path, encoding: str, separator: str | None, names: Sequence[str]) -> "_Layout":
    with io.TextIOWrapper(_bytes(path), encoding) as text:
        lines = list(itertools.islice(io.StringIO(text.read(_BLOCK)), HEAD_ROWS))
    if separator is None:
        sample = "".join(lines)[:100_000]
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
        separator = dialect.delimiter if dialect else ""
    # A table of one column has no separator, so take a character that text does not hold.
    separator = separator or "\x1f"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = [(row, reader.line_num) for row in reader]
    header = find_header([row for row, _ in rows], names, f'"{path.name}"')
    if header.row + 1 == len(rows) < HEAD_ROWS:
        raise InputError(f'There are no rows in "{path.name}", only a header.')
    widths = [len(row) for row, _ in rows[header.row + 1 :] if len(row) > 1]
    # Some programs end every row with a separator, and some only the header.
    named = max(at for at, name in enumerate(header.names) if name) + 1
    width = max(named, statistics.mode(widths or [len(header.names)]))
    return _Layout(encoding, separator, rows[header.row][1], header.names[:width], width)


@dataclass
class _Layout:
    """Where the rows of a text file are, and the lines found not to fit."""

    encoding: str
    separator: str
    header_line: int
    names: tuple[str, ...]
    width: int
    skipped: list[int] = field(default_factory=list)
    misfits: list[tuple[int, list[str]]] = field(default_factory=list)

    def copy(self, path: Path, wanted: Sequence[int], target: Path) -> pl.LazyFrame:
        """Stream the wanted columns, and any likely key, of every row that is not blank into a Parquet file."""
        batches = self._batches(path)
        first = list(itertools.islice(batches, 1))
        others = {at: rows[key(at)] for rows in first for at in range(len(self.names)) if at not in wanted}
        wanted = sorted([*wanted, *likely_identifiers(self.names, others)])
        schema = pl.Schema({LINE: pl.Int64(), **{key(at): pl.String() for at in wanted}})
        arrow_schema = schema.to_frame().to_arrow().schema
        with (
            scratch_space(target),
            pa.parquet.ParquetWriter(target, arrow_schema, compression="lz4", write_statistics=False) as writer,
        ):
            for rows in itertools.chain(first, batches):
                self._refuse_misfits(path, rows)
                writer.write_table(rows.select(schema.names()).to_arrow())
        self._refuse_misfits(path, None)
        return pl.scan_parquet(target, glob=False)

    def footnotes(self) -> tuple[str, ...]:
        return tuple(f"Line {line}, below the table, is a note or a total." for line, _ in self.misfits)

    def _batches(self, path: Path) -> Iterator[pl.DataFrame]:
        columns = [key(at) for at in range(self.width)]
        next_line = self.header_line + 1
        with _bytes(path) as file:
            reader = pa.csv.open_csv(
                file,
                pa.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK,
                    skip_rows=self.header_line,
                    column_names=columns,
                    encoding=codecs.lookup(self.encoding).name,
                ),
                pa.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._set_aside,
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
            )
            for batch in reader:
                lines = np.arange(next_line, next_line + len(batch))
                next_line += len(batch)
                lines += np.searchsorted(np.array(self.skipped) - np.arange(len(self.skipped)), lines, "right")
                rows = pl.DataFrame(batch).with_columns(pl.Series(LINE, lines))
                yield rows.filter(pl.any_horizontal(pl.exclude(LINE).str.contains(r"\S")))

    def _set_aside(self, row: Any) -> Literal["skip"]:
        self.skipped.append(row.number)
        if row.text.replace(self.separator, "").strip() and len(self.misfits) <= _MOST_FOOTNOTES:
            self.misfits.append((row.number, row.text.split(self.separator)))
        return "skip"

    def _refuse_misfits(self, path: Path, rows: pl.DataFrame | None) -> None:
        """Stop at a row whose cells may be in the wrong columns. Only notes below the table may be narrower."""
        last_line = 0 if rows is None or rows.is_empty() else rows[LINE][-1]
        found = [
            (line, len(cells))
            for line, cells in self.misfits
            if line < last_line
            or len(self.misfits) > _MOST_FOOTNOTES
            or not (is_footnote(cells) or is_announced(cells[0]))
        ]
        if rows is not None:
            self._refuse_open_quotes(path, rows)
            for at in range(len(self.names), self.width):
                found += [(line, self.width) for line in rows.filter(pl.col(key(at)).str.contains(r"\S"))[LINE]]
        if found:
            line, cells = min(found)
            raise InputError(
                f'Line {line} of "{path.name}" has {count(cells, "cell")}, but the header on line '
                f"{self.header_line} has {len(self.names)}. Put quotation marks around cells that hold "
                f"{self.separator!r}, or mend the line. If cells are divided by another sign, give --separator."
            )

    def _refuse_open_quotes(self, path: Path, rows: pl.DataFrame) -> None:
        """A stray quotation mark makes one cell of the rows after it, and those rows would be lost."""
        cells = pl.exclude(LINE)
        broken = rows.filter(pl.any_horizontal(cells.str.contains(r"[\r\n]")))
        swallowed = cells.str.contains(r"[\r\n]") & (
            cells.str.count_matches(self.separator, literal=True) >= self.width - 1
        )
        if len(lines := broken.filter(pl.any_horizontal(swallowed))[LINE]):
            raise InputError(
                f'A quotation mark on line {lines[0]} of "{path.name}" is not closed, so the rows after it would '
                "be read as one cell. Close or remove it."
            )
