"""Excel workbooks. A sheet holds at most about a million rows, so it is read whole."""

import functools
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import fastexcel
import narwhals as nw
import polars as pl

from evenhand.data.readers.header import HEAD_ROWS, Header, find_header
from evenhand.data.table import LINE, Table, by_position
from evenhand.data.text import MISSING_WORDS, fold
from evenhand.errors import InputError
from evenhand.wording import nearest, quoted

MOST_UNPACKED_BYTES = 10**9
MOST_CELLS = 100_000_000
_ERROR_CELLS = {"NA": "#N/A", "Div0": "#DIV/0!"}


def open_workbook(path: Path, names: Sequence[str], sheet: str | None) -> Table:
    try:
        _refuse_oversized(path)
        workbook = fastexcel.read_excel(path)
        name, header, text = _choose_sheet(workbook, path, names, sheet)
        body = _with_exact_numbers(workbook, name, header, text.slice(header.row + 1))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(
            f'"{path.name}" cannot be read as a workbook: {str(error).splitlines()[0]}. If it has a password '
            "or is really text, save it again as .xlsx or .csv."
        ) from error
    rows = by_position(body.lazy(), first_line=header.row + 2)
    filled = pl.any_horizontal(pl.exclude(LINE).cast(pl.String).str.contains(r"\S"))
    frame = nw.from_native(rows.to_native().filter(filled).collect().lazy())
    title = f'"{path.name}"' if len(workbook.sheet_names) == 1 else f'"{path.name}, sheet {name}"'
    return Table(frame, header.names, title, (path,))


def _refuse_oversized(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_UNPACKED_BYTES:
            raise InputError(
                f'"{path.name}" unpacks to {size / 1e9:,.1f} GB, and the limit for a workbook is '
                f"{MOST_UNPACKED_BYTES / 1e9:g} GB. Save the sheet as CSV, which has no limit."
            )
        for entry in archive.namelist():
            with archive.open(entry) as part:
                _refuse_far_corner(path, part.read(4096).decode(errors="replace"))


def _refuse_far_corner(path: Path, start_of_sheet: str) -> None:
    """A sheet is read as a full rectangle, so one stray cell can ask for more memory than any machine has."""
    if corner := re.search(r'<dimension ref="\w+:([A-Z]+)(\d+)"', start_of_sheet):
        columns = functools.reduce(lambda number, letter: 26 * number + ord(letter) - 64, corner[1], 0)
        if columns * int(corner[2]) > MOST_CELLS:
            raise InputError(
                f'A sheet of "{path.name}" reaches to cell {corner[1]}{corner[2]}, and the limit is {MOST_CELLS:,} '
                "cells. Delete the rows and columns beyond the table, or save the sheet as CSV."
            )


def _choose_sheet(
    workbook: fastexcel.ExcelReader, path: Path, names: Sequence[str], sheet: str | None
) -> tuple[str, Header, pl.DataFrame]:
    """The sheet that was named, or else the only one that holds the user's columns."""
    candidates = [name for name in workbook.sheet_names if sheet is None or fold(name) == fold(sheet)]
    if not candidates:
        raise InputError(f'"{path.name}" has no sheet "{sheet}". {nearest(sheet or "", workbook.sheet_names)}')
    found = []
    for name in candidates:
        text = _text(workbook, name)
        if not text.is_empty():
            found.append((name, find_header(text.head(HEAD_ROWS).rows(), names, f'sheet "{name}"'), text))
    if not found:
        raise InputError(f'"{path.name}" has no rows in {quoted(candidates)}.')
    most = max(header.named for _, header, _ in found)
    best = [entry for entry in found if entry[1].named == most]
    if len(best) > 1:
        raise InputError(
            f'In "{path.name}" the book could be on sheet {quoted((name for name, _, _ in best), last="or")}. '
            "Name one with --sheet."
        )
    return best[0]


def _text(workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text. A formula's error stays visible, so that it is never taken for an empty cell."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if sheet.width == 0:
        return pl.DataFrame()
    batch, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    cells: dict[tuple[int, str], list[int]] = {}
    for error in errors.errors if errors else ():
        if kind := re.search(r"Error\((\w+)\)", error.detail):
            shown = _ERROR_CELLS.get(kind[1], f"#{kind[1].upper()}!")
            cells.setdefault((error.position[1], shown), []).append(error.position[0])
    for (column, shown), rows in cells.items():
        columns[column] = columns[column].scatter(rows, shown)
    return pl.DataFrame(columns)


def _with_exact_numbers(workbook: fastexcel.ExcelReader, name: str, header: Header, text: pl.DataFrame) -> pl.DataFrame:
    """Columns that hold only numbers as numbers: as text they keep nine decimals, and 1.234 is ambiguous."""
    if text.is_empty():
        return text
    typed = workbook.load_sheet(name, header_row=None, skip_rows=header.row + 1, schema_sample_rows=None)
    return pl.DataFrame(
        _whole_if_it_is(numbers).alias(cells.name)
        if numbers.dtype.is_numeric()
        and cells.filter(numbers.is_null()).drop_nulls().str.to_lowercase().is_in(MISSING_WORDS).all()
        else cells
        for cells, numbers in zip(text, typed.to_polars(), strict=True)
    )


def _whole_if_it_is(numbers: pl.Series) -> pl.Series:
    """A workbook holds every number as a float, and a policy number must not be written back as 132465.0."""
    return numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
