"""The cells of a sheet, as text and as numbers."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from python_calamine import CellError

from evenhand.io.text import MISSING_WORDS

_DIGITS = r"0[0 \\-]*0"
"""A number format that pads a code, such as the `00000` of a ZIP code."""


def text_of(cell: object) -> str | None:
    """A cell as a person would type it. A formula's error stays visible, so it is never taken for an empty cell."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' if cell.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)


def is_numbers(cells: Sequence[object]) -> bool:
    """Whether some cells hold nothing but numbers and the words for no value."""
    others = {text_of(cell) for cell in cells if type(cell) not in (int, float)}
    return all(text is None or text.strip().lower() in MISSING_WORDS for text in others)


def as_numbers(texts: pl.Series) -> pl.Series:
    """A workbook holds every number as a float, and a policy number must not be handed back as 132465.0."""
    numbers = texts.cast(pl.Float64, strict=False).fill_nan(None)
    return numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers


def padded_codes(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row and column, from 0, of each number that its format shows as a code, and what is shown."""
    if not _has_padding_format(path):
        return
    # Calamine gives no formats. This reader does, and is too slow to run on every workbook.
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)[sheet]
        rows.reset_dimensions()
        for cell in (cell for row in rows for cell in row if type(cell.value) in (int, float)):
            layout = cell.number_format
            if re.fullmatch(_DIGITS, layout) and cell.value >= 0 and cell.value % 1 == 0:
                shown = _padded(int(cell.value), layout.replace("\\", ""))
                if shown != text_of(cell.value):
                    yield cell.row - 1, cell.column - 1, shown


def _has_padding_format(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    return bool(re.search(f'formatCode="{_DIGITS}"'.encode(), styles))


def _padded(number: int, layout: str) -> str:
    """Each zero of the layout takes a digit, and the first takes any that are left over."""
    digits = str(number).zfill(layout.count("0"))
    spare = len(digits) - layout.count("0")
    return digits[:spare] + layout.replace("0", "{}").format(*digits[spare:])
