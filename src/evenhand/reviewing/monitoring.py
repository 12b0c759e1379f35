"""What lets a book be audited every quarter: bands that stay, and a count of the looks that share the error."""

from collections.abc import Collection

import narwhals as nw
import numpy as np

from evenhand.auditing.checks.parts.levelled import claims_table, prices_table
from evenhand.auditing.checks.parts.period_rates import rates_table
from evenhand.book.columns import USUAL_BANDS
from evenhand.book.periods import Periods
from evenhand.book.portfolio import Portfolio
from evenhand.engine.histogram import Histogram, binned
from evenhand.engine.query import Query
from evenhand.io.table import key
from evenhand.io.text import fold
from evenhand.reviewing.baseline import Baseline, Look, recut
from evenhand.stats.looks import share_of, spent_by

START = "start"
"""The `baseline` of the first audit of a series."""
_ENOUGH_ROWS = 1_000
_AFTER_PLAIN = 0.25
"""A plain audit has spent all the error already, so the looks that follow one get only this much between them."""


def this_look(book: Portfolio, earlier: Baseline | None, *, starts: bool) -> Look | None:
    """None for an audit that stands alone. The same input as the baseline's is the same look again."""
    number, follows_plain = book.periods.looks if book.periods else int(starts), False
    if earlier and (earlier.look or not earlier.has_input_of(book)):
        number = max(number, (earlier.look.number if earlier.look else 1) + (not earlier.has_input_of(book)))
        follows_plain = not book.periods and (earlier.look is None or earlier.look.follows_plain)
    if not number:
        return None
    part = _AFTER_PLAIN if follows_plain else 1.0
    spent = 1 + part * (spent_by(number) - spent_by(1)) if follows_plain else spent_by(number)
    return Look(number, part * share_of(number), spent, follows_plain)


def with_first_bands(book: Portfolio, earlier: Baseline | None) -> Portfolio:
    """The book with its numbers cut as in the baseline, or else as in its first periods, so that no band moves."""
    book = _cut_as_at_first(book, book.periods, earlier.bands if earlier else ()) if book.periods else book
    book = earlier.with_its_bands(book) if earlier else book
    book.planner.fill(_tables(book) if book.periods else ())
    return book


def _cut_as_at_first(book: Portfolio, periods: Periods, settled: Collection[str]) -> Portfolio:
    """The same pass finds the levels of the periods. That serves, unless the groups are among what is cut anew."""
    last = min(int(np.searchsorted(np.cumsum(periods.rows), _ENOUGH_ROWS)), len(periods.rows) - 1)
    first, spans = book.view.narrowed(periods.code <= last), book.grouping.listing.spans
    queries = {
        name: binned(first, nw.col(at), spans[at], exposure=nw.col("exposure"))
        for name in book.roles.grouping
        if (at := key(book.table.find(name, ""))) in spans and name != periods.column
        if name not in book.roles.bands and fold(name) not in settled
    }
    book.planner.fill([*queries.values(), *book.binning, *_tables(book)])
    histograms = {name: Histogram.binned(book.answer(query), "exposure") for name, query in queries.items()}
    edges = {name: each.edges(USUAL_BANDS) for name, each in histograms.items() if each.weight.any()}
    return recut(book, edges, lambda column: edges[column.name], periods.span(0, last))


def _tables(book: Portfolio) -> list[Query]:
    tables = [claims_table(book)] if book.has("forecast") and book.has("outcome") else []
    tables += [prices_table(book)] if book.has("price") else []
    tables += [rates_table(book)] if book.has("decision") else []
    return [table.query for table in tables]
