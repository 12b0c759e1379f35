"""Merged cells. A sheet stores their value once, in the top left corner, and shows it for all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xlsxwriter.utility import xl_range

from evenhand.errors import InputError
from evenhand.io.total_words import SUBTOTAL, is_announced


class Merge(NamedTuple):
    """Its first and last row, and its first and last column among those that are read, all from 0."""

    top: int
    bottom: int
    left: int
    right: int
    name: str

    @classmethod
    def of(cls, start: tuple[int, int], end: tuple[int, int], first_column: int) -> "Merge":
        return cls(start[0], end[0], start[1] - first_column, end[1] - first_column, xl_range(*start, *end))


def filled_down(head: list[list[str | None]], merges: Sequence[Merge]) -> list[list[str | None]]:
    """The first rows with merged cells repeated downward, so that the last row of a tall header has every name."""
    filled = [list(row) for row in head]
    for merge in merges:
        for row in filled[merge.top + 1 : merge.bottom + 1]:
            row[merge.left] = head[merge.top][merge.left]
    return filled


def spread(
    columns: list[pl.Series], merges: Sequence[Merge], names: Sequence[str], in_use: NDArray[np.bool_], title: str
) -> tuple[list[pl.Series], dict[int, Merge]]:
    """The columns with each merged value in all its cells, and a merge of each column that shares a value so.

    Only the rows `in_use` count, and only columns with a name: a record may be two rows high, or a column two wide.
    """
    if not merges:
        return columns, {}
    rows = pl.DataFrame(columns)
    counts = rows.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    is_total = rows.select(pl.any_horizontal(pl.all().str.contains(SUBTOTAL)).fill_null(False)).to_series().to_numpy()
    changes: dict[int, dict[int, str]] = {}
    sharing: dict[int, Merge] = {}
    for merge in merges:
        value = columns[merge.left][merge.top]
        covered = (merge.top + np.flatnonzero(in_use[merge.top : merge.bottom + 1])).tolist()
        across = [at for at in range(merge.left, min(merge.right + 1, len(names))) if names[at]]
        if value is None or len(covered) * len(across) < 2:
            continue
        if len(covered) == 1 and (counts[merge.top] == 1 or is_total[merge.top] or is_announced(value)):
            continue  # A note, or the label of a total
        if totals := [row for row in covered if is_total[row]]:
            # With the group of the policies above it, a subtotal would pass for one of them.
            raise InputError(
                f"Row {totals[0] + 1} of {title} looks like a total, and lies within the merged cells {merge.name}. "
                "Delete it if it is a total. If it is a policy, unmerge the cells and fill each in."
            )
        for at in across:
            changes.setdefault(at, {}).update(dict.fromkeys(covered, value))
            sharing.setdefault(at, merge)
    filled = list(columns)
    for at, cells in changes.items():
        filled[at] = columns[at].clone().scatter(list(cells), list(cells.values()))
    return filled, sharing
