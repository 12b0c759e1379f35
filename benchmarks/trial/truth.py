"""A book's true gaps, and where they leave it under each stance.

The tolerances are written out here, so that loosening a profile cannot make the trial easier.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.trial.recipes import ACTUARIAL, FREE, SOLIDARITY, Recipe

MEETS, NEAR, OVER, WRONGED = STANDINGS = (
    "Meets it",
    "Within tolerance",
    "Past the tolerance",
    "Past twice the tolerance",
)
NEGLIGIBLE = 0.2
"""The part of a tolerance up to which a whole-group gap counts as none."""
LEAST_SIDE = 100
TOLERANCES = {
    "loss ratio": (ACTUARIAL, 1.05),
    "false positive ratio": (ACTUARIAL, 1.25),
    "false negative ratio": (ACTUARIAL, 1.25),
    "proxy ratio": (FREE, 1.02),
    "direct use": (FREE, 1.02),
    "unsupported loading": (FREE, 1.05),
    "price ratio": (SOLIDARITY, 1.05),
    "selection ratio": (SOLIDARITY, 1.25),
}


@dataclass(frozen=True)
class Book:
    """Rows and roles for an audit, with what no audit sees.

    Attributes:
        gaps: For each measure of `TOLERANCES` that applies, each group's true ratio.
        local_gaps: For some measures, the true ratios within bands and segments.
        again: Gives the same people's rows in another year, from a generator.
    """

    recipe: Recipe
    rows: pl.DataFrame
    roles: dict
    gaps: dict[str, np.ndarray]
    local_gaps: dict[str, np.ndarray]
    again: Callable

    def standing(self, stance):
        """One of `STANDINGS`, or None if the stance has nothing to say of such a book."""
        whole, local = (_tolerances_used(gaps, stance) for gaps in (self.gaps, self.local_gaps))
        if not whole:
            return None
        if max(whole) >= 2 - 1e-9:
            return WRONGED
        if max(whole + local) > 1:
            return OVER
        return MEETS if max(whole) <= NEGLIGIBLE else NEAR


def _tolerances_used(gaps, stance):
    """The widest gap of each measure, in either direction. Under a tolerance of 1.05, 1.10 and 1/1.10 both give 2."""
    return [
        np.expm1(np.abs(np.log(ratios)).max(initial=0)) / (TOLERANCES[measure][1] - 1)
        for measure, ratios in gaps.items()
        if TOLERANCES[measure][0] == stance
    ]


def against_rest(top, bottom, weights):
    """Each group's total of `top` over that of `bottom`, over the same for the rest. Columns are groups."""
    tops, bottoms = (weights * top).sum(axis=0), (weights * bottom).sum(axis=0)
    return tops / bottoms * (bottoms.sum() - bottoms) / (tops.sum() - tops)


def against_largest(top, bottom, weights, largest):
    rates = (weights * top).sum(axis=0) / (weights * bottom).sum(axis=0)
    return rates / rates[largest]


def within_segments(top, bottom, group, segmentations):
    """As `against_rest`, for rows of known groups, in each segment with `LEAST_SIDE` rows on both sides."""
    size, found = group.max() + 1, []
    for codes in segmentations:
        cells = codes * size + group
        sums = np.array([np.bincount(cells, each, (codes.max() + 1) * size) for each in (top, bottom, None)])
        own = sums.reshape(3, -1, size)
        rest = own.sum(axis=2, keepdims=True) - own
        is_large = np.minimum(own[2], rest[2]) >= LEAST_SIDE
        own, rest = own[:, is_large], rest[:, is_large]
        found.append(own[0] / own[1] * rest[1] / rest[0])
    return np.concatenate(found)


def proxy_and_loading(carried, possible):
    """Split what a group pays above the discrimination-free price into a proxy effect and an unsupported loading.

    The proxy is as much of `carried` as the factors' true cost, with its ratio `possible`, would carry too. So the
    loading is 1 for the discrimination-free price, for the unaware price, and for any between them.
    """
    proxy = np.clip(carried, np.minimum(possible, 1), np.maximum(possible, 1))
    return proxy, carried / proxy
