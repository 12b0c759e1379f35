"""Opens a file or a frame as a `Table`, in the one way that every command shares."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import narwhals as nw
from polars.io.plugins import register_io_source

from evenhand.engine.backends import batches, collect
from evenhand.errors import InputError
from evenhand.io.readers.frames import open_frame
from evenhand.io.readers.parquet import PARQUET, open_parquet, open_parquet_on_spark
from evenhand.io.readers.sas import open_sas
from evenhand.io.table import LINE, Reading, Table

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".psv")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")


def open_table(
    source: object, names: Sequence[str], reading: Reading, *, whole: bool = False, quantities: Collection[str] = ()
) -> Table:
    """Open `source`. `names` are the columns that the user named; `whole` keeps the others too.

    Columns that may identify policyholders are always kept. A table that is open already stays as it is. A text
    file may give `quantities` as numbers, and not as they were written, unless it is kept whole.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        if reading.spark is not None:
            raise InputError("spark= is for Parquet files. A Spark DataFrame already has its session.")
        return open_frame(source, names, whole=whole)
    path = Path(source).expanduser()
    try:
        return _open_path(path, names, reading, whole=whole, quantities=() if whole else quantities)
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from error


def is_spreadsheet(path: Path) -> bool:
    """Whether a file's ending is that of delimited text or of a workbook."""
    return _ending(path) in (*_DELIMITED, *_WORKBOOKS)


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def on_polars(table: Table) -> Table:
    """The table as numbered Polars rows. Those of DuckDB are streamed into a working copy."""
    if table.frame.implementation.is_polars():
        return table
    schema = collect(table.frame.head(0)).schema
    rows = register_io_source(lambda *_: batches(table.frame), schema=schema)
    copy = table.scratch.keep(nw.from_native(rows)).to_native()
    return replace(table, frame=nw.from_native(copy.with_row_index(LINE, offset=1)))


def _open_path(
    path: Path, names: Sequence[str], reading: Reading, *, whole: bool, quantities: Collection[str]
) -> Table:
    suffix = _ending(path)
    if reading.sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f'--sheet is for workbooks, and "{path.name}" is not one.')
    if reading.spark is not None:
        if path.is_file() and suffix not in PARQUET:
            raise InputError(f'--spark reads Parquet, and "{path.name}" is not that. Convert it, or leave --spark out.')
        return open_parquet_on_spark(path, names, reading.spark, ordered=whole)
    if not path.is_file():
        return open_parquet(path, names)
    if path.stat().st_size == 0:
        raise InputError(f'"{path.name}" is empty.')
    if suffix in PARQUET:
        return open_parquet(path, names)
    if suffix in _DELIMITED:
        from evenhand.io.readers.delimited import open_delimited

        return open_delimited(path, names, reading, whole=whole, quantities=quantities)
    if suffix in _WORKBOOKS:
        from evenhand.io.readers.workbook import open_workbook

        return open_workbook(path, names, reading.sheet)
    if suffix == ".sas7bdat":
        return open_sas(path)
    raise InputError(
        f'The format of "{path.name}" is not known from its ending. Give a file that ends in .csv, .tsv or '
        ".txt (each also with .gz), .parquet, .xlsx, .xls or .sas7bdat."
    )
