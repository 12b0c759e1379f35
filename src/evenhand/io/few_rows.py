"""A few rows in memory whose columns need no reading. Planning a query would take far longer than pricing them."""

from collections.abc import Collection, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from evenhand.io.table import positions

_MOST_ROWS = 1_000


def plain_columns(
    frame: Any, inputs: Mapping[str, bool], *, adding: str, complete: Collection[str]
) -> dict[str, pl.Series] | None:
    """The columns as `Quotes.open` would type them. None if it has anything to convert, to find or to refuse."""
    is_polars = isinstance(frame, pl.DataFrame)
    if not (is_polars or nw.dependencies.is_pandas_dataframe(frame)) or not 0 < len(frame) <= _MOST_ROWS:
        return None
    names = list(frame.columns)
    if any(names.count(name) != 1 for name in inputs) or positions(list(map(str, names)), adding):
        return None
    columns = {}
    for name, is_number in inputs.items():
        column = frame.get_column(name) if is_polars else _from_pandas(frame[name])
        if column is None or (column := _numbers(column) if is_number else _labels(column)) is None:
            return None
        if name in complete and not (column.to_numpy() >= 0).all():
            return None
        columns[name] = column
    return columns


def with_columns(frame: Any, added: pl.DataFrame) -> Any:
    """A frame in memory with more columns. It keeps its kind."""
    if isinstance(frame, pl.DataFrame) and set(added.columns).isdisjoint(frame.columns):
        return frame.hstack(added)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.with_columns(*added)
    if nw.dependencies.is_pandas_dataframe(frame):
        return frame.assign(**{column.name: column.to_numpy() for column in added})
    for column in added:
        frame = frame.append_column(column.name, column.to_arrow())
    return frame


def _from_pandas(column: Any) -> pl.Series | None:
    if column.dtype in (np.int8, np.int16, np.int32, np.int64, np.float64):
        return pl.Series(column.to_numpy())
    cells = column.tolist()
    return pl.Series(cells, dtype=pl.String) if all(type(cell) is str for cell in cells) else None


def _numbers(column: pl.Series) -> pl.Series | None:
    if column.dtype.is_integer():
        return column.cast(pl.Float64)
    return column if column.dtype == pl.Float64 and np.isfinite(column.to_numpy()).all() else None


def _labels(column: pl.Series) -> pl.Series | None:
    if (dtype := column.dtype) == pl.String:
        return column
    return column.cast(pl.String) if dtype.is_integer() or dtype in (pl.Boolean, pl.Categorical, pl.Enum) else None
