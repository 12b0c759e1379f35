"""Turns each row's chances of the groups into weights, with which any sum estimates that of the true groups.

Weighting by the chances p blurs the groups into each other. What it loses of a sum is C·β, where C = Σ(diag p − ppᵀ)
and β holds the groups' own effects. Within an area only names vary, so β is the slope on z, which is p less its area's
mean. That is linear in what is summed, so it gives the weights w = p + C(Σzzᵀ)⁻¹z.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.estimates import Codes, Floats, divide

_MOST_STRATA, _LEAST_IN_STRATUM = 32, 2_000
_LEAST_IN_RUN = 20
_MOST_STEPS = 50
_BLOCK = 4_096  # Rows whose products stay in the processor's cache.


def tilted(chances: Floats, multipliers: Floats) -> Floats:
    """The chances in a population that has each group so many times as often."""
    return np.asarray(chances * multipliers / (chances @ multipliers)[:, None])


def take_up(by_name: Floats, by_area: Floats) -> Floats:
    """A multiplier for each group, under which the chances from name and area add up to those from the area alone.

    That is where the names are likeliest. A standard normal prior on the logs holds a group of which names say little.
    """
    logs, ones = np.zeros(by_name.shape[1]), np.ones(len(by_name))
    for _ in range(_MOST_STEPS):
        score, squares, multipliers = -logs, np.eye(len(logs)), np.exp(logs)
        for block in (slice(start, start + _BLOCK) for start in range(0, len(by_name), _BLOCK)):
            named, placed = (each[block].T / (each[block] @ multipliers) for each in (by_name, by_area))
            told = (named - placed) * multipliers[:, None]
            score, squares = score + told @ ones[block], squares + told @ told.T
        step = np.linalg.solve(squares, score)
        logs += step / max(1.0, np.abs(step).max())
        if score @ step < 1e-3:
            break
    return np.exp(logs)


@dataclass(frozen=True)
class AreaSums:
    """For each area: its rows, the sum of their chances, and the lower triangle of the sums of their products."""

    rows: Floats
    chances: Floats
    products: Floats

    @classmethod
    def empty(cls, areas: int, groups: int) -> "AreaSums":
        # The areas lie side by side in memory, since they are added to one pair of groups at a time.
        return cls(np.zeros(areas), np.zeros((groups, areas)).T, np.zeros((groups, groups, areas)).T)

    def __add__(self, other: "AreaSums") -> "AreaSums":
        return AreaSums(self.rows + other.rows, self.chances + other.chances, self.products + other.products)

    def add(self, area: Codes, chances: Floats) -> None:
        np.add.at(self.rows, area, 1.0)
        for first, column in enumerate(chances.T):
            np.add.at(self.chances[:, first], area, column)
            for second in range(first + 1):
                np.add.at(self.products[:, first, second], area, column * chances[:, second])


class Unmixing(NamedTuple):
    """What gives the weights.

    Attributes:
        run: For each area, the run of areas within which its rows are compared.
        stratum: For each area, the set of areas with a like mix that share their `slopes`.
        centre: For each area, the chances from which its rows' are measured.
        slopes: For each stratum, C(Σzzᵀ)⁻¹.
        unseen: For each group, the share of C that no difference within an area reveals.
    """

    run: Codes
    stratum: Codes
    centre: Floats
    slopes: Floats
    unseen: Floats

    @classmethod
    def fit(cls, sums: AreaSums, mixes: Floats | None = None) -> "Unmixing":
        """`mixes` are the chances from each area alone. If they are known, areas with few rows can be pooled.

        Names tell more where the groups are even. One slope for all areas would therefore understate a gap that lies
        where a group is rare, so each stratum has its own.
        """
        held = np.flatnonzero(sums.rows)
        rows, chances, products = sums.rows[held], sums.chances[held], sums.products[held]
        products = products + np.tril(products, -1).mT
        mix = chances / rows[:, None] if mixes is None else mixes[held]
        stratum = _strata(mix, rows - (mixes is None))
        run = np.arange(len(held)) if mixes is None else runs(stratum, rows)
        excess = totals(run, chances - rows[:, None] * mix) / np.bincount(run, rows)[:, None]
        centre = mix + excess[run]
        mixed, spread = [], []
        for inside in (stratum == at for at in range(stratum.max() + 1)):
            own, squares, cross = centre[inside], products[inside].sum(axis=0), centre[inside].T @ chances[inside]
            mixed.append(np.diag(chances[inside].sum(axis=0)) - squares)
            spread.append(squares - cross - cross.T + own.T @ (own * rows[inside, None]))
        slopes = np.array(mixed) @ _inverses(np.array(spread), 1e-10 * rows.sum())
        lost = np.abs(np.einsum("sgg->g", mixed - slopes @ spread))
        unseen = divide(lost, np.einsum("sgg->g", mixed) + 1e-9 * rows.sum())
        run, stratum, centre = (_placed(each, held, len(sums.rows)) for each in (run, stratum, centre))
        return cls(run, stratum, centre, slopes, unseen)

    def weigher(self) -> Callable[[Codes, Floats], Floats]:
        """A function from areas and chances to weights. It holds only arrays, so that it can travel to a cluster."""
        stratum, centre, slopes = self.stratum.astype(np.uint8), np.ascontiguousarray(self.centre.T), self.slopes

        def weights(area: Codes, chances: Floats) -> Floats:
            # By groups, and with the rows of each stratum side by side.
            own = stratum.take(area)
            order, found = own.argsort(kind="stable"), chances.T - centre.take(area, axis=1)
            apart = np.split(found.take(order, axis=1), np.bincount(own, minlength=len(slopes)).cumsum()[:-1], axis=1)
            for column, moved in zip(found, np.hstack(list(map(np.matmul, slopes, apart))), strict=True):
                column[order] = moved
            return np.asarray(chances + found.T)

        return weights


def _strata(mix: Floats, rows: Floats) -> Codes:
    """Cuts the areas in two again and again, by the group whose share varies most among them."""
    roots, stratum = np.sqrt(np.maximum(mix, 0)).round(9), np.zeros(len(rows), np.intp)
    cuts: list[tuple[float, int, Codes]] = []

    def consider(at: int) -> None:
        inside = np.flatnonzero(stratum == at)
        if (weight := rows[inside]).sum() >= 2 * _LEAST_IN_STRATUM:
            centred = roots[inside] - np.average(roots[inside], axis=0, weights=weight)
            spread = (weight @ centred**2).round(6)
            for group in np.argsort(-spread, kind="stable"):
                is_above = centred[:, group] > 1e-9
                if _LEAST_IN_STRATUM <= weight @ is_above <= weight.sum() - _LEAST_IN_STRATUM:
                    heapq.heappush(cuts, (-spread[group], at, inside[is_above]))
                    return

    consider(0)
    for new in range(1, _MOST_STRATA):
        if not cuts:
            break
        _, old, moved = heapq.heappop(cuts)
        stratum[moved] = new
        consider(old)
        consider(new)
    return stratum


def runs(stratum: Codes, rows: Floats) -> Codes:
    """An area with few rows joins the next of its stratum. Areas are in the order of their codes, so those are near."""
    order, is_thin = np.argsort(stratum, kind="stable"), rows < _LEAST_IN_RUN
    before = np.empty(len(rows))
    before[order] = np.cumsum((rows * is_thin)[order]) - (rows * is_thin)[order]
    pooled = -1 - (before // _LEAST_IN_RUN * _MOST_STRATA + stratum)
    return np.unique(np.where(is_thin, pooled, np.arange(len(rows))), return_inverse=True)[1]


def _inverses(squares: Floats, least: float) -> Floats:
    """Of symmetric matrices, without the directions in which they are under `least`, which is rounding error."""
    sizes, directions = np.linalg.eigh(squares)
    return np.asarray(directions * divide(1, sizes * (sizes > least), 0.0)[:, None] @ directions.mT)


def totals(codes: Codes, columns: Floats) -> Floats:
    return np.column_stack([np.bincount(codes, column) for column in columns.T])


def _placed(values: NDArray[Any], at: Codes, size: int) -> NDArray[Any]:
    placed = np.zeros((size, *values.shape[1:]), values.dtype)
    placed[at] = values
    return placed
