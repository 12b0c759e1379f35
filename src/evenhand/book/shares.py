"""The user's own `protected_share`: known groups, people's probabilities or the shares of areas."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from evenhand.book.inferred import (
    AREA_SHARES,
    CHANCE,
    RUN,
    TOLD,
    WEIGHT,
    Inferred,
    area_sums,
    as_people,
    blind_spot_of,
    columns_of,
    kept,
    names_of,
    some_rows,
)
from evenhand.book.roles import ESTIMATED, Roles
from evenhand.book.rows import numbered
from evenhand.engine.backends import Frame, with_arrays
from evenhand.engine.query import Query, View
from evenhand.engine.scratch import Scratch
from evenhand.engine.totals import Dimension, Totals
from evenhand.errors import InputError
from evenhand.io.numbers import likely_numbers
from evenhand.io.table import Mark, Table, key
from evenhand.stats.blank_chances import NO_DOUBTS, blank_chances
from evenhand.stats.estimates import Codes, Floats, divide
from evenhand.stats.neighbours import Neighbours
from evenhand.stats.unmixing import AreaSums, Unmixing
from evenhand.wording import amount

LEFT_OVER = "rest"
"""The group of whoever the columns leave over."""

_REPEATED = (
    "People have equal shares, as those of one area do, and such shares cannot show a gap within an area. If they are "
    "each person's own probabilities, give them unrounded, and name the --area."
)
_REPEATED_IN_AREA = (
    "Most people have the same shares as another of their area, as if these were the shares of smaller areas, which "
    "cannot show a gap within one. If they are each person's own probabilities, give them unrounded."
)
_HIDDEN_BLANKS = (
    "Some people seem to have just their area's shares, as a tool gives to those with no name, and most areas are too "
    "small to tell who. Take out the rows that had no name, or give the names themselves."
)
_MOST_REPEATED = 0.01
"""Even with ten areas to each person, a tenth of people would have the shares of another."""
_MOST_REPEATED_IN_AREA = 0.5
"""Neighbours with one surname have the same probabilities, so some are bound to repeat."""
_MOST_IN_SMALL_AREAS = 0.5
_ROUNDING = 0.005
_MOST_LOOKED_AT = 500_000


class Shares(NamedTuple):
    """What the first pass shows of the shares. If they are `whole`, they leave nobody over."""

    named: tuple[str, ...]
    are_whole: bool
    are_exact: bool

    @staticmethod
    def needs(view: View, roles: Roles) -> list[Query]:
        if not (shares := columns_of("protected_share", len(roles.protected_share))):
            return []
        between = nw.any_horizontal(((share != 0) & (share != 1) for share in shares), ignore_nulls=True)
        return [Query(view, sums={"between": between}, ends={"total": nw.sum_horizontal(shares)})]

    @classmethod
    def of(cls, sums: Totals, roles: Roles) -> "Shares":
        named, (least, most) = tuple(roles.protected_share), sums.span("total") or (0.0, 0.0)
        slack = _ROUNDING * len(named) * (len(named) > 1)
        if most > 1 + slack + 1e-9:
            raise InputError(
                f"The columns of --protected-share add up to {amount(most)} in some rows. Give shares from 0 to 1 "
                "and not percentages, for groups that do not overlap."
            )
        found = cls(named, len(named) > 1 and least > 1 - slack, not sums["between"])
        if len(set(found.labels)) < len(found.labels):
            raise InputError(f'Whoever --protected-share leaves over is the group "{LEFT_OVER}". Rename yours.')
        return found

    @property
    def labels(self) -> tuple[str, ...]:
        return self.named if self.are_whole else (*self.named, LEFT_OVER)

    def with_reference(self, roles: Roles) -> Roles:
        """A group that is named alone is compared with those left over, and not they with it."""
        return replace(roles, reference={ESTIMATED: LEFT_OVER, **roles.reference}) if len(self.named) == 1 else roles

    def as_column(self, table: Table, roles: Roles, mark: Mark | None) -> tuple[Table, Roles]:
        """Exact shares as one more protected column, so that they are treated in every way as one."""
        label = nw.lit(None if self.are_whole else LEFT_OVER, nw.String)
        for name, column in roles.protected_share.items():
            label = (
                nw.when(likely_numbers(table, table.find(column, ""), mark) == 1).then(nw.lit(name)).otherwise(label)
            )
        frame = table.frame.with_columns(label.alias(key(len(table.names))))
        roles = replace(roles, protected=[*roles.protected, ESTIMATED], categorical=[*roles.categorical, ESTIMATED])
        return replace(table, frame=frame, names=(*table.names, ESTIMATED)), roles

    def blind_spot(self, rows: Frame, view: View, size: int, area: Dimension | None) -> str | None:
        """Why exact shares may say nothing of people."""
        return _blind_spot(self._people(rows, view, size, area), has_areas=True) if area else None

    def inferred(
        self, rows: Frame, view: View, size: int, area: Dimension | None, scratch: Scratch
    ) -> tuple[Frame, Inferred]:
        """The rows with the columns of their groups."""
        people, groups = self._people(rows, view, size, area), len(self.labels)
        chances, weights = columns_of(CHANCE, groups), columns_of(WEIGHT, groups)
        rows = rows.with_columns(**dict(zip(names_of(CHANCE, groups), self._chances, strict=True)))
        rows = rows.with_columns((area.code if area else nw.lit(0)).cast(nw.Int32).alias(RUN))
        if blind_spot := _blind_spot(people, has_areas=area is not None):
            return rows, Inferred(ESTIMATED, self.labels, chances, chances, blind_spot=blind_spot, is_of_areas=True)
        areas, neighbours = len(area.labels) if area else 1, Neighbours(people.area, people.chances, people.figures)
        doubts = (blank_chances(neighbours, people.cell, areas) if area else None) or NO_DOUBTS
        marks, inputs = doubts.marks, [RUN, *names_of(CHANCE, groups)]

        def read(columns: Sequence[Any]) -> list[tuple[Codes, Floats]]:
            place, own = columns[0].astype(np.intp), np.array(columns[1:]).T
            is_blank = marks(place, own)
            return [(place[chosen], own[chosen]) for chosen in (~is_blank, is_blank)]

        told, left_out = area_sums(view.of(rows).select(inputs), areas, groups, read)
        if doubts.unseen > _MOST_IN_SMALL_AREAS:
            rows = _with_mean_chances(rows, told + left_out)
            return rows, Inferred(ESTIMATED, self.labels, weights, weights, blind_spot=_HIDDEN_BLANKS, is_of_areas=True)
        unmixing = Unmixing.fit(told)
        weigh = unmixing.weigher()

        def weighed(columns: Sequence[Any]) -> Sequence[Floats]:
            place, own = columns[0].astype(np.intp), np.array(columns[1:]).T
            return [*weigh(place, own).T, (~marks(place, own)).astype(np.float64)]

        rows = kept(with_arrays(rows, inputs, [*names_of(WEIGHT, groups), TOLD], weighed), size, scratch)
        inferred = Inferred(ESTIMATED, self.labels, chances, weights, lacks_areas=area is None)
        inferred = replace(inferred, blind_spot=blind_spot_of(unmixing))
        return rows, inferred.leaving_out(int(left_out.rows.sum()), "shares that may be just their area's")

    def _people(self, rows: Frame, view: View, size: int, area: Dimension | None) -> "_People":
        shares = names_of(CHANCE, len(self.labels))
        keys = {"area": area.code if area else nw.lit(0), **dict(zip(shares, self._chances, strict=True))}
        found, figures = as_people(some_rows(rows, view, _MOST_LOOKED_AT / size, keys))
        areas, cells = found["area"].to_numpy().astype(np.intp), numbered(found.select(*keys).to_struct())
        return _People(areas, cells, found.select(shares).to_numpy(), figures)

    @property
    def _chances(self) -> list[nw.Expr]:
        """They add up to 1. A row that is dropped for an empty share has zeros."""
        shares = columns_of("protected_share", len(self.named))
        total = nw.sum_horizontal(shares)
        if not self.are_whole:
            shares, total = (*shares, (1 - total).clip(lower_bound=0)), total.clip(lower_bound=1)
        return [(share / nw.when(total > 0).then(total)).fill_null(0.0) for share in shares]


class _People(NamedTuple):
    """A sample of the policyholders. Those of one `cell` have the same area and chances."""

    area: Codes
    cell: Codes
    chances: Floats
    figures: Floats


def _with_mean_chances(rows: Frame, sums: AreaSums) -> Frame:
    """With the mean chances of each row's area as its weights."""
    means = divide(sums.chances, sums.rows[:, None], 0.0).T
    return with_arrays(rows, [RUN], names_of(WEIGHT, len(means)), lambda given: list(means[:, given[0]]))


def _blind_spot(people: _People, *, has_areas: bool) -> str | None:
    """An area's shares give themselves away by being the same for its people, even if that is not the one named."""
    if has_areas and people.cell.max() + 1 == np.count_nonzero(np.bincount(people.area)):
        return AREA_SHARES
    is_known = np.isin(people.chances, (0, 1)).all(axis=1)
    repeated = (np.bincount(people.cell)[people.cell] > 1)[~is_known].mean() if not is_known.all() else 0.0
    if has_areas:
        return _REPEATED_IN_AREA if repeated > _MOST_REPEATED_IN_AREA else None
    return _REPEATED if repeated > _MOST_REPEATED else None
