"""Counts of people that add up over cells, and values rounded until they are no one person's."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import narwhals as nw

from evenhand.book.portfolio import Portfolio
from evenhand.engine.histogram import Histogram, binned
from evenhand.engine.planner import Planner
from evenhand.engine.query import Query, View
from evenhand.engine.totals import Dimension
from evenhand.stats.disclosure import shared_rounding
from evenhand.wording import exact


class People(NamedTuple):
    """The people whom some findings sum over."""

    planner: Planner
    view: View

    def query(self, dimensions: Iterable[Dimension]) -> Query:
        """How many are in each combination of levels. Each dimension is taken once, in an order of their own."""
        by = {known_as(dimension): dimension for dimension in dimensions}
        # A row with neither exposure nor an outcome adds nothing to any sum, so it hides nobody.
        counts = nw.col("exposure") > 0
        if "outcome" in self.planner.frame.collect_schema():
            counts |= nw.col("outcome").fill_null(0.0) != 0
        return Query(self.view.narrowed(counts), [by[key] for key in sorted(by, key=str)], per_holder=True, heads=True)


def known_as(dimension: Dimension) -> Hashable:
    """Checks make their own copies of a dimension, so it is known by its name and the size and ends of its labels."""
    return dimension.name, len(dimension.labels), dimension.labels[0], dimension.labels[-1]


def by_score(book: Portfolio) -> Query:
    """The exposure and the people in each fine bin of the score."""
    assert book.overview.score_span is not None
    return binned(book.view, nw.col("score"), book.overview.score_span, heads=True, exposure=nw.col("exposure"))


def shared_value(value: float, people: Histogram, digits: int = 15) -> float | None:
    """A cap, an edge or a quantile, rounded until ten people's values round to it. None if they never do."""
    return shared_rounding(value, people.lowest, people.highest, people.weight, digits)


def shared_ranges(edges: Sequence[float], people: Histogram) -> list[str | None]:
    """For each band between some edges, its range as far as that can be told without stating one person's value."""
    ends = [None, *(shared_value(edge, people) for edge in edges), None]
    return [_range(low, high) for low, high in itertools.pairwise(ends)]


def _range(low: float | None, high: float | None) -> str | None:
    if low is None:
        return None if high is None else f"up to about {exact(high)}"
    if high is None:
        return f"from about {exact(low)}"
    return f"about {exact(low)}" if low >= high else f"about {exact(low)} to {exact(high)}"
