"""How large a claim each policy could have, as far as its premium shows. No sum insured need be named."""

import math
from typing import NamedTuple

import narwhals as nw

from evenhand.book.portfolio import Portfolio
from evenhand.engine.query import Query
from evenhand.stats.estimates import LEVEL
from evenhand.stats.means import PRODUCTS, slope_interval

_LEAST_SLOPE = 0.15
"""Rows with two claims give a motor book a slope of a few hundredths, which is not worth an allowance."""
_FAR_BEYOND = 2.0


class CoverSize(NamedTuple):
    """Each row's size of cover, as a multiple of a typical one.

    Attributes:
        likely: It follows premium as the sizes of claims are seen to. Above the largest premium that claimed,
            nothing tells a larger risk from a larger cover, so there it is taken to be all cover.
        most: If every premium above the typical one is larger for its cover alone.
    """

    likely: nw.Expr
    most: nw.Expr


def cover_size(book: Portfolio) -> CoverSize | None:
    """None if premiums show no uneven covers."""
    return book.remember("cover size", lambda: _fit(book)) if book.outcome.has_sizes else None


def size_on_premium(book: Portfolio) -> list[Query]:
    """The sums for a regression of log claim on log premium, if claims have sizes."""
    premium, outcome = nw.col("expected"), nw.col("outcome")
    logs = {"x": premium.log(), "y": outcome.log()}
    query = book.query(where=(outcome > 0) & (premium > 0), sums=logs, products=PRODUCTS, ends={"premium": premium})
    return [query] if book.outcome.has_sizes else []


def _fit(book: Portfolio) -> CoverSize | None:
    premium, sums = nw.col("expected"), book.answer(*size_on_premium(book))
    if not (span := sums.span("premium")):
        return None
    typical, top = math.exp(sums["x"] / sums["rows"]), span[1]
    line = slope_interval(n=sums["rows"], **{name: sums[name] for name in ("x", "y", "xx", "xy", "yy")}, level=LEVEL)
    slope = min(line[0], 1.0) if line and line[0] > _LEAST_SLOPE and line[1] > 0 else 0.0
    if not slope and book.overview.largest_premium < _FAR_BEYOND * top:
        return None
    # The line is that of the usual policy. Among the largest, more of the premium is cover, so the slope is raised.
    as_seen = (premium / typical).clip(1.0, max(top / typical, 1.0)) ** math.sqrt(slope)
    return CoverSize(as_seen * (premium / top).clip(lower_bound=1.0), (premium / typical).clip(lower_bound=1.0))
