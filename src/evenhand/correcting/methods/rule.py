"""A method's own price, as it is fitted and stored."""

from typing import Self

from evenhand.book.rows import Rows
from evenhand.correcting.methods.small_cells import SmallCells
from evenhand.models.rating_table import RatingTable
from evenhand.models.stored import Stored
from evenhand.stats.estimates import Floats


class Rule(Stored, tag="rule"):
    """A method's own price, before strength, caps and balancing."""

    @property
    def inputs(self) -> dict[str, bool]:
        raise NotImplementedError

    @property
    def needs_price(self) -> bool:
        return False

    @property
    def rebuilds(self) -> bool:
        """Whether it sets today's tariff aside, and prices from claims."""
        return not self.needs_price

    def price(self, rows: Rows) -> Floats:
        """NaN for a row that has none. The reason goes into the remarks of `rows`."""
        raise NotImplementedError

    def rough_price(self, rows: Rows) -> Floats:
        """Prices that need be right only to about four digits, where that is much quicker. They are never quoted."""
        return self.price(rows)

    def table(self) -> RatingTable | None:
        """The same prices as a rating table, if they have that form. If it `needs_price`, they are multiples of it."""
        return None

    def pooled(self, cells: SmallCells) -> Self:
        """The same rule, with nothing that it learnt of a level from only a few people."""
        return cells.with_pooled_levels(self)


class TableRule(Rule, tag="table"):
    """A price that is a rating table."""

    tariff: RatingTable

    @property
    def inputs(self) -> dict[str, bool]:
        return self.tariff.inputs

    def price(self, rows: Rows) -> Floats:
        return self.tariff.price(rows)

    def table(self) -> RatingTable:
        return self.tariff
