"""The figures of a book's columns as they were given, from which the checks of its input start."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import narwhals as nw

from evenhand.book.outcomes import KINDS
from evenhand.book.roles import Roles
from evenhand.engine.query import Query, View
from evenhand.engine.totals import Totals

UNFORESEEN = (nw.col("chance_checked") == 0) & ~nw.col("outcome").is_null()
"""The rows that had no chance of a check, and yet have an outcome."""


class Extent(NamedTuple):
    """Of one column. Where it has no values, its figures are zero."""

    least: float
    most: float
    total: float

    @property
    def largest(self) -> float:
        return max(-self.least, self.most)


@dataclass(frozen=True)
class RawFigures:
    """By role, for every row that was read.

    Attributes:
        misfits: The outcomes that are not of the kind that was stated.
        unforeseen: The rows that are `UNFORESEEN`.
    """

    rows: int
    extents: Mapping[str, Extent]
    missing: Mapping[str, int]
    misfits: int
    unforeseen: int

    @staticmethod
    def query(roles: Roles) -> Query:
        figures = {role: nw.col(role) for role in roles.numbers}
        sums = {f"missing {role}": nw.col(role).is_null() for role in _given(roles)}
        if roles.outcome and roles.outcome_kind:
            sums["misfit outcomes"] = KINDS[roles.outcome_kind].misfits
        if roles.outcome and roles.chance_checked:
            sums["unforeseen outcomes"] = UNFORESEEN
        return Query(View(), sums={f"total {role}": value for role, value in figures.items()} | sums, ends=figures)

    @classmethod
    def of(cls, sums: Totals, roles: Roles) -> "RawFigures":
        """From the answer to `query`."""
        misfits, unforeseen = (f"{kind} outcomes" for kind in ("misfit", "unforeseen"))
        return cls(
            rows=int(sums["rows"]),
            extents={role: Extent(*sums.span(role) or (0.0, 0.0), sums[f"total {role}"]) for role in roles.numbers},
            missing={role: int(sums[f"missing {role}"]) for role in _given(roles)},
            misfits=int(sums[misfits]) if misfits in sums.sums else 0,
            unforeseen=int(sums[unforeseen]) if unforeseen in sums.sums else 0,
        )


def _given(roles: Roles) -> list[str]:
    return [*roles.numbers, *(["id"] if roles.id else [])]
