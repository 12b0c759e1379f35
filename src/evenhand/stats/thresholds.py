"""Chooses a cut for each group that gains the most within a budget, while the groups' rates stay close."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.estimates import Floats, divide

_MOST_COMBINATIONS = 300_000


class Cuts(NamedTuple):
    """One group's options, from selecting nobody upwards. `rates` is metrics × options, and NaN if not compared."""

    selected: Floats
    utility: Floats
    rates: Floats


class Outcome(NamedTuple):
    """`gap` is the largest ratio between two groups' rates."""

    choice: tuple[int, ...]
    selected: float
    utility: float
    gap: float


def best_cuts(groups: Sequence[Cuts], least: float, most: float, tolerance: float) -> Outcome:
    """The most utility with between `least` and `most` selected, and a gap within `tolerance`; else the least gap.

    Every combination is tried where there are few. Otherwise the search starts where the rates are equal, and then
    tries every combination for one pair of groups at a time, until no pair can improve.
    """
    everything = [np.flatnonzero(cuts.selected <= most) for cuts in groups]
    if math.prod(map(len, everything)) <= _MOST_COMBINATIONS:
        return _search(groups, everything, least, most, tolerance)[1]
    choice, best = _equal_rates(groups, most), None
    # With many groups, a pair's budget is freed only in small steps, so those near the present cuts are enough.
    reach = math.isqrt(_MOST_COMBINATIONS // math.comb(len(groups), 2)) // 2 + 2
    for stride in (8, 1):
        improved = True
        while improved:
            improved = False
            for pair in itertools.combinations(range(len(groups)), 2):
                options = [np.array([at]) for at in choice]
                for group in pair:
                    near = choice[group] + stride * np.arange(-reach, reach + 1)
                    options[group] = near[(near >= 0) & (near < len(everything[group]))]
                rank, outcome = _search(groups, options, least, most, tolerance)
                if best is None or rank < best[0]:
                    best, choice, improved = (rank, outcome), outcome.choice, len(groups) > 2
    assert best is not None
    return best[1]


def _search(
    groups: Sequence[Cuts], options: Sequence[NDArray[np.intp]], least: float, most: float, tolerance: float
) -> tuple[tuple[float, ...], Outcome]:
    """The best of all combinations of some options, and its rank: by budget missed, gap beyond tolerance, utility."""
    selected, utility = (
        functools.reduce(
            np.add.outer, (getattr(cuts, name)[at] for cuts, at in zip(groups, options, strict=True)), np.zeros(())
        ).ravel()
        for name in ("selected", "utility")
    )
    shortfall = np.where(selected > most, np.inf, np.maximum(least - selected, 0))
    kept = np.flatnonzero(shortfall == shortfall.min())
    chosen: list[NDArray[np.intp]] = []
    remaining = kept
    for at in reversed(options):
        remaining, position = np.divmod(remaining, len(at))
        chosen.insert(0, at[position])
    rates = np.stack([cuts.rates[:, at] for cuts, at in zip(groups, chosen, strict=True)])
    highest, lowest = np.fmax.reduce(rates), np.fmin.reduce(rates)
    gap = np.where(highest > 0, divide(highest, lowest, np.inf), 1.0).max(axis=0).round(12)
    best = np.lexsort((selected[kept], gap, -utility[kept].round(9), np.maximum(gap, tolerance)))[0]
    outcome = Outcome(tuple(int(at[best]) for at in chosen), selected[kept[best]], utility[kept[best]], gap[best])
    return (shortfall.min(), max(outcome.gap, tolerance), -round(outcome.utility, 9)), outcome


def _equal_rates(groups: Sequence[Cuts], most: float) -> tuple[int, ...]:
    """Each group at the greatest common value of its first rate that the budget allows."""
    levels = np.unique(np.nan_to_num(np.concatenate([cuts.rates[0] for cuts in groups])))
    choices = np.array([np.searchsorted(np.nan_to_num(cuts.rates[0]), levels, side="right") - 1 for cuts in groups])
    selected = np.sum([cuts.selected[at] for cuts, at in zip(groups, choices, strict=True)], axis=0)
    affordable = np.flatnonzero(selected <= most)
    return tuple(choices[:, affordable[-1]].tolist()) if len(affordable) else (0,) * len(groups)
