"""Groups that the book does not hold: the columns that stand for them, and the weights that undo their blur."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from evenhand.book.roles import ASSIGNED
from evenhand.engine.backends import Frame, batches, collect
from evenhand.engine.planner import Planner
from evenhand.engine.query import Fetch, View
from evenhand.engine.scratch import Scratch
from evenhand.stats.estimates import Codes, Floats
from evenhand.stats.unmixing import AreaSums, Unmixing
from evenhand.wording import count

CHANCE, WEIGHT, FROM_SURNAMES = "chance", "weight", "from_surnames"
"""Each begins the names of a book's columns, with one for each group."""
RUN = "run"
"""The column that numbers the areas within which rows are compared."""
ALIKE = "alike"
"""The column that numbers the cells of age and sex within which first names are compared."""
TOLD = "told"
"""The column that is 0 in the rows whose chances say nothing of their own group, and more in the others."""

AREA_SHARES = (
    "The shares are those of areas, so they cannot show a gap between people of one area. That takes the attribute "
    "itself, or each person's own probabilities."
)
_OF_AREAS = "Only the shares of areas are held, so a flag is a gap between areas, and nothing can pass."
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
_FIGURES = ("exposure", "expected", "outcome", "score", "decision", ASSIGNED)
_BATCH = 50_000
_MOST_IN_MEMORY = 500_000
"""A sample holds as many."""


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Rows that nothing tells from their neighbours, such as those with no name. They count in no inferred group.

    No gap among them can be seen, and to lend them that of the others would be wrong wherever they differ from those.

    Attributes:
        lack: What they have in common, such as "no name".
        chances: Those of every row, theirs too, for the models that must predict for all.
    """

    lack: str
    rows: int
    chances: tuple[nw.Expr, ...]

    @property
    def marks(self) -> nw.Expr:
        return nw.col(TOLD) == 0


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
        as_published: In proportion to the chances of plain BISG or BIFSG, if these came from it.
        left_out: The rows in which every chance and weight is 0, if there are any. Elsewhere they add up to 1.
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
    as_published: tuple[nw.Expr, ...] = ()
    left_out: LeftOut | None = None

    def leaving_out(self, rows: int, lack: str) -> "Inferred":
        """Without so many rows, which `TOLD` marks."""
        if not rows:
            return self
        left_out = LeftOut(lack, rows, self.chances)
        chances, weights, from_surnames = (
            tuple(nw.when(left_out.marks).then(0.0).otherwise(each) for each in columns)
            for columns in (self.chances, self.weights, self.from_surnames)
        )
        return replace(self, chances=chances, weights=weights, from_surnames=from_surnames, left_out=left_out)

    @property
    def cautions(self) -> list[str]:
        cautions = [_OF_AREAS if self.is_of_areas else _ASSUMED]
        if self.lacks_areas:
            cautions.append(_NO_AREAS)
        if left_out := self.left_out:
            cautions.append(
                f"Comparisons by {self.name} leave out {count(left_out.rows, 'row')} with {left_out.lack}, since no "
                "gap among those could be seen. All other figures include them."
            )
        return cautions


def names_of(kind: str, groups: int) -> list[str]:
    return [f"{kind}{at}" for at in range(groups)]


def columns_of(kind: str, groups: int) -> tuple[nw.Expr, ...]:
    return tuple(map(nw.col, names_of(kind, groups)))


def kept(rows: Frame, size: int, scratch: Scratch | None = None) -> Frame:
    """So many rows, computed once. Few stay in memory, and many go to the `scratch` if they are worth a file."""
    if size <= _MOST_IN_MEMORY and rows.implementation.is_polars():
        return nw.from_native(collect(rows).rechunk().lazy())
    return scratch.keep(rows) if scratch else rows


def some_rows(rows: Frame, view: View, share: float, keys: Mapping[str, nw.Expr]) -> pl.DataFrame:
    """A `share` of the rows, or all. They have the `keys`, the book's figures and any `id`."""
    schema = view.of(rows).collect_schema()
    figures = {name: nw.col(name).cast(nw.Float64) for name in _FIGURES if name in schema and schema[name].is_numeric()}
    columns = {**keys, **figures, **({"id": nw.col("id")} if "id" in schema else {})}
    some = Fetch(view.narrowed(nw.col("draw") < share), columns, seed=0)
    return Planner(rows).fetch(some if share < 1 else Fetch(view, columns))


def as_people(some: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """`some_rows` with one row for each policyholder and set of keys, and a column for each of their mean figures."""
    figures = [name for name in _FIGURES if name in some]
    if "id" in some:
        some = some.group_by(pl.exclude(figures)).agg(pl.col(figures).mean())
    return some, some.select(pl.col(figures).fill_null(strategy="mean").fill_null(0.0)).to_numpy()


def area_sums(
    rows: Frame, areas: int, groups: int, read: Callable[[Sequence[Any]], Sequence[tuple[Codes, Floats]]]
) -> list[AreaSums]:
    """One pass. From the columns of each batch, `read` gives one or more sets of rows, as their areas and chances."""
    sums: list[AreaSums] = []
    for batch in batches(rows, held=False, size=_BATCH):
        found = read([column.to_numpy() for column in batch])
        sums = sums or [AreaSums.empty(areas, groups) for _ in found]
        for each, own in zip(sums, found, strict=True):
            each.add(*own)
    return sums


def blind_spot_of(unmixing: Unmixing) -> str | None:
    return _UNSEEN if np.any(unmixing.unseen > _MOST_UNSEEN) else None
