"""The models that Evenhand fits itself. Each predicts a column for every group of an attribute.

Predictions are laid out by columns, on which NumPy is far quicker for few groups.
"""

from typing import TypeAlias

import numpy as np

from evenhand.book.rows import Rows
from evenhand.models.boosting import Trees
from evenhand.models.coding import Term, size, term_codes
from evenhand.models.rating_table import RatingTable
from evenhand.models.stored import Stored, expect
from evenhand.models.supplied import Columns, SuppliedModel
from evenhand.stats.estimates import Floats


class LossModel(Stored, tag="loss model"):
    """μ(x, d): a rating table, times an effect for each group, times any boosted trees."""

    table: RatingTable
    effects: tuple[float, ...]
    trees: Trees | None = None

    def __post_init__(self) -> None:
        expect(len(self.effects) > 0, "a model has no groups")
        if self.trees is not None:
            _expect_to_read(self.trees, [*map(size, self.table.terms), len(self.effects)])

    @property
    def group_count(self) -> int:
        return len(self.effects)

    @property
    def inputs(self) -> dict[str, bool]:
        return self.table.inputs

    def predict(self, rows: Rows) -> Floats:
        return rows.remember(self, lambda: self._costs(rows))

    def _costs(self, rows: Rows) -> Floats:
        cost = np.outer(self.effects, self.table.price(rows))
        if self.trees is not None:
            codes = [term_codes(term, rows) for term in self.table.terms]
            for group in range(len(self.effects)):
                cost[group] *= self.trees.multiplier([*codes, np.full(rows.size, group)])
        return cost.T


class GroupModel(Stored, tag="group model"):
    """P(d | x): a table of each group's odds against the rest, and any boosted trees, scaled to add up to 1."""

    odds: tuple[RatingTable, ...]
    trees: tuple[Trees, ...] = ()

    def __post_init__(self) -> None:
        expect(len({tuple(map(size, table.terms)) for table in self.odds}) == 1, "the groups' tables differ")
        expect(len(self.trees) in (0, len(self.odds)), "a group has no trees")
        for trees in self.trees:
            _expect_to_read(trees, list(map(size, self.terms)))

    @property
    def group_count(self) -> int:
        return len(self.odds)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.odds[0].terms

    @property
    def inputs(self) -> dict[str, bool]:
        return self.odds[0].inputs

    def predict(self, rows: Rows) -> Floats:
        return rows.remember(self, lambda: self.chances(rows))

    def chances(self, rows: Rows) -> Floats:
        """The same predictions, in an array that nothing else holds."""
        odds = np.array([table.price(rows) for table in self.odds])
        chances = odds / (1 + odds)
        for group, trees in enumerate(self.trees):
            chances[group] *= trees.multiplier([term_codes(term, rows) for term in self.terms])
        return np.asarray(chances / sum(chances)).T


def _expect_to_read(trees: Trees, sizes: list[int]) -> None:
    expect(list(map(len, trees.positions)) == sizes, "the trees do not fit the table")


BestEstimate: TypeAlias = LossModel | Columns | SuppliedModel
Propensity: TypeAlias = GroupModel | Columns | SuppliedModel
