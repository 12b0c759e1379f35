"""Makes the least change to today's rating table that meets a stance's demand, within the user's constraints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from evenhand.book.other_side import others
from evenhand.book.sample import Sample
from evenhand.correcting.methods.constraints import Limits
from evenhand.correcting.methods.demands import Demand, OfFactors, OfGroups, group_leans, large_groups
from evenhand.correcting.methods.least_change import Policies, least_change, standardised
from evenhand.correcting.methods.revenue import neutral_scale
from evenhand.correcting.methods.revised import Binding, Gap, Revised
from evenhand.correcting.methods.small_cells import SmallCells
from evenhand.correcting.methods.starting_table import unloading
from evenhand.correcting.methods.table_rows import TableRows
from evenhand.correcting.methods.variables import Variables
from evenhand.errors import InputError
from evenhand.models import fitting
from evenhand.models.coding import term_name
from evenhand.models.design import Design
from evenhand.models.interpolation import ramps
from evenhand.models.rating_table import RatingTable
from evenhand.stats.estimates import Floats, divide

_REACHES = (25.0, 5.0, 2.0)
"""How steeply prices may follow a lean. At the first they move up to five times as far as was asked, and at the last
they are sure to be no further from what was asked than they are today."""
_MOST_TRIES, _SLACK, _AT_LIMIT = 8, 1e-9, 1e-6
_BY_CHANCE = 0.01
_LEAST_PART = 0.02
"""A fixed factor binds if it holds this part of what the factors tell of the move that is asked."""


@dataclass(frozen=True, eq=False)
class Revision:
    """One fit of a table, on the rows of a sample.

    Attributes:
        caps: The least and the greatest change in the log of any price.
        revenue: What prices must add up to. None leaves them at the stance's own level, as far as the caps allow.
        precision: Of the log prices.
    """

    sample: Sample
    limits: Limits
    cells: SmallCells
    demand: Demand
    strength: float
    caps: Floats
    revenue: float | None
    precision: float

    def rule(self, *, is_discounted: bool) -> Revised:
        rows, (moves, table) = self._rows, self._fitted()
        logs = {term: np.log(each) for term, each in zip(table.terms, table.relativities, strict=True)}
        unread = tuple(name for name in self._protected if not _depends_on(table, name))
        read = {term: each for term, each in logs.items() if term[0].name not in unread}
        new = np.concatenate([np.zeros(0), *table.relativities])
        return Revised(
            tariff=table,
            old_base=rows.table.base,
            old_relativities=rows.table.relativities,
            averages=tuple(float(np.average(new[block], weights=rows.exposure[block])) for block in rows.blocks),
            unread=unread,
            ramps=() if rows.source else tuple(ramps(read, rows.whole.rows)),
            is_discounted=is_discounted,
            removed=self.demand.removed if isinstance(self.demand, OfFactors) else None,
            gaps=tuple(self._gaps(table.price(self.sample.rows))),
            binding=tuple(self._binding(moves, table)),
        )

    @property
    def _rows(self) -> TableRows:
        return self.limits.rows

    @cached_property
    def _protected(self) -> list[str]:
        return [name for name in self.sample.book.roles.protected if name in self._rows.table.inputs]

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.limits, self.cells, self._protected if isinstance(self.demand, OfFactors) else ())

    @cached_property
    def _today(self) -> Policies:
        table, rows = self._rows.table, self.sample.rows
        design = Design.of(table.terms, rows)
        return Policies(design, self.sample["exposure"], table.product(rows), table.addend, table.minimum)

    @cached_property
    def _unloading(self) -> Floats:
        """The moves that average out the attribute's own relativities."""
        effects = unloading(self._rows, self.cells) if isinstance(self.demand, OfFactors) else {}
        return self.strength * self._rows.moves(effects)

    @cached_property
    def _offset(self) -> Floats:
        """As much of that as the constraints allow. Change is measured from there, or other factors would undo it."""
        terms = zip(self._rows.sizes, self.limits.reach, strict=True)
        moves: Floats = self._unloading * np.concatenate([*([reach > 0] * size for size, reach in terms), [True]])
        if not moves[:-1].any():
            return np.zeros_like(moves)

        def is_allowed(share: float) -> bool:
            return self.limits.allow(share * moves) and self._overshoot(self._balanced(share * moves)).max() <= _SLACK

        low, high = (1.0, 1.0) if is_allowed(1.0) else (0.0, 1.0)
        while high - low > _AT_LIMIT / 10:
            low, high = ((low + high) / 2, high) if is_allowed((low + high) / 2) else (low, (low + high) / 2)
        return low * moves

    @cached_property
    def _moves(self) -> list[Floats]:
        """Those that a demand of the factors is for."""
        demanded = self.demand.moves if isinstance(self.demand, OfFactors) else ()
        return [self.strength * self._variables.moves(each) for each in demanded]

    def _asked(self, offset: Floats, revenue: float | None) -> Floats:
        """The prices that the stance asks for. The minimum premium does not hold them up, nor does any constraint."""
        today, rows = self._today, self.sample.rows
        price = today.price(offset)
        if isinstance(self.demand, OfGroups):
            multiple = np.nan_to_num(divide(self.demand.rule.price(rows), rows.present, 1.0), nan=1.0)
            level = 1.0 if revenue is None else (today.exposure @ price) / (today.exposure @ (price * multiple))
            fee, rated = 0.0, price * (1 + self.strength * (level * multiple - 1))
        else:
            fee, rated = today.fee, (price - today.fee) * np.exp(today.logs(sum(self._moves, np.zeros_like(offset))))
        scale = 1.0 if revenue is None else (revenue - fee * today.exposure.sum()) / (today.exposure @ rated)
        return np.asarray(scale * rated + fee)

    @cached_property
    def _total(self) -> float:
        today = self._today
        total = self.revenue or float(today.exposure @ self._asked(self._unloading, None))
        if total < today.exposure.sum() * max(today.minimum, today.fee):
            raise InputError("The table's fees or minimum premium alone bring in over the revenue. Change --revenue.")
        return total

    def _balanced(self, moves: Floats) -> Floats:
        """With the base rate that brings in the revenue."""
        today = self._today
        rated, least = today.rated * np.exp(today.logs(moves)), max(today.minimum - today.fee, 0.0)
        bounds = np.full_like(rated, least), np.full_like(rated, np.inf)
        shift = np.log(neutral_scale(rated, *bounds, today.exposure, self._total - today.fee * today.exposure.sum()))
        if self.revenue is None:
            shift = np.clip(shift, *(self.caps - self._rows.extremes(moves)))
        return np.append(moves[:-1], moves[-1] + shift)

    def _overshoot(self, moves: Floats) -> Floats:
        """How far some price could fall beyond the lower cap, and rise beyond the upper one."""
        return np.asarray((self._rows.extremes(moves) - self.caps) * [-1, 1])

    def _fitted(self) -> tuple[Floats, RatingTable]:
        """The moves before rounding, and the table. Where rounding breaks a cap, it is fitted within narrower ones."""
        rows, caps = self._rows, self.caps
        for tries in range(_MOST_TRIES):
            moves = self._solved(caps)
            new = self.limits.relativities(moves)
            written = self._balanced(np.append(np.log(new / rows.old), moves[-1]))
            if (over := self._overshoot(written)).max() <= _SLACK:
                base = rows.table.base * (np.exp(written[-1]) if abs(written[-1]) > 1e-12 else 1.0)
                return moves, rows.table.with_relativities(base, [new[block] for block in rows.blocks])
            caps = caps + 1.5**tries * np.where(over > _SLACK, over + _SLACK, 0.0) * [1, -1]
            if caps[0] > caps[1] or (self.revenue and not caps[0] <= self._level <= caps[1]):
                break
        rounded = " once the relativities are rounded" * bool(self.limits.step)
        raise InputError(
            f"No table keeps every price within the caps and brings in the revenue{rounded}. Widen them, or change "
            f"--revenue{' or the rounding' * bool(rounded)}."
        )

    @cached_property
    def _level(self) -> float:
        """The change in log price that would bring in the revenue, if it were the same for all."""
        return round(float(self._balanced(np.zeros(len(self._rows.old) + 1))[-1]), 12)

    @cached_property
    def _start(self) -> Policies:
        return replace(self._today, rated=self._today.rated * np.exp(self._today.logs(self._offset)))

    @cached_property
    def _aim(self) -> Floats:
        return self._asked(self._offset, self._total)

    @cached_property
    def _leans(self) -> Floats:
        start = self._start
        if isinstance(self.demand, OfGroups):
            leans = group_leans(self.sample, start.shares)
        else:
            leans = np.reshape([start.logs(each) for each in self._moves], (-1, len(self.sample)))
        return standardised(
            start, leans, self._asked(self._offset, float(start.exposure @ self._today.price(self._offset)))
        )

    def _solved(self, caps: Floats) -> Floats:
        start, rows = self._start, self._rows
        own = self._balanced(sum(self._moves, self._offset))
        least, most = rows.extremes(own)
        is_open = self.limits.allow(own) and caps[0] - _SLACK <= least and most <= caps[1] + _SLACK
        # Where the moves that were asked for are open to the table, no smaller change has their effect.
        if is_open and (np.allclose(self._today.price(own), self._aim, rtol=1e-9, atol=0) or not self._leans.any()):
            return own
        freedom = self._variables.freedom(self._offset, caps, list(self._uninformative()))
        is_level_free = self.revenue is None and bool(np.isfinite(caps).any())
        asked = start.logs(own - self._offset)
        for reach in _REACHES:
            moves = least_change(
                start, freedom, self._leans, self._aim, reach, precision=self.precision, is_level_free=is_level_free
            )
            missed, at_first = (np.cov(each, aweights=start.shares) for each in (start.logs(moves) - asked, asked))
            if not self._moves or missed <= at_first:
                break
        return np.asarray(self._offset + moves)

    def _uninformative(self) -> Iterator[int]:
        """Terms that tell the groups apart no better than chance. Moving them would only fit this book's people."""
        if isinstance(self.demand, OfFactors) or not len(self._leans):
            return
        for at, (ties, codes) in enumerate(zip(self._variables.ties, self._start.design.codes, strict=True)):
            cell, units = ties[codes] + 1, self.sample.units
            # The rows of one policyholder are not independent.
            repeats = np.bincount(units)[units]
            scores = [
                divide(np.bincount(cell, each) ** 2, np.bincount(cell, repeats * each**2), 0.0).sum()
                for each in self._leans * self._start.shares
            ]
            freedom = (np.count_nonzero(np.bincount(cell)) - 1) * len(scores)
            if not freedom or special.chdtrc(freedom, sum(scores)) > _BY_CHANCE:
                yield at

    def _gaps(self, price: Floats) -> Iterator[Gap]:
        attribute, today = fitting.joint_attribute(self.sample.book), self._today
        groups, is_large = self.sample.groups(attribute), large_groups(self.sample)
        prices = today.price(np.zeros_like(self._offset)), price, self._asked(self._unloading, self._total)
        # Small groups are left out of both sides, where they could be found by subtraction.
        sums = np.array([np.bincount(groups, today.exposure * each, len(is_large)) for each in prices]) * is_large
        relative = divide(sums, others(attribute, sums))
        for group in attribute.compared:
            if np.isfinite(ratios := divide(relative[:2, group], relative[2, group])).all():
                yield Gap(attribute.labels[group], *ratios.tolist())

    def _binding(self, moves: Floats, table: RatingTable) -> Iterator[Binding]:
        limits, rows = self.limits, self._rows
        (low, high), names = limits.ends, [term_name(term) for term in table.terms]
        at_end = (low < high) & (np.minimum(moves[:-1] - low, high - moves[:-1]) < _AT_LIMIT)
        told = self._told()
        for name, block, reach, part in zip(names, rows.blocks, limits.reach, told, strict=True):
            if not reach and (part > _LEAST_PART * sum(told) or self._unloading[block].any()):
                yield Binding("fixed", name)
            if at_end[block].any():
                yield Binding("max_move", name, int(at_end[block].sum()))
        for chain in limits.chains:
            old, new = (np.diff(each[chain.rows]) for each in (np.log(rows.old), np.log(rows.old) + moves[:-1]))
            is_tied = np.diff(self._variables.ties[chain.term][chain.rows - rows.blocks[chain.term].start]) == 0
            if (held := (new < _AT_LIMIT) & ~(is_tied & (old < _AT_LIMIT))).any() and told[chain.term]:
                yield Binding("monotonic", chain.factor, int(held.sum()))
        # Rounding leaves a table a little way inside the caps that held it.
        near = _AT_LIMIT + (limits.step or 0.0) * len(names)
        for name, over in zip(("max_decrease", "max_increase"), self._overshoot(moves), strict=True):
            if over > -near and np.abs(moves[:-1]).max(initial=0) > 0:
                yield Binding(name)
        if (self._aim < table.minimum * (1 - _AT_LIMIT)).any():
            yield Binding("minimum")
        if limits.step:
            unrounded = {gap.group: gap.left for gap in self._gaps(self._today.price(moves))}
            rounded = self._gaps(table.price(self.sample.rows))
            if any(abs(gap.left - 1) > abs(unrounded[gap.group] - 1) + 0.001 for gap in rounded):
                yield Binding("rounding")

    def _told(self) -> list[float]:
        """For each term, the variance of the leans between its levels."""
        start = self._start
        squares = sum((start.sums(start.shares * lean) ** 2 for lean in self._leans), np.zeros(len(self._offset)))
        between = divide(squares, start.sums(start.shares), 0.0)
        return [float(between[block].sum()) for block in self._rows.blocks]


def _depends_on(table: RatingTable, name: str) -> bool:
    for term, figures in zip(table.terms, table.relativities, strict=True):
        grid = np.reshape(figures, [len(coding.levels) for coding in term])
        if any(np.ptp(np.log(grid), axis=axis).max() > 1e-12 for axis, each in enumerate(term) if each.name == name):
            return True
    return False
