"""Decisions against outcomes by group: the sums, and the findings for any rate."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np

from evenhand.checks.sides import about, against, nobody_to_compare
from evenhand.data.attributes import Attribute
from evenhand.data.portfolio import Portfolio
from evenhand.engine.totals import Dimension, Totals, per_unit, totals
from evenhand.findings import Finding
from evenhand.stats import rates
from evenhand.stats.confusion import CELLS, RATES, rates_of
from evenhand.stats.estimates import Estimates, Floats


@dataclass(frozen=True)
class Confusion:
    """For each group: its weight in each cell, the sums over people of products of those, and its people.

    `heads` counts the people in each cell. One with several rows may be in several.
    """

    weight: Floats
    products: Floats
    people: Floats
    heads: Floats

    @classmethod
    def of(cls, sums: Totals, axes: Sequence[int]) -> "Confusion":
        """From `decision_totals`, for the combinations of some of its dimensions."""
        if "weight" in sums.sums:
            weight, squares, rows = (
                sums.array(name, [*axes, -1]).reshape(-1, len(CELLS)) for name in ("weight", "square", "rows")
            )
            return cls(weight, squares[:, :, None] * np.eye(len(CELLS)), rows.sum(axis=1), rows)
        weight, heads = (np.column_stack([sums.array(f"{name}{i}", axes).ravel() for i in CELLS]) for name in "wn")
        products = [sums.array(f"w{min(i, j)}{max(i, j)}", axes).ravel() for i in CELLS for j in CELLS]
        return cls(
            weight,
            np.column_stack(products).reshape(-1, len(CELLS), len(CELLS)),
            sums.array("rows", axes).ravel(),
            heads,
        )

    def rates(self, names: list[str]) -> rates.Rates:
        return rates_of(names, self.weight, self.products)

    def behind(self, rate: str) -> Floats:
        """How many of each group a rate is taken among; or the whole group, where that is nobody."""
        among = np.minimum(self.heads[:, [*RATES[rate].hits, *RATES[rate].misses]].sum(axis=1), self.people)
        return np.where(among > 0, among, self.people)

    def map(self, function: Callable[[Floats], Floats]) -> "Confusion":
        return Confusion(*map(function, (self.weight, self.products, self.people, self.heads)))


def decision_totals(book: Portfolio, by: Sequence[Dimension]) -> Totals:
    is_known = book.survey.outcome_kind == "binary"
    outcome = nw.col("outcome").fill_null(2.0) if is_known else nw.lit(2.0)
    cell, weight = (3 * nw.col("decision") + outcome).cast(nw.Int32), nw.col("exposure")
    if book.unit is None:
        return totals(
            book.frame, [*by, Dimension("cell", cell, ("",) * len(CELLS))], weight=weight, square=weight * weight
        )
    # One person's rows may fall in several cells, so the cells' weights vary together.
    units, cells = per_unit(
        book.frame, book.unit, by, **{f"w{i}": weight * (cell == i).cast(nw.Float64) for i in CELLS}
    )
    pairs = itertools.combinations_with_replacement(CELLS, 2)
    sums = {f"w{i}": nw.col(f"w{i}") for i in CELLS} | {f"w{i}{j}": nw.col(f"w{i}") * nw.col(f"w{j}") for i, j in pairs}
    return totals(units, cells, **sums, **{f"n{i}": (nw.col(f"w{i}") > 0).cast(nw.Float64) for i in CELLS})


def confusion(book: Portfolio, attribute: Attribute) -> tuple[Attribute, Confusion]:
    """An attribute's sums, and the attribute with a reference group: the one named, or else the largest."""

    def compute() -> Confusion:
        joint = book.attributes[-1]
        if attribute is joint or book.unit or attribute not in book.attributes:
            return Confusion.of(decision_totals(book, [attribute]), [0])
        members = np.equal.outer(np.arange(len(attribute.labels)), joint.groups_in(attribute)) * 1.0
        return confusion(book, joint)[1].map(lambda sums: np.tensordot(members, sums, 1))

    sums = book.remember(("confusion", attribute), compute)
    largest = 1 if attribute.only is not None else int(np.argmax(sums.weight.sum(axis=1).round(9)))
    return replace(attribute, reference=largest if attribute.reference is None else attribute.reference), sums


def rate_findings(check: str, attribute: Attribute, sums: Confusion, names: list[str]) -> list[Finding]:
    """Each rate for each group, with its ratio and difference to the reference group."""
    found = sums.rates(names)
    theirs = found.take((slice(None), [attribute.reference] * len(attribute.labels)))
    levels, p_values = rates.wilson(found), rates.p_value(found, theirs)
    gaps = {"ratio": rates.ratio(found, theirs, p_values), "difference": rates.difference(found, theirs, p_values)}
    exposure = sums.weight.sum(axis=1)
    findings = []
    for at, name in enumerate(names):
        people = sums.behind(name)
        for group in attribute.listed:
            note = f"There are no {RATES[name].among} in this group." if np.isnan(found.rate[at, group]) else None
            who = about(attribute, group, exposure[group], people[group])
            findings.append(Finding(check, name, note=note, **who, **levels.at((at, group))))
        for kind, estimates in gaps.items():
            row = Estimates(*(column[at] for column in estimates))
            findings += gap_findings(check, f"{name}_{kind}", attribute, sums, row, found.take(at), name)
    return findings


def gap_findings(
    check: str, metric: str, attribute: Attribute, sums: Confusion, gaps: Estimates, found: rates.Rates, rate: str
) -> list[Finding]:
    """One comparison for each group but the reference, of a figure that is made from a `rate`."""
    if not attribute.compared:
        return [Finding(check, metric, attribute.name, note=nobody_to_compare(attribute))]
    findings, reference, among, people = [], attribute.reference or 0, RATES[rate].among, sums.behind(rate)
    for group in attribute.compared:
        own, theirs, note = found.rate[group], found.rate[reference], None
        if np.isnan(own) or np.isnan(theirs):
            note = f"There are no {among} in {'this' if np.isnan(own) else 'the reference'} group."
        elif not np.isfinite(gaps.estimate[group]):
            note = (
                f"The rates are {own:.3g} here and {theirs:.3g} in the reference group, which gives no finite figure."
            )
        who = against(attribute, group, sums.weight[group].sum(), people[group], people[reference])
        findings.append(Finding(check, metric, note=note, **who, **gaps.at(group)))
    return findings
