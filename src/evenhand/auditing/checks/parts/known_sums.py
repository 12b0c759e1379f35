"""Deaths and premium by size of cover, for a book whose sums insured are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import numpy as np

from evenhand.auditing.checks.parts.experience import Cells, Experience
from evenhand.auditing.checks.parts.price_bands import by_price
from evenhand.book.attributes import Attribute
from evenhand.book.life.columns import DEATHS
from evenhand.book.other_side import others
from evenhand.book.portfolio import Portfolio
from evenhand.engine.histogram import Histogram, binned
from evenhand.engine.query import Query
from evenhand.engine.totals import Dimension
from evenhand.stats.claims import Covers, absolute_ratio
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.lives import Lives, level_by_amounts, ratio_by_amounts, ratio_by_lives, spanning

_SUM, _EXPECTED, _PRICE = nw.col("sum_insured"), nw.col("expected"), nw.col("price")
CHANCES = _EXPECTED / _SUM
_SIZE_BINS, _MOST_BINS = 4, 100
"""Per unit of log size; and in all, so that absurdly small sums share the last."""
_CHEAPEST, _LEAST_RISK = 0.01, 0.01


def has_known_sums(book: Portfolio) -> bool:
    return book.has("deaths") and book.has("sum_insured")


def by_sum(book: Portfolio) -> Query:
    """The premium in each fine bin of sum insured."""
    return binned(book.view, _SUM, book.overview.sum_span, premium=_EXPECTED)


def size_bins(book: Portfolio) -> Dimension:
    least, most = book.overview.sum_span
    last = min(math.floor(_SIZE_BINS * math.log(most / least)), _MOST_BINS)
    code = ((most / _SUM).log() * _SIZE_BINS).floor().clip(0, last).fill_null(0).cast(nw.Int32)
    return Dimension("size of cover", code, tuple(map(str, range(last + 1))))


def chances_net_of_fee(book: Portfolio) -> nw.Expr:
    """`CHANCES`, if every premium holds as large a fixed fee as the cheapest ones leave room for."""
    prices = Histogram.binned(book.answer(by_price(book)), "exposure")
    is_paid = prices.highest > 0
    if not book.has("price") or not prices.weight[is_paid].any():
        return CHANCES
    fee = Histogram(prices.lowest, prices.highest, prices.weight * is_paid, False).quantile(_CHEAPEST)
    return CHANCES * (1 - fee / nw.when(_PRICE > 0).then(_PRICE)).clip(lower_bound=_LEAST_RISK)


@dataclass(frozen=True)
class KnownSums:
    """For an attribute in the segments `by` a dimension, in the rows `where` a condition holds, or in the book.

    Attributes:
        expected: The column of amounts that claims are held against.
    """

    book: Portfolio
    attribute: Attribute
    by: Sequence[Dimension] = ()
    where: nw.Expr | None = None
    expected: str = "expected"

    @staticmethod
    def binning(book: Portfolio) -> list[Query]:
        return [by_price(book), by_sum(book)]

    @cached_property
    def needs(self) -> list[Query]:
        book, deaths, expected = self.book, nw.col(DEATHS), nw.col(self.expected)
        sums = {"deaths": deaths, "chances": expected / _SUM, "premium": expected, "covered": expected * _SUM}
        sums["net"] = chances_net_of_fee(book)
        squares = {"squares": ("deaths", "deaths")}
        return [
            book.query([*self.by, self.attribute, size_bins(book)], self.where, sums=sums),
            book.query([self.attribute], sums={"deaths": deaths}, products=squares, per_holder=True),
        ]

    def by_lives(self, cells: Cells, *, net_of_fee: bool = False) -> Estimates:
        return ratio_by_lives(*self._sides(cells, "net" if net_of_fee else "chances"))

    def relative(self, cells: Cells, experience: Experience, whole: Experience, plain: Estimates) -> Estimates:
        """θ by amounts, as far as both the `plain` test on the claims that were seen and that on all covers show it.

        The exact interval takes a gap to be the same at every size. So it is widened by the variance of the covers, for
        one that lies among large covers alone.
        """
        widened = experience.relative(cells, whole, covers=self._covers(cells, experience))
        exact = ratio_by_amounts(*self._sides(cells), plain.estimate)
        return spanning(
            widened._replace(p_value=np.where(np.isnan(exact.p_value), widened.p_value, plain.p_value)), exact
        )

    def p_value(self, cells: Cells, experience: Experience, null: Floats) -> Floats:
        """Of θ by amounts being `null`, from all the covers."""
        own, theirs = experience.claims[cells], experience.others[cells]
        estimate = divide(divide(own.actual, own.expected), divide(theirs.actual, theirs.expected))
        return ratio_by_amounts(*self._sides(cells), estimate, null).p_value

    def absolute(self, cells: Cells, experience: Experience) -> Estimates:
        """Actual over expected by amounts. The largest possible claim is known, and need not be guessed."""
        seen = absolute_ratio(experience.claims[cells], experience.claims.map(lambda sums: sums.sum(axis=1))[cells[0]])
        return spanning(seen, level_by_amounts(self._sides(cells)[0], seen.estimate))

    def _covers(self, cells: Cells, experience: Experience) -> Covers:
        own, theirs = (
            divide(covered.sum(axis=1), side.premium.sum(axis=1)) * side.repeats
            for covered, side in zip(self._both("covered", cells), self._sides(cells), strict=True)
        )
        claims = experience.claims[cells], experience.others[cells]
        counts, amounts = claims[0].counts + claims[1].counts, claims[0].amounts + claims[1].amounts
        return Covers(own, theirs, divide(divide(amounts**2, counts, 0.0).sum(axis=1), amounts.sum(axis=1)))

    def _sides(self, cells: Cells, chances: str = "chances") -> tuple[Lives, Lives]:
        parts = *(self._both(name, cells) for name in ("deaths", chances, "premium")), self._repeats(cells)
        own, theirs = map(Lives._make, zip(*parts, strict=True))
        return own, theirs

    def _both(self, name: str, cells: Cells) -> tuple[Floats, Floats]:
        sums = self.book.answer(self.needs[0])
        own = sums.array(name).reshape(-1, *sums.sizes[-2:])
        return own[cells], others(self.attribute, own)[cells]

    def _repeats(self, cells: Cells) -> tuple[Floats, Floats]:
        """A side's few deaths may have missed the lives with many policies, so everyone's figure is its least."""
        sums = self.book.answer(self.needs[1])
        deaths, squares = (sums.array(name)[None] for name in ("deaths", "squares"))
        least = np.fmax(divide(squares.sum(), deaths.sum()), 1)
        own, theirs = divide(squares, deaths), divide(others(self.attribute, squares), others(self.attribute, deaths))
        return np.fmax(own, least)[0, cells[1]], np.fmax(theirs, least)[0, cells[1]]
