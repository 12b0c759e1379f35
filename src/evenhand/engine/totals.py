"""Sums by the levels of some dimensions: the one reduction that every check is built on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.engine.backends import Frame, collect, count_true, is_distributed, summarise

_FIRST_ROWS, _FEW_COMPARISONS = 1_000, 6


@dataclass(frozen=True, eq=False)
class Dimension:
    """A way to divide rows. `code` gives each row the position of its label.

    Without labels the codes are any integers, and the levels are those that occur, in order.
    """

    name: str
    code: nw.Expr
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Totals:
    """Sums for each combination of levels that occurs. `rows` is always among them."""

    codes: tuple[NDArray[np.intp], ...]
    sizes: tuple[int, ...]
    sums: Mapping[str, NDArray[np.float64]]

    def array(self, name: str, axes: Sequence[int] | None = None) -> NDArray[np.float64]:
        """One sum with an axis for each dimension in `axes` (all by default), added up over the others."""
        axes = range(len(self.sizes)) if axes is None else axes
        shape = [self.sizes[axis] for axis in axes]
        cell = np.zeros(len(self.sums[name]), dtype=np.intp)
        for axis in axes:
            cell = cell * self.sizes[axis] + self.codes[axis]
        added = np.bincount(cell, weights=self.sums[name], minlength=math.prod(shape))
        return added.astype(np.float64, copy=False).reshape(shape)

    def after(self, leading: int) -> "Totals":
        """The same sums without the first dimensions."""
        return Totals(self.codes[leading:], self.sizes[leading:], self.sums)

    def merged(self, leading: int) -> "Totals":
        """The same sums with the first dimensions made one, whose levels are the combinations that occur."""
        cell = np.zeros(len(self.sums["rows"]), dtype=np.intp)
        for code, size in zip(self.codes[:leading], self.sizes, strict=False):
            cell = np.unique(cell * size + code, return_inverse=True)[1]
        size = int(cell.max(initial=0)) + 1
        return Totals((cell, *self.codes[leading:]), (size, *self.sizes[leading:]), self.sums)


def totals(frame: Frame, by: Sequence[Dimension], **sums: nw.Expr) -> Totals:
    """Add up each of `sums`, and count the rows, in one pass."""
    # Grouping by one integer is much quicker than by several, so labelled dimensions share one where they fit.
    packed = [dimension for dimension in by if dimension.labels]
    shape = [len(dimension.labels) for dimension in packed]
    if math.prod(shape) >= 2**31:
        packed = []
    apart = [dimension for dimension in by if dimension not in packed]
    keys = _keys(apart) | ({"cell": combined_code(packed)} if packed else {})
    aggregates = [nw.len().alias("rows"), *(nw.col(name).sum() for name in sums)]
    rows = frame.with_columns(**keys, **sums)
    table = collect(rows.group_by(*keys).agg(*aggregates) if keys else rows.select(*aggregates))

    found = {key: table[key].to_numpy().astype(np.intp) for key in keys}
    codes = dict(zip(packed, np.unravel_index(found["cell"], shape), strict=True)) if packed else {}
    for dimension, code in zip(apart, found.values(), strict=False):
        codes[dimension] = code if dimension.labels else np.unique(code, return_inverse=True)[1]
    return Totals(
        tuple(codes[dimension] for dimension in by),
        tuple(len(dimension.labels) or int(codes[dimension].max(initial=0)) + 1 for dimension in by),
        {name: table[name].fill_null(0).to_numpy().astype(np.float64) for name in ("rows", *sums)},
    )


def count_values(frame: Frame, columns: Sequence[str], most: int) -> pl.DataFrame | None:
    """Each combination of some columns' texts, with its `len`. None if there are over `most`."""
    if not is_distributed(frame):
        # Comparing with a few texts is several times quicker than hashing, so try those of the first rows.
        seen = collect(frame.select(*columns).head(_FIRST_ROWS)).drop_nulls().unique()
        if 0 < seen.height * seen.width <= _FEW_COMPARISONS:
            tests = [[nw.col(name) == text for name, text in row.items()] for row in seen.iter_rows(named=True)]
            counts = (count_true(frame, nw.all_horizontal(test, ignore_nulls=False)) for test in tests)
            rows, *found = summarise(frame, rows=nw.len(), **{f"n{at}": n for at, n in enumerate(counts)}).values()
            if sum(found) == rows:
                return seen.with_columns(len=pl.Series(found))
    counted = collect(frame.group_by(*columns).agg(nw.len()).head(most + 1))
    return counted if len(counted) <= most else None


def combined_code(by: Sequence[Dimension]) -> nw.Expr:
    """One code for each combination of labels, in the order of `np.ravel_multi_index`."""
    is_small = math.prod(len(dimension.labels) for dimension in by) < 2**31
    code = by[0].code.cast(nw.Int32 if is_small else nw.Int64)
    for dimension in by[1:]:
        code = code * len(dimension.labels) + dimension.code
    return code


def per_unit(
    frame: Frame, unit: str | None, by: Sequence[Dimension], **values: nw.Expr
) -> tuple[Frame, list[Dimension]]:
    """Merge the rows that share a `unit` and a cell, adding their `values`. With no unit, rows stay apart.

    Returns the new frame and the same dimensions as they apply to it.
    """
    keys = _keys(by)
    units = frame.with_columns(**keys, **values)
    if unit is not None:
        units = units.group_by(unit, *keys).agg(*(nw.col(name).sum() for name in values))
    return units, [replace(dimension, code=nw.col(key)) for key, dimension in zip(keys, by, strict=True)]


def _keys(by: Sequence[Dimension]) -> dict[str, nw.Expr]:
    return {f"key{position}": dimension.code for position, dimension in enumerate(by)}
