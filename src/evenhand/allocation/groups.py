"""Adds up any value of each person by protected group, held or inferred."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenhand.allocation.stocks import positions
from evenhand.auditing.checks.parts.finding_fields import about
from evenhand.auditing.checks.parts.true_members import TrueMembers
from evenhand.book.attributes import Attribute
from evenhand.book.portfolio import Portfolio
from evenhand.book.sample import Sample
from evenhand.results.findings import Finding
from evenhand.stats.estimates import CRITICAL_Z, Floats, divide

CHECK = "allocation"


class Groups:
    """Each method takes a value for each row of the book, in order, and goes through the groups in one order."""

    def __init__(self, book: Portfolio) -> None:
        self._attributes, held = book.attributes, book.without_inferred().attributes
        self._codes = {each: book.every_row(each.code).to_numpy().astype(np.intp) for each in held}
        if len(held) < len(book.attributes):
            self._sample = Sample.whole(book)
            self._positions = positions(self._sample)
        self._people = {each: self._sums(each, np.ones(book.rows_read)) for each in book.attributes}

    def heads(self, marks: Floats) -> Iterator[float]:
        """How many of each group are marked, or are expected to be."""
        for attribute in self._attributes:
            yield from self._sums(attribute, marks)[self._people[attribute] > 0]

    def totals(self, metric: str, values: Floats, *, is_signed: bool = False) -> Iterator[Finding]:
        for attribute in self._attributes:
            members, sums = self._members(attribute, values), self._sums(attribute, values)
            for group, blank in self._blanks(attribute, metric):
                found = members.total(blank, group) if members else replace(blank, estimate=sums[group])
                yield found if is_signed else _within(found, 0, np.inf)

    def means(self, metric: str, values: Floats) -> Iterator[Finding]:
        """Of these people, so only inferred groups have an interval."""
        for attribute in self._attributes:
            members, means = self._members(attribute, values), self._means(attribute, values)
            for group, blank in self._blanks(attribute, metric):
                found = members.mean(blank, group) if members else replace(blank, estimate=means[group])
                yield _within(found, values.min(), values.max())

    def estimates(self, metric: str, values: Floats, *, least: float = -np.inf) -> Iterator[Finding]:
        """Means, with an interval for people like these."""
        for attribute in self._attributes:
            members, means = self._members(attribute, values), self._means(attribute, values)
            spread = np.maximum(self._means(attribute, values**2) - means**2, 0)
            errors = np.sqrt(divide(spread, np.maximum(self._people[attribute] - 1, 0)))
            for group, blank in self._blanks(attribute, metric):
                mean, margin = means[group], CRITICAL_Z * errors[group]
                if members:
                    found = members.mean(blank, group, known=errors[group])
                else:
                    found = replace(blank, estimate=mean, low=mean - margin, high=mean + margin)
                yield _within(found, least, np.inf)

    def _blanks(self, attribute: Attribute, metric: str) -> Iterator[tuple[int, Finding]]:
        people = self._people[attribute]
        for group in np.flatnonzero(people).tolist():
            yield group, Finding(CHECK, metric, **about(attribute, group, people[group], people[group]))

    def _members(self, attribute: Attribute, values: Floats) -> TrueMembers | None:
        if attribute.inferred is None:
            return None
        return TrueMembers(self._sample, attribute, values[self._positions], np.ones(len(values)))

    def _sums(self, attribute: Attribute, values: Floats) -> Floats:
        """For inferred groups these are by the chances, which count heads and show a spread, but blur a figure."""
        if attribute.inferred:
            return values[self._positions] @ self._sample.shares(attribute)
        return np.bincount(self._codes[attribute], values).astype(np.float64)

    def _means(self, attribute: Attribute, values: Floats) -> Floats:
        return divide(self._sums(attribute, values), self._people[attribute])


def _within(finding: Finding, least: float, most: float) -> Finding:
    """Noise may carry an interval, or the figure of an inferred group, beyond what it can be."""
    if finding.estimate is None or finding.low is None or finding.high is None:
        return finding
    estimate, low, high = np.clip([finding.estimate, finding.low, finding.high], least, most)
    return replace(finding, estimate=estimate, low=low, high=high)
