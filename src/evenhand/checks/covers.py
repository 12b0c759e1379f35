"""How large a claim each policy could have, as far as its premium shows. No sum insured need be named."""

import math

import narwhals as nw

from evenhand.data.portfolio import Portfolio
from evenhand.engine.backends import summarise
from evenhand.stats.estimates import LEVEL
from evenhand.stats.means import slope_interval

_LEAST_SLOPE = 0.15
"""Rows with two claims give a motor book a slope of a few hundredths, which is not worth any passes."""
_FAR_BEYOND = 2.0


def cover_size(book: Portfolio) -> nw.Expr | None:
    """Each row's size of cover, as a multiple of a typical one. None if premiums show no uneven covers.

    It follows premium as the sizes of claims are seen to. Above the largest premium that claimed, nothing tells a
    larger risk from a larger cover, so it is taken to be all cover.
    """
    return book.remember("cover size", lambda: _fit(book)) if book.survey.outcome_kind == "amount" else None


def _fit(book: Portfolio) -> nw.Expr | None:
    premium, outcome = nw.col("expected"), nw.col("outcome")
    x, y = premium.log(), outcome.log()
    terms = {"x": x, "y": y, "xx": x * x, "xy": x * y, "yy": y * y}
    claims = book.frame.filter(outcome > 0, premium > 0)
    sums = summarise(claims, n=nw.len(), top=premium.max(), **{name: term.sum() for name, term in terms.items()})
    top = sums.pop("top")
    if not sums["n"]:
        return None
    line = slope_interval(**sums, level=LEVEL)
    slope = min(line[0], 1.0) if line and line[0] > _LEAST_SLOPE and line[1] > 0 else 0.0
    if not slope and summarise(book.frame, most=premium.max())["most"] < _FAR_BEYOND * top:
        return None
    typical = math.exp(sums["x"] / sums["n"])
    as_seen: nw.Expr = (premium / typical).clip(1.0, max(top / typical, 1.0)) ** slope
    return as_seen * (premium / top).clip(lower_bound=1.0)
