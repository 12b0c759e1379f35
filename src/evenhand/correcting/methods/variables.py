"""Which rows of a table move as one, and its constraints as they bear on those moves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from evenhand.correcting.methods.constraints import Limits
from evenhand.correcting.methods.least_change import Freedom
from evenhand.correcting.methods.small_cells import ALIKE, SmallCells
from evenhand.correcting.methods.table_rows import spread
from evenhand.models.coding import Codes, Term
from evenhand.stats.estimates import Floats, divide

_RELUCTANCE = 1000.0
"""What a factor's own table can do is not done in a two-way table."""


@dataclass(frozen=True, eq=False)
class Variables:
    """Small levels share a move. So do rows that differ only in a column that is `unread`."""

    limits: Limits
    cells: SmallCells
    unread: Collection[str]

    @cached_property
    def parts(self) -> list[Term]:
        """The factors of each term that its moves may depend on."""
        terms = self.limits.rows.table.terms
        return [tuple(coding for coding in term if coding.name not in self.unread) for term in terms]

    @cached_property
    def ties(self) -> list[Codes]:
        """For each term, a number from 0 that rows with one move share. Those with `ALIKE` take the mean move."""
        found = []
        for at, (term, part) in enumerate(zip(self.limits.rows.table.terms, self.parts, strict=True)):
            ties = self.cells.ties(part) if part else np.zeros(1, np.intp)
            is_ordered = len(term) == 1 and any(chain.term == at for chain in self.limits.chains)
            if is_ordered and len(known := np.flatnonzero(ties != ALIKE)):
                # The mean move would hold back the neighbours that must stay on one side of it.
                ties = ties[known[np.searchsorted((known[1:] + known[:-1]) / 2, np.arange(len(ties)))]]
            found.append(spread(ties, part, term))
        return found

    def moves(self, effects: Mapping[Term, Floats]) -> Floats:
        """Effects on the `parts` of the terms, as moves of the table with small levels pooled."""
        rows, found = self.limits.rows, {}
        for part, effect in effects.items():
            at = min((at for at, each in enumerate(self.parts) if each == part), key=rows.sizes.__getitem__)
            ties, exposure = self.ties[at], rows.exposure[rows.blocks[at]]
            known, values = ties != ALIKE, spread(effect, part, rows.table.terms[at])
            total, weight = (np.bincount(ties[known], each[known]) for each in (exposure * values, exposure))
            found[at] = np.append(divide(total, weight, 0.0), divide(total.sum(), weight.sum(), 0.0))[ties]
        return rows.moves(found)

    def freedom(self, offset: Floats, caps: Floats, idle: Collection[int] = ()) -> Freedom:
        """For moves on top of an `offset`, which leave some terms `idle` and keep log prices between two `caps`."""
        limits, rows = self.limits, self.limits.rows
        chained = {chain.term for chain in limits.chains}
        free = [at for at, reach in enumerate(limits.reach) if reach and at not in idle]
        # The solver is quickest with the widest term first, if no constraint joins its levels to each other.
        free.sort(key=lambda at: (at in chained, -self.ties[at].max()))
        columns, counts = np.full(len(offset), -1), [0]
        for at in free:
            ties = np.unique(self.ties[at], return_inverse=True)[1]
            base = ties[rows.bases[at] - rows.blocks[at].start]
            columns[rows.blocks[at]] = np.where(ties == base, -1, sum(counts) + ties - (ties > base))
            counts.append(int(ties.max()))
        columns[-1] = sum(counts)
        # Under caps, each term has a variable that lies above all its moves, and one that lies below them.
        width = sum(counts) + 1 + 2 * len(rows.blocks) * bool(np.isfinite(caps).any())
        moves = _picking(columns, width)
        (low, high), (lower, upper, room) = limits.ends, limits.pairs
        parts = [
            (moves[:-1], high - offset[:-1]),
            (-moves[:-1], offset[:-1] - low),
            (moves[lower] - moves[upper], room - offset[lower] + offset[upper]),
            *(self._within(cap, side, moves, offset) for side, cap in enumerate(caps) if np.isfinite(cap)),
        ]
        bounded, bounds = sparse.vstack([each for each, _ in parts], format="csr"), np.hstack([b for _, b in parts])
        kept = np.flatnonzero(np.isfinite(bounds) & (abs(bounded).sum(axis=1) > 0))
        apart = counts[1] if free and free[0] not in chained else 0
        is_crossed = np.append(np.repeat([len(term) > 1 for term in rows.table.terms], rows.sizes), False)
        reluctance = np.where(is_crossed @ moves > 0, _RELUCTANCE, 1.0)
        return Freedom(moves, bounded[kept], bounds[kept], self._averages(free) @ moves, reluctance, apart)

    def _within(self, cap: float, side: int, moves: Any, offset: Floats) -> tuple[Any, Floats]:
        """The least (side 0) or the greatest moves of the terms add up to no more than a cap allows."""
        sizes, width, sign = self.limits.rows.sizes, moves.shape[1], 2 * side - 1
        own = width - 1 - side * len(sizes) - np.arange(len(sizes))
        total = sparse.csr_array(_picking(own, width).sum(axis=0)[None]) + moves[[-1]]
        bounded = sparse.vstack([moves[:-1] - _picking(np.repeat(own, sizes), width), total])
        return sign * bounded, sign * np.append(-offset[:-1], cap - offset[-1])

    def _averages(self, free: Sequence[int]) -> Floats:
        """For each term with rows that take the mean move, their move less that mean."""
        rows = self.limits.rows
        having = [at for at in free if (self.ties[at] == ALIKE).any() and (self.ties[at] != ALIKE).any()]
        averages = np.zeros((len(having), len(rows.old) + 1))
        for line, at in zip(averages, having, strict=True):
            is_alike = self.ties[at] == ALIKE
            exposure = rows.exposure[rows.blocks[at]] * ~is_alike
            line[rows.blocks[at]] = is_alike / is_alike.sum() - exposure / exposure.sum()
        return averages


def _picking(columns: Codes, width: int) -> Any:
    """A sparse row for each of some columns, with a 1 there. That of −1 is empty."""
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape=(len(columns), width))
