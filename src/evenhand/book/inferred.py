"""Groups that the book does not hold: the columns that stand for them, and the weights that undo their blur."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from evenhand.engine.backends import Frame, batches
from evenhand.stats.estimates import Floats
from evenhand.stats.unmixing import AreaSums, Codes, Unmixing

CHANCE, WEIGHT, FROM_SURNAMES = "chance", "weight", "from_surnames"
"""Each begins the names of a book's columns, with one for each group."""
RUN = "run"
"""The column that numbers the areas within which rows are compared."""
ALIKE = "alike"
"""The column that numbers the cells of age and sex within which first names are compared."""

AREA_SHARES = (
    "The shares are those of areas, so they cannot show a gap between people of one area. That takes the attribute "
    "itself, or each person's own probabilities."
)
_UNSEEN = (
    "Some probabilities hardly differ among the people of an area, so a gap within areas could not be seen in full."
)
_ASSUMED = (
    "The groups are inferred, and not known. If a name says more of a person than their group, such as their income, a "
    "gap could be too wide or too narrow. Only known groups could rule that out."
)
_NO_AREAS = (
    "No --area is named. If the probabilities rest on areas, a gap between those is overstated, so each interval also "
    "takes in the smallest gap that they allow."
)
_MOST_UNSEEN = 0.1


@dataclass(frozen=True, eq=False)
class Inferred:
    """An attribute whose groups are known only by each row's `chances`.

    Attributes:
        weights: With these, which may be negative, a sum estimates that of the group's true members.
        from_surnames: The same without first names, where there are any.
        blind_spot: Why the chances cannot show a gap between people, if they cannot.
        is_of_areas: The chances are the shares of areas, and the weights are no other.
        lacks_areas: The chances may rest on areas that the book does not name.
        notes: What a reader should know of the inference.
        as_published: Multipliers that turn the chances back into those of plain BISG or BIFSG, if they came from it.
    """

    name: str
    labels: tuple[str, ...]
    chances: tuple[nw.Expr, ...]
    weights: tuple[nw.Expr, ...]
    from_surnames: tuple[nw.Expr, ...] = ()
    blind_spot: str | None = None
    is_of_areas: bool = False
    lacks_areas: bool = False
    notes: tuple[str, ...] = ()
    as_published: tuple[float, ...] = ()

    @property
    def cautions(self) -> list[str]:
        if self.is_of_areas:
            return ["Only the shares of areas are held, so a flag is a gap between areas, and nothing can pass."]
        return [_ASSUMED, _NO_AREAS] if self.lacks_areas else [_ASSUMED]


def names_of(kind: str, groups: int) -> list[str]:
    return [f"{kind}{at}" for at in range(groups)]


def columns_of(kind: str, groups: int) -> tuple[nw.Expr, ...]:
    return tuple(map(nw.col, names_of(kind, groups)))


def area_sums(
    rows: Frame, areas: int, groups: int, chances: Callable[[Sequence[Any]], tuple[Codes, Sequence[Floats]]]
) -> list[AreaSums]:
    """One pass. From the columns of each batch, `chances` gives the rows' areas and one or more sets of chances."""
    sums: list[AreaSums] = []
    for batch in batches(rows, held=False):
        area, found = chances([column.to_numpy() for column in batch])
        sums = sums or [AreaSums.empty(areas, groups) for _ in found]
        for each, own in zip(sums, found, strict=True):
            each.add(area, own)
    return sums


def blind_spot_of(unmixing: Unmixing) -> str | None:
    return _UNSEEN if np.any(unmixing.unseen > _MOST_UNSEEN) else None
