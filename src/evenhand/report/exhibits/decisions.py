"""The charts, tables and caveats for checks of decisions and scores."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from evenhand.documents import charts
from evenhand.documents.blocks import Block, Chart, Grid, Number, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, by_attribute, table
from evenhand.documents.numbers import figure, share
from evenhand.documents.sentences import as_often, metric_name, versus, who
from evenhand.findings import Finding, Metric, declare
from evenhand.wording import listing, percent

_GROUPS_ACROSS = 6


def _rates_behind(finding: Finding, evidence: Evidence) -> str:
    """For a ratio of rates, a sentence with the two rates."""
    rates = evidence.of(finding.metric.removesuffix("_ratio"))
    levels = {f.group: f.estimate for f in rates if f.attribute == finding.attribute and f is not finding}
    own, theirs = levels.get(finding.group), levels.get(finding.reference)
    if finding.estimate is None or own is None or theirs is None:
        return ""
    return f" The rates are {percent(own)} and {percent(theirs)}."


def _error_caveats(evidence: Evidence) -> Iterator[str]:
    findings = evidence.findings
    if _points_away(findings):
        yield (
            "The outcome is rarer among those selected than among the others, so errors may be named the wrong way "
            "round. If selection aims at people without the outcome, as acceptance does at those who will not default, "
            "name the outcome's other value, as in --positive defaulted=0."
        )
    gaps = [f for f in findings if f.metric == "base_rate_difference" and f.p_value is not None]
    errs = any(f.metric == "accuracy" and f.estimate is not None and f.estimate < 1 for f in findings)
    if errs and (unequal := [f for f in gaps if (f.p_value or 0) * len(gaps) < 0.05]):
        attributes = listing(dict.fromkeys(finding.attribute for finding in unequal))
        yield (
            f"The outcome is not equally common in the groups of {attributes}. So no decision that makes errors can "
            "have equal false positive rates, false negative rates and precision at once: one must be chosen."
        )


def _points_away(findings: Sequence[Finding]) -> bool:
    """Whether, in the largest group, those without the outcome are clearly selected more often than those with it."""
    hits, false_alarms = (
        max((f for f in findings if f.metric == metric and f.estimate is not None), key=_exposure, default=None)
        for metric in ("true_positive_rate", "false_positive_rate")
    )
    return bool(hits and false_alarms and (hits.high or 0) < (false_alarms.low or 0))


def _exposure(finding: Finding) -> float:
    return finding.exposure or 0.0


def _side_by_side(caption: str, evidence: Evidence, metrics: Sequence[str]) -> Iterator[Grid]:
    """A row for each rate and a column for each group."""
    for attribute, findings in by_attribute(evidence.of(*metrics)):
        groups = list(dict.fromkeys(finding.group or "" for finding in findings))
        cells = {(finding.metric, finding.group): finding for finding in findings}
        for at in range(0, min(len(groups), 4 * _GROUPS_ACROSS), _GROUPS_ACROSS):
            page = groups[at : at + _GROUPS_ACROSS]
            rows: list[Any] = [
                (metric_name(m), *(_rate(cells[m, g]) for g in page)) for m in metrics if (m, page[0]) in cells
            ]
            yield Grid(f"{caption}: {attribute}", ("", *page), rows)


def _rate(finding: Finding) -> Number:
    if finding.estimate is None:
        return Number(None, "withheld" if finding.is_withheld else "undefined")
    return (
        figure(finding.estimate) if finding.metric == "false_positives_per_false_negative" else share(finding.estimate)
    )


def _ratios(evidence: Evidence, findings: Sequence[Finding]) -> Iterator[Block]:
    for metric, found in itertools.groupby(findings, lambda finding: finding.metric):
        ratios = list(found)
        name = metric_name(metric)
        yield from evidence.plot(
            ratios, f"{name}.", "Ratio to the reference group (log scale)", lambda f: f"{who(f)}\nagainst {versus(f)}"
        )
        yield from table(name, ratios)


def _selection(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "How often each group is selected, whatever its outcomes. A gap here is a fact, and may have a reason."
    )
    yield from _side_by_side("Selection", evidence, ("selection_rate", "share_of_selected"))
    yield from _ratios(evidence, evidence.of("selection_rate_ratio", "conditional_selection_rate_ratio"))
    others = (
        "adverse_impact_ratio",
        "selection_rate_difference",
        "selection_odds_ratio",
        "denial_odds_ratio",
        "conditional_selection_rate_difference",
    )
    yield from table("Other measures of the gap", evidence.of(*others))


def _error_rates(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A false positive is selected although the outcome was negative; a false negative is passed over although "
        "it was positive. Each rate is compared with that of the reference group."
    )
    ratios = [finding for finding in evidence.findings if finding.metric.endswith("_ratio")]
    judged = [finding for finding in ratios if evidence.limit(finding)]
    yield from _ratios(evidence, sorted(judged, key=lambda finding: finding.metric, reverse=True))
    levels = [
        metric
        for metric in dict.fromkeys(f.metric for f in evidence.findings)
        if not metric.endswith(("_ratio", "_difference"))
    ]
    yield from _side_by_side("Every rate", evidence, levels)


def _error_scan(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The segments, protected or not, in which decisions are most clearly wrong more often than elsewhere. They "
        "are the extremes of a search, and are shown and not judged."
    )
    yield from evidence.plot(
        evidence.findings, "Error rate against everyone else.", "Ratio (log scale)", lambda f: f.segment or ""
    )
    yield from table("Error rate over that of everyone else", evidence.findings)


def _ranking(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph("If a score means the same for every group, the groups' outcomes are alike at each score.")
    for attribute, findings in by_attribute([f for f in evidence.of("outcome_rate") if f.estimate is not None]):
        # The largest group has every band, or nearly, so it gives their order.
        groups = sorted(([*found] for _, found in itertools.groupby(findings, who)), key=len, reverse=True)[:12]
        bands = list(dict.fromkeys(finding.segment for found in groups for finding in found))
        panels = {
            who(found[0]): [charts.Point(bands.index(f.segment) + 1, f.estimate or 0, f.low, f.high) for f in found]
            for found in groups
        }
        caption = f"The rate of positive outcomes by band of the score and {attribute}, with 95% intervals."
        yield Chart(caption, charts.band_plots(panels, "Rate of positive outcomes"))
    yield from table("How well the score ranks each group (AUC; 0.5 is chance)", evidence.of("auc"))


def _representation(evidence: Evidence) -> Iterator[Block]:
    yield from table("Each group's share of the people", evidence.of("share"))
    yield from table("That share over its share of the stated population", evidence.of("share_over_population"))
    yield from table("How often a factor is missing", evidence.of("missing_rate"), segment="Factor")


_RATES_METHOD = (
    "Rates have Wilson's intervals, their ratios Miettinen and Nurminen's, and their differences Newcombe's. Small "
    "cells get Fisher's exact test. Weights, and several rows for one person, reduce the effective sample size."
)

declare(
    Metric("auc", "AUC"),
    Metric("selection_rate_ratio", claim=as_often("are selected")),
    Metric("adverse_impact_ratio", claim=as_often("get the favourable decision")),
    Metric(
        "conditional_selection_rate_ratio", claim=as_often("are selected", "when alike in the accountable factors, ")
    ),
    Metric("false_positive_rate_ratio", claim=as_often("are wrongly selected", "among those whose outcome is no, ")),
    Metric("false_negative_rate_ratio", claim=as_often("are missed", "among those whose outcome is yes, ")),
    Metric("true_positive_rate_ratio", claim=as_often("are selected", "among those whose outcome is yes, ")),
)
EXHIBITS = {
    "error_rates": Exhibit(
        "Do errors fall on each group alike?",
        _error_rates,
        _RATES_METHOD,
        context=_rates_behind,
        caveats=_error_caveats,
    ),
    "selection": Exhibit("Are groups selected at the same rate?", _selection, _RATES_METHOD, context=_rates_behind),
    "error_scan": Exhibit("Who gets the worst decisions?", _error_scan),
    "ranking": Exhibit("Does the score mean the same for each group?", _ranking),
    "representation": Exhibit("Who is in the data?", _representation),
}
