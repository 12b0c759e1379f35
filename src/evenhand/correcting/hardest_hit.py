"""Finds the segments whose prices rise most."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.auditing.checks.parts.segments import LEVELS_ALONE, Split, levels_of
from evenhand.auditing.group_sums import divisions
from evenhand.book.columns import Labels
from evenhand.book.portfolio import Portfolio
from evenhand.book.sample import Sample
from evenhand.correcting.renewals import ROUNDING
from evenhand.engine.totals import Dimension
from evenhand.models.joints import Joint
from evenhand.stats.estimates import Floats, divide

MOST_SEGMENTS = 8
LEAST_ROWS, LEAST_SHARE = 30, 0.002
"""At least so many rows of a segment rise, and this share of the book's."""
LEAST_RISE = 0.001
_FINE_BANDS, _MOST_PAIRED, _MOST_TRIED = 20, 6, 100


class Hit(NamedTuple):
    """One level of a factor or attribute, or one combination of the levels of two."""

    split: Split
    segment: int

    def holds(self, rows: Sample) -> NDArray[np.bool_]:
        inside = [rows.groups(dimension) == code for dimension, code in levels_of(self.split, self.segment)]
        return np.asarray(np.logical_and.reduce(inside))


def hardest_hit(sample: Sample, present: Floats, price: Floats) -> list[Hit]:
    """By the share by which their premium rises. One that lies mostly in those before it is passed over."""
    book, weight = sample.book, sample["exposure"]
    paid, more = weight * present, weight * (price - present)
    rising, least = (price > present * (1 + ROUNDING)).astype(np.float64), max(LEAST_ROWS, LEAST_SHARE * len(sample))

    def rises(split: Split) -> Iterator[tuple[float, float, Hit]]:
        cells = Joint([sample.groups(each) for each in split], [len(each.labels) for each in split])
        money = cells.sums(more)
        rise = divide(money, cells.sums(paid), 0.0)
        for at in np.flatnonzero((cells.sums(rising) >= least) & (rise >= LEAST_RISE)).tolist():
            # Segments that are wholly at a cap tie, and then the one that pays most comes first.
            yield round(float(rise[at]), 6), round(float(money[at]), 2), Hit(split, at)

    coarse = [each for each in divisions(book) if each.name in book.roles.grouping]
    factors = [name for name in book.roles.factors if name not in book.roles.protected]
    fine = [book.remember(("fine levels", name), partial(_fine, book, name)) for name in factors]
    alone = {dimension: list(rises((dimension,))) for dimension in (*coarse, *fine)}
    paired = sorted(coarse, key=lambda each: -max((rise for rise, _, _ in alone[each]), default=0))[:_MOST_PAIRED]
    pairs = itertools.combinations([each for each in coarse if each in paired], 2)
    found = itertools.chain(*alone.values(), *map(rises, pairs))
    chosen, covered = list[Hit](), np.zeros(len(sample), np.bool_)
    for _, _, hit in sorted(found, key=lambda each: (-each[0], -each[1]))[:_MOST_TRIED]:
        if len(chosen) < MOST_SEGMENTS and covered[inside := hit.holds(sample)].mean() < 0.5:
            chosen.append(hit)
            covered |= inside
    return chosen


def _fine(book: Portfolio, name: str) -> Dimension:
    column = book.column(name)
    return column.levels(LEVELS_ALONE) if isinstance(column, Labels) else column.levels(_FINE_BANDS, _FINE_BANDS)
