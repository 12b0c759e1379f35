"""The charts and tables for each check of prices."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from evenhand.checks.experience import ABSOLUTE, RELATIVE
from evenhand.checks.origins import MIX, SPREAD, WITHIN
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Chart, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, by_attribute, table
from evenhand.documents.sentences import gap, gap_range, one_side, pays, people, versus, who
from evenhand.findings import Finding, Metric, declare
from evenhand.report.exhibits.origins import origin
from evenhand.wording import amount

MOST_PANELS = 12


def _calibration(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "Each group's claims per unit of premium, divided by those of the others. Below 1 the group pays more than "
        "they do for the same losses, and above 1 it pays less. Loadings that both share cancel. The amount at "
        "stake is what the group pays above the share of the premium that its claims would justify."
    )
    relative = evidence.of(RELATIVE)
    yield from evidence.plot(relative, "Claims per unit of premium, relative to the others.", _AXIS)
    yield from table("Relative actual over expected", relative)
    views = evidence.of(ABSOLUTE, "relative_frequency", "relative_severity", f"capped_{RELATIVE}")
    yield from table("Other views, shown and not judged", views)
    told = {(finding.attribute, finding.group) for finding in one_side(relative)}
    if origins := [
        f for f in evidence.findings if f.metric in (WITHIN, MIX, SPREAD) and (f.attribute, f.group) in told
    ]:
        yield Paragraph(
            "The relative figure is the product of two parts: the same comparison within the levels of a factor, "
            "and what comes from the groups' different mix of those levels. A gap from the mix is still paid. "
            "Shock spread is how far the levels' loss ratios differ beyond chance, as a share of their mean."
        )
        yield from table("Where the gap comes from, shown and not judged", origins, "Levels of")


def _multicalibration(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The same comparison among people who pay about the same. A gap that runs one way among cheap policies "
        "and the other way among dear ones would not show across the whole book."
    )
    for attribute, findings in by_attribute(evidence.of(ABSOLUTE)):
        known = [f for f in findings if f.estimate is not None and _band(f)]
        groups = [(name, list(found)) for name, found in itertools.groupby(known, who)]
        groups = sorted(groups, key=lambda group: -sum(f.exposure or 0 for f in group[1]))[:MOST_PANELS]
        panels = {
            name: [charts.Point(_band(f), f.estimate or 0, f.low, f.high) for f in found]
            for name, found in sorted(groups, key=lambda group: group[0])
        }
        if any(f.estimate and f.estimate > 0 for f in known):
            caption = f"Actual over expected by price band and {attribute}, with 95% intervals."
            yield Chart(caption, charts.band_plots(panels, "Actual over expected"))
    for attribute, findings in by_attribute(evidence.of(RELATIVE)):
        first = [f for f in findings if not f.mirrored or f.group == findings[0].group]
        yield from table(f"Relative actual over expected by price band: {attribute}", first)


def _band(finding: Finding) -> int:
    """The number of a finding's price band, and 0 for the rows that have no price."""
    number = (finding.segment or "").split()[3]
    return int(number) if number.isdigit() else 0


def _band_noun(finding: Finding) -> str:
    return (finding.segment or "").partition(" = ")[0]


def _scan(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The segments of one or two rating factors with the strongest evidence of a gap, by the money at stake. "
        "They are the extremes of a search, so their figures overstate, and an interval that excludes 1 proves "
        "little. The adjusted p-value allows for every segment that was tried."
    )
    segments = one_side(evidence.findings)
    yield from evidence.plot(segments, "The segments that stand out most.", _AXIS, lambda f: f"{who(f)}\n{f.segment}")
    yield from table("Relative actual over expected by segment", segments)


def _balance(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "Claims against price for everyone, in bands of equal exposure. This is shown and not judged, since a "
        "premium that is loaded for expenses lies above its claims throughout."
    )
    prices = {finding.segment: finding for finding in evidence.of("mean_price")}
    overall, *bands = evidence.of(ABSOLUTE)
    points = [
        charts.Point(price, f.estimate * price, f.low and f.low * price, f.high and f.high * price)
        for f in bands
        if f.estimate is not None and f.segment in prices and (price := prices[f.segment].estimate)
    ]
    if points and overall.estimate:
        caption = (
            "Outcome against price in each band, with 95% intervals. On the dashed line a band has the loss "
            "ratio of the whole book."
        )
        axes = "Mean price", "Outcome per unit of exposure"
        yield Chart(caption, charts.calibration_plot(points, *axes, slope=overall.estimate))
    ranges = {segment: f" ({f.note})" for segment, f in prices.items() if f.exposure and f.note}
    spans = [replace(f, segment=f"{f.segment}{ranges.get(f.segment, '')}") for f in bands]
    yield from table("Actual over expected by price band", [overall, *spans])
    yield from table("Accuracy of the price", evidence.of("deviance", "gini"))


def _price_gaps(introduction: str) -> Callable[[Evidence], Iterator[Block]]:
    def layout(evidence: Evidence) -> Iterator[Block]:
        yield Paragraph(introduction)
        ratios = evidence.of("price_ratio")
        yield from evidence.plot(ratios, "Mean price, relative to the others.", "Price ratio (log scale)")
        yield from table("Price ratio", ratios)
        others = [metric for metric in dict.fromkeys(f.metric for f in evidence.findings) if metric != "price_ratio"]
        first = {(finding.attribute, finding.group) for finding in one_side(ratios)}
        once = [f for f in evidence.of(*others) if not f.mirrored or (f.attribute, f.group) in first]
        yield from table("Other measures of the gap", once)

    return layout


def _for_the_same_losses(finding: Finding, money: bool) -> str:
    if not finding.estimate:
        bound = f" (its loss ratio may be up to {amount(finding.high)} times theirs)" if finding.high else ""
        return f"people with {who(finding)} had no claims, unlike {versus(finding)}{bound}"
    low, high = (1 / end if end else None for end in (finding.high, finding.low))
    if money:
        claim = f"pay {gap(1 / finding.estimate)} than {versus(finding)} for the same losses{gap_range(low, high)}"
    else:
        words = "higher", "lower"
        claim = (
            f"are rated {gap(1 / finding.estimate, *words)} than {versus(finding)} for the same outcomes"
            f"{gap_range(low, high, *words)}"
        )
    return f"{people(finding)} {claim}"


_AXIS = "← pays more for the same losses · pays less →"
_CLAIMS_METHOD = (
    "Intervals for claims come from a saddlepoint approximation that is conditional on the sizes of the claims "
    "seen, so they hold when a few claims are huge. They are widened for large covers that happened not to claim, and "
    "for shocks, such as storms, that the levels of a named factor or area are seen to share. A gap that also shows "
    "where those cannot reach it is flagged even if the widened interval includes 1. Claims are taken as they stand, "
    "with no allowance for those still to be reported."
)

declare(
    Metric(ABSOLUTE, "Actual over expected"),
    Metric(RELATIVE, "Relative actual over expected", claim=_for_the_same_losses, lower_is_worse=True),
    Metric(f"capped_{RELATIVE}", "Relative, with large losses capped"),
    Metric("gini", "Gini index"),
    Metric("kolmogorov_smirnov_distance", "Kolmogorov–Smirnov distance"),
    Metric("price_ratio_net_of_loss", claim=pays("per unit of loss")),
    Metric("price_ratio", check="independence", claim=pays("on average")),
    Metric("price_ratio", check="conditional_independence", claim=pays("when alike in the accountable factors")),
)
EXHIBITS = {
    "calibration": Exhibit("Does each group pay for its own losses?", _calibration, _CLAIMS_METHOD, context=origin),
    "multicalibration": Exhibit(
        "Does that hold at every price level?", _multicalibration, _CLAIMS_METHOD, segment_noun=_band_noun
    ),
    "scan": Exhibit("Where are the gaps largest?", _scan, _CLAIMS_METHOD, segment_noun=lambda finding: "segment"),
    "independence": Exhibit(
        "Do groups pay the same?",
        _price_gaps(
            "Each group's mean price against that of the others, whatever their risk. The ratio net of loss "
            "compares prices per unit of loss: it is 1 where losses explain the whole gap."
        ),
        "Intervals for mean prices come from the delta method, weighted by exposure.",
    ),
    "conditional_independence": Exhibit(
        "Do people pay the same when alike in what they answer for?",
        _price_gaps("The same comparison, with both sides given the same mix of the accountable factors."),
    ),
    "statement": Exhibit(
        "Do the charged factors bear scrutiny?",
        lambda found: table(
            "How closely each is bound up with an attribute (Cramér's V, 0 to 1)", found.findings, "Factor"
        ),
        caveats=lambda found: (f.note for f in found.findings if f.note and f.segment),
    ),
    "balance": Exhibit("Does the price follow the claims?", _balance),
}
