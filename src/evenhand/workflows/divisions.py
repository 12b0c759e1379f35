"""Adds up any value of each row by protected group, and by the levels of each factor."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.data.attributes import Attribute
from evenhand.data.portfolio import Portfolio
from evenhand.data.sample import Sample
from evenhand.engine.totals import Dimension
from evenhand.findings import Finding
from evenhand.stats.estimates import Floats


def by_division(
    sample: Sample, check: str, *values: Floats, factors: bool = True
) -> Iterator[tuple[Finding, list[float]]]:
    """For each group or level: a blank finding about it, and its total of each of the values."""
    book = sample.book
    names = [name for name in book.roles.factors if name not in book.roles.protected and factors]
    for division in (
        *book.attributes,
        *(book.remember(("levels", name), partial(_coarse, book, name)) for name in names),
    ):
        codes, size = sample.remember(("codes", division), partial(sample.groups, division)), len(division.labels)
        exposure, *totals = (np.bincount(codes, each, size) for each in (sample["exposure"], *values))
        people = sample.people(codes, size)
        for at in np.flatnonzero(people).tolist():
            blank = Finding(check, "", exposure=exposure[at], people=int(people[at]))
            if isinstance(division, Attribute):
                blank = replace(blank, attribute=division.name, group=division.labels[at])
            else:
                blank = replace(blank, segment=f"{division.name} = {division.labels[at]}")
            yield blank, [float(total[at]) for total in totals]


def _coarse(book: Portfolio, name: str) -> Dimension:
    return book.column(name).levels(8)
