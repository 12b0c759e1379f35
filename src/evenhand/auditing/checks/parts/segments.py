"""The segments of one or two columns that a scan searches."""

import itertools
from collections.abc import Sequence

import narwhals as nw
import numpy as np

from evenhand.book.columns import Labels
from evenhand.book.portfolio import Portfolio
from evenhand.engine.totals import Dimension
from evenhand.errors import require
from evenhand.results.findings import Clause, Level, Segment

LEVELS_ALONE = 250
LEVELS_IN_PAIRS = 15

Split = tuple[Dimension, ...]
"""One or two columns, whose combinations of levels are segments."""


def splits_of(book: Portfolio, names: Sequence[str], depth: int) -> list[Split]:
    require(depth in (1, 2), "depth", "1 or 2", depth)
    alone, paired = [], []
    for name in names:
        column = book.column(name)
        coarse = column.levels(LEVELS_IN_PAIRS)
        is_pooled = isinstance(column, Labels) and len(column.labels) > LEVELS_IN_PAIRS
        if len(coarse.labels) > 1:
            alone.append(column.levels(LEVELS_ALONE) if is_pooled else coarse)
            paired.append(coarse)
    return [*((factor,) for factor in alone), *(itertools.combinations(paired, 2) if depth == 2 else ())]


def levels_of(split: Split, segment: int) -> list[tuple[Dimension, int]]:
    codes = np.unravel_index(segment, [len(factor.labels) for factor in split])
    return [(factor, int(code)) for factor, code in zip(split, codes, strict=True)]


def segment_text(split: Split, segment: int) -> str:
    return Segment.of(*(Clause(factor.name, factor.labels[code]) for factor, code in levels_of(split, segment)))


def inside(split: Split, segment: int) -> nw.Expr:
    return nw.all_horizontal((factor.holds(code) for factor, code in levels_of(split, segment)), ignore_nulls=False)


def as_level(split: Split, segment: int) -> Level:
    """A segment against all other rows, which divides a book far less finely than its columns do."""
    code = inside(split, segment).cast(nw.Int32)
    return Level(Dimension(segment_text(split, segment), code, ("outside", "inside")), 1)
