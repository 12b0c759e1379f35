"""Sources whose columns have names and types of their own: frames, Parquet and SAS."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from evenhand.data.identifiers import FIRST_ROWS, likely_identifiers
from evenhand.data.table import LINE, Table, by_position, key, needed, positions
from evenhand.engine import spark
from evenhand.engine.backends import renamed
from evenhand.errors import InputError, missing_extra


def open_frame(source: Any, names: Sequence[str], *, whole: bool) -> Table:
    """Open a Polars, pandas or Arrow frame, or a lazy frame of another back end, which stays where it is."""
    if nw.dependencies.is_pandas_dataframe(source):
        return _open_pandas(source, names, whole=whole)
    if nw.dependencies.is_pyarrow_table(source):
        source = pl.DataFrame(source)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Table(by_position(source.lazy()), tuple(source.collect_schema()))
    frame = nw.from_native(source, pass_through=True)
    if not isinstance(frame, nw.LazyFrame):
        raise InputError(
            "The data must be a path, or a Polars, pandas, Arrow, DuckDB or Spark frame, not a "
            f"{type(source).__name__}. Put separate columns into one frame first, so that it is clear which values "
            "belong together."
        )
    return Table(*renamed(frame, key))


def _open_pandas(source: Any, names: Sequence[str], *, whole: bool) -> Table:
    columns = tuple(str(name) for name in source.columns)
    converted = {at: _from_pandas(source.iloc[:, at]) for at in needed(columns, names, whole=whole)}
    others = {at: source.iloc[:, at] for at in range(len(columns)) if at not in converted}
    # A key is often the index. A job that writes the rows back must not gain it as a column.
    levels = [name for name in source.index.names if name is not None and not positions(columns, str(name))]
    for name in [] if whole else dict.fromkeys(levels):
        others[len(columns)] = source.index.get_level_values(source.index.names.index(name)).to_series()
        columns += (str(name),)
    converted |= {at: _from_pandas(others[at]) for name in names for at in positions(columns, name) if at in others}
    first = _convertible({at: column.iloc[:FIRST_ROWS] for at, column in others.items() if at not in converted})
    converted |= _convertible({at: others[at] for at in likely_identifiers(columns, first)})
    rows = pl.LazyFrame({key(at): converted[at] for at in sorted(converted)})
    return Table(nw.from_native(rows.with_row_index(LINE, offset=1)), columns, is_pandas=True)


def _from_pandas(column: Any) -> pl.Series:
    # A column of Python objects may mix numbers and text, so it is read as text like any file.
    return pl.Series(pl.from_pandas(column.astype("string") if column.dtype.kind == "O" else column))


def _convertible(columns: Mapping[int, Any]) -> dict[int, pl.Series]:
    """Those of some columns that hold plain numbers or text. Nobody named them, so an odd one is no error."""
    converted = {}
    for at, column in columns.items():
        if column.dtype.kind in "iufOU":
            with suppress(TypeError, ValueError, NotImplementedError, OverflowError):
                converted[at] = _from_pandas(column)
    return converted


def open_parquet(files: Sequence[Path], given: Path) -> Table:
    """Open Parquet files as one table. Folders named `key=value` below a given folder are columns."""
    # Partition values are read as text, so that a code keeps its leading zeros.
    partitions = dict.fromkeys(_partitions(files, given), pl.String)
    try:
        rows = pl.scan_parquet(
            list(files), glob=False, hive_partitioning=bool(partitions), hive_schema=partitions or None
        )
        frame, names = by_position(rows), tuple(rows.collect_schema())
    except pl.exceptions.PolarsError as error:
        raise InputError(f'"{given.name}" cannot be read as Parquet: {str(error).splitlines()[0]}') from error
    return Table(frame, names, f'"{given.name}"', tuple(files))


def open_parquet_on_spark(files: Sequence[Path], given: Path, url: str, *, ordered: bool) -> Table:
    """Open Parquet files on a cluster. Keeping the rows `ordered` costs a sort."""
    rows = spark.read_parquet(url, files, given, _partitions(files, given), ordered=ordered)
    return Table(*renamed(nw.from_native(rows), key), f'"{given.name}"', tuple(files))


def _partitions(files: Sequence[Path], given: Path) -> list[str]:
    parts = files[0].relative_to(given).parts[:-1] if given.is_dir() else ()
    return [part.split("=")[0] for part in parts if "=" in part]


def open_sas(path: Path) -> Table:
    """Open a SAS data set."""
    try:
        from polars_readstat import scan_readstat
    except ImportError as error:
        raise missing_extra(f'Reading "{path.name}"', "sas") from error
    try:
        rows = scan_readstat(str(path), preserve_order=True)
        names = tuple(rows.collect_schema())
    except (pl.exceptions.PolarsError, RuntimeError, ValueError) as error:
        raise InputError(f'"{path.name}" cannot be read as a SAS data set: {error}') from error
    table = Table(by_position(rows), names, f'"{path.name}"', (path,))
    return replace(table, frame=table.scratch.keep(table.frame))
