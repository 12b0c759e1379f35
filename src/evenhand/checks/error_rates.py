"""Do the errors of a decision fall on each group alike?"""

from dataclasses import replace

import numpy as np

from evenhand.checks.decisions import UNSEEN, Confusion, by_decision, confusion, gap_findings, rate_findings
from evenhand.checks.registry import register
from evenhand.checks.sides import about
from evenhand.checks.telling_tables import telling_tables
from evenhand.data.attributes import Attribute
from evenhand.data.checked import Checking
from evenhand.data.portfolio import Portfolio
from evenhand.engine.planner import Steps
from evenhand.findings import Finding
from evenhand.stats import rates
from evenhand.stats.confusion import RATES
from evenhand.stats.estimates import divide

_NOT_HERE = ("selection_rate", "error_rate", "false_positive_share_of_errors", "unknown_outcome_rate")
_MARGINS = ("base_rate", "unknown_outcome_rate")
METRICS = [name for name in RATES if name not in _NOT_HERE]


@register("false_positive_rate_ratio", needs=("decision", "outcome", "protected"))
def error_rates(book: Portfolio) -> Steps[list[Finding]]:
    """Every rate of the confusion table for each group, with its ratio and difference to the reference group.

    Where only some outcomes were checked, those rows stand for the others if they can. A rate that needs outcomes
    which are out of sight, or has no denominator, is None, with its reason.
    """
    yield []
    yield [by_decision(book, [attribute]) for attribute in (*book.attributes, *book.defined_groups)]

    names = METRICS + ["unknown_outcome_rate"] * book.roles.is_partly_checked
    if obstacle := Checking.of(book).obstacle:
        book.caution(f"{UNSEEN} {obstacle}")
    findings = []
    for given in (*book.attributes, *book.defined_groups):
        attribute, sums = confusion(book, given)
        findings += rate_findings("error_rates", attribute, sums, names) + _treatment(attribute, sums)
    telling = telling_tables(book).groups
    return [
        replace(f, reveals_few=True)
        if not f.metric.startswith(_MARGINS) and telling & {(f.attribute, f.group), (f.attribute, f.reference)}
        else f
        for f in findings
    ]


def _treatment(attribute: Attribute, sums: Confusion) -> list[Finding]:
    """False positives for each false negative: the odds that an error is of the first kind."""
    metric, rate = "false_positives_per_false_negative", "false_positive_share_of_errors"
    found, people = sums.rates([rate]).take(0), sums.behind(rate)
    theirs = found.take([attribute.reference] * len(attribute.labels))
    odds = rates.wilson(found).map(lambda share: divide(share, 1 - share, np.inf))
    notes = {group: sums.why_undefined(rate, group) for group in np.flatnonzero(np.isnan(found.rate)).tolist()}
    notes |= dict.fromkeys(np.flatnonzero(found.rate == 1).tolist(), "There are no false negatives in this group.")
    findings = [
        Finding(
            "error_rates",
            metric,
            note=notes.get(group),
            **about(attribute, group, sums.weight[group].sum(), people[group]),
            **odds.at(group),
        )
        for group in attribute.listed
    ]
    ratios = rates.odds_ratio(found, theirs, rates.p_value(found, theirs))
    return findings + gap_findings("error_rates", f"{metric}_ratio", attribute, sums, ratios, found, rate)
