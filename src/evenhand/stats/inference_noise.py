"""What inferring the groups adds to the noise of a figure.

A sum by weights w misses the sum over the true members R by Σ(w − R)·x. Its variance is measured with a group drawn
from each row's chances in place of R, so it vanishes where the groups are certain. A figure is taken as linear in such
sums. Rows are added up in a fixed number of buckets, so that one table serves every figure.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from evenhand.stats.estimates import CRITICAL_Z, LEVEL, Floats, divide
from evenhand.stats.unmixing import Codes

BUCKETS = 2_000
"""A variance from so many is within about 3% of that from every row."""
_LEAST_AREAS = 1.5
_ROUNDS = 4


def bucket_sums(bucket: Codes, held: Codes, cells: int, weights: Floats, values: Floats) -> Floats:
    """Buckets × groups × values. The groups are each of so many `held` cells with each column of `weights`."""
    rows, slots, weights = len(bucket), (bucket * cells + held).astype(np.int32), np.ascontiguousarray(weights)
    starts, shape = np.arange(rows + 1, dtype=np.int32), (BUCKETS * cells, rows)
    sums = np.zeros((values.shape[1], BUCKETS * cells, weights.shape[1]))
    for at, column in enumerate(values.T):
        if column.any():
            sums[at] = sparse.csc_array((column, slots, starts), shape=shape) @ weights
    return np.moveaxis(sums, 0, -1).reshape(BUCKETS, -1, values.shape[1])


class Scatter(NamedTuple):
    """How Σ misses·values varies from one book to the next.

    Attributes:
        seen: The sums by bucket of policyholders.
        misses, values: The mean products of the first, and the summed products of the second, in each held cell.
    """

    seen: Floats
    misses: Floats
    values: Floats

    @classmethod
    def of(cls, seen: Floats, held: Codes, units: Codes | None, misses: Floats, values: Floats) -> "Scatter":
        """`units` number the policyholders, if one may have several rows."""
        cells = seen.shape[1] // misses.shape[1]
        whole = values if units is None else np.column_stack([np.bincount(units, each)[units] for each in values.T])
        places: list[Any] = [held == at for at in range(cells)] if cells > 1 else [slice(None)]
        of_misses = [(own := misses[rows]).T @ own / max(len(own), 1) for rows in places]
        of_values = [values[rows].T @ whole[rows] for rows in places]
        return cls(seen - seen.mean(axis=0), np.array(of_misses), np.array(of_values))

    def covariances(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Of some figures, from their `slopes` as figures × groups × values: as seen, and as chance would spread it.

        The first is too small when no large claim happened to meet a telling name, and the second when one did.
        """
        seen = _projected(self.seen, slopes)
        by_cell = slopes.reshape(len(slopes), len(self.misses), -1, slopes.shape[-1])
        return seen.T @ seen, np.einsum("fckm,gckm->fg", self.misses @ by_cell @ self.values, by_cell)


class Areas(NamedTuple):
    """The weighted sums by bucket of areas and by bucket of policyholders, and each group's people in the first."""

    by_area: Floats
    by_holder: Floats
    people: Floats

    def shared(self, slopes: Floats) -> tuple[Floats, float]:
        """What the rows of an area share of the covariance of some figures, and its degrees of freedom."""
        sides = [people for each in slopes if (people := self.people @ each.any(axis=1)).any()]
        areas = min((float(people.sum() ** 2 / (people @ people)) for people in sides), default=0.0)
        if areas < _LEAST_AREAS:
            return np.zeros((len(slopes),) * 2), math.inf
        by_area, by_holder = _projected(self.by_area, slopes), _projected(self.by_holder, slopes)
        return (by_area.T @ by_area - by_holder.T @ by_holder) * areas / (areas - 1), max(areas - 1, 1.0)


class Doubt(NamedTuple):
    """Covariances of some figures: two guesses at that of the inference, and what areas add."""

    guesses: tuple[Floats, Floats]
    shared: Floats | None = None
    freedom: float = math.inf

    def error(self, *mix: float, known: float = 0.0) -> tuple[float, float]:
        """The standard error of a `mix` of the first figures, with a `known` one added, and its degrees of freedom."""
        pairs = [(first, second, one * other) for first, one in enumerate(mix) for second, other in enumerate(mix)]

        def variance(covariances: Floats) -> float:
            return max(sum(covariances.item(first, second) * both for first, second, both in pairs), 0.0)

        shared = 0.0 if self.shared is None else variance(self.shared)
        whole = known * known + shared + max(map(variance, self.guesses))
        return math.sqrt(whole), min(self.freedom * min(whole / shared, 1e9) ** 2, 1e9) if shared else 1e9

    def margin(self, *mix: float, known: float = 0.0) -> float:
        """Half the width of its interval, where `known` is that of known groups."""
        error, freedom = self.error(*mix, known=known / CRITICAL_Z)
        return float(special.stdtrit(freedom, (1 + LEVEL) / 2) * error)

    def p_value(self, gap: float, *mix: float, known: float = 0.0, negligible: float = 0.0) -> float:
        error, freedom = self.error(*mix, known=known / CRITICAL_Z)
        return 1.0 if abs(gap) <= negligible else float(2 * special.stdtr(freedom, -divide(abs(gap), error, math.inf)))


class Bounded(NamedTuple):
    """One estimate. An end that is unknown is NaN, and one that is open is infinite."""

    estimate: float
    low: float
    high: float
    p_value: float = math.nan

    def map(self, rising: Callable[[float], float]) -> "Bounded":
        return Bounded(rising(self.estimate), rising(self.low), rising(self.high), self.p_value)

    @property
    def margins(self) -> tuple[float, float]:
        return self.estimate - self.low, self.high - self.estimate


def level(own: float, doubt: Doubt, blurred: Bounded) -> Bounded:
    """A group's own figure. The `blurred` one, from the chances, has the interval that known groups would have."""
    below, above = (doubt.margin(1, known=margin) for margin in blurred.margins)
    return Bounded(own, own - below, own + above)


def difference(own: float, theirs: float, doubt: Doubt, blurred: Bounded) -> Bounded:
    gap, (below, above) = own - theirs, blurred.margins
    p_value = doubt.p_value(gap, 1, -1, known=below if gap > 0 else above, negligible=1e-9 * abs(theirs))
    return Bounded(gap, gap - doubt.margin(1, -1, known=below), gap + doubt.margin(1, -1, known=above), p_value)


def ratio(own: float, theirs: float, doubt: Doubt, blurred: Bounded) -> Bounded:
    """By Fieller's method, since the noise of the inference adds to each side and does not multiply it."""
    estimate = own / theirs
    scale = theirs * max(1.0, float(divide(estimate, blurred.estimate, 1.0)))
    below, above = (scale * margin for margin in blurred.margins)
    low = high = estimate
    for _ in range(_ROUNDS):
        low = estimate - doubt.margin(1, -low, known=below) / theirs
        high = estimate + doubt.margin(1, -high, known=above) / theirs if math.isfinite(high) else high
    p_value = doubt.p_value(own - theirs, 1, -1, known=below if estimate > 1 else above, negligible=1e-9 * theirs)
    return Bounded(estimate, low, high, p_value)


def _projected(sums: Floats, slopes: Floats) -> Floats:
    """Buckets × figures."""
    return sums.reshape(len(sums), -1) @ slopes.reshape(len(slopes), -1).T
