"""The words, charts and tables for proxies and direct use."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.checks.carriers import AT_LABEL, MAIN_SHARE, SHARES
from evenhand.checks.direct_use import UNNAMED_EFFECT, UNNAMED_SHARE, unnamed_factor
from evenhand.checks.proxy import PROXY, UNSUPPORTED
from evenhand.documents.blocks import Block, Grid, Paragraph
from evenhand.documents.evidence import MOST_ROWS, Evidence, Exhibit, table
from evenhand.documents.numbers import share, whole
from evenhand.documents.sentences import one_side, pays, roughly, who
from evenhand.findings import Finding, Metric, declare
from evenhand.models.like_for_like import VISIBLE
from evenhand.wording import listing, percent


def _carried_by(finding: Finding, evidence: Evidence) -> str:
    """For a flagged proxy or loading, the main factors that carry it, and their labels that carry most."""
    if finding.metric not in SHARES or finding.verdict != "flagged":
        return ""
    shares, labels = (_beside(finding, metrics[finding.metric], evidence) for metrics in (SHARES, AT_LABEL))
    main = [f for f in shares if (f.estimate or 0) >= MAIN_SHARE] or shares[:1]
    factors = listing(f"{f.segment} ({percent(f.estimate or 0)}, or {roughly(abs(f.at_stake or 0))})" for f in main)
    top = sorted(labels, key=lambda f: -abs(f.at_stake or 0))[:3]
    places = listing(f"{f.segment} ({roughly(abs(f.at_stake or 0))})" for f in top)
    return (f" It is carried by {factors}" + (f", most of all where {places}." if top else ".")) if main else ""


def _faked_by(finding: Finding, evidence: Evidence) -> str:
    """For a like-for-like gap, how strong an unnamed factor would have to be to fake it."""
    if finding.verdict == "within_tolerance" or not is_gap(finding):
        return ""
    sizes = [
        f.estimate or 0
        for metric in (UNNAMED_SHARE, UNNAMED_EFFECT)
        for f in _beside(finding, metric, evidence)
        if f.segment == finding.segment
    ]
    return f" {unnamed_factor(*sizes)}" if sizes else ""


def is_gap(ratio: Finding) -> bool:
    return (ratio.low or 0) > 1 + VISIBLE or (ratio.high or 1) < 1 - VISIBLE


def _beside(finding: Finding, metric: str, evidence: Evidence) -> list[Finding]:
    subject = (metric, finding.attribute, finding.group)
    return [f for f in evidence.findings if (f.metric, f.attribute, f.group) == subject and f.estimate is not None]


def _proxy(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A tariff that never reads an attribute can still charge for it, through factors that reveal it. The proxy "
        "ratio is how much more a group pays on that account. It is 1 where the attribute does not affect claims, "
        "however well the factors predict it, and 1 where this price does not carry the effect."
    )
    ratios = evidence.of(PROXY)
    yield from evidence.plot(ratios, "What a group pays through proxies.", "Proxy ratio (log scale)")
    yield from table("Proxy ratio", ratios)
    told = {(finding.attribute, finding.group) for finding in one_side(ratios)}
    money = evidence.of("proxy_effect", "proxy_effect_per_policy")
    yield from table("The proxy effect in money", [f for f in money if (f.attribute, f.group) in told])
    yield from _carriers(evidence, PROXY, "proxy effect")
    if loadings := evidence.of(UNSUPPORTED):
        yield Paragraph(
            "The unsupported loading is how much more a group pays because factors that reveal it, such as postcodes, "
            "are priced above their cost. It is 1 for a price that follows the cost, with or without a proxy effect."
        )
        yield from evidence.plot(loadings, "What a group pays beyond cost.", "Unsupported loading (log scale)")
        yield from table("Unsupported loading", loadings)
        yield from _carriers(evidence, UNSUPPORTED, "loading")
    caption = "How well the factors predict the group on held-out rows (AUC; 0.5 is chance), shown and not judged"
    areas = [replace(f, segment=f.segment or "All together") for f in one_side(evidence.of("predictability"))]
    yield from table(caption, sorted(areas, key=lambda f: -(f.estimate or 0)), segment="Factor")
    measures = evidence.of("proxy_discrimination", "demographic_unfairness", "extrapolated_share")
    yield from table("Other measures, from 0 to 1, shown and not judged", measures)


def _carriers(evidence: Evidence, metric: str, name: str) -> Iterator[Block]:
    """In money, for each flagged gap."""
    flagged = [finding for finding in one_side(evidence.of(metric)) if finding.verdict == "flagged"]
    for metrics, caption, header in (
        (SHARES, f"The factors that carry a flagged {name}", ("Factor", "Overpaid", "Share of the whole")),
        (AT_LABEL, "The labels that carry most of it", ("Label", "Overpaid", "Share of the group's premium there")),
    ):
        found = [each for gap in flagged for each in _beside(gap, metrics[metric], evidence)][:MOST_ROWS]
        rows = [(who(f), f.segment or "", whole(round(f.at_stake or 0)), share(f.estimate)) for f in found]
        if rows:
            yield Grid(caption, ("Group", *header), rows)


def _direct_use(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The price of each group against that of the others, with every named factor held fixed: across the book, "
        "and in the segment where it is worst. A factor that is not named could fake a gap, so one is flagged only if "
        "that factor would have to be held by over 85% of one side and under 15% of the other."
    )
    ratios = one_side(evidence.of("price_ratio"))
    yield from evidence.plot(
        ratios,
        "The price of people who are alike, relative to the others.",
        "Price ratio (log scale)",
        lambda f: "\n".join(filter(None, (who(f), f.segment))),
    )
    yield from table("Price ratio", ratios)


_PROXY_METHOD = (
    "The proxy ratio rests on a model of the losses given the factors and the attribute, and one of the attribute "
    "given the factors. Groups are compared within postcodes and other labels, and nobody's own row counts towards "
    "what their label reveals. The intervals allow for large claims and for shared shocks. A risk that is neither "
    "named nor priced, and that differs between groups, is taken for an effect of the attribute."
)
_DIRECT_USE_METHOD = (
    "Like-for-like gaps come from a regression of log price on every level of every factor. A worst segment is "
    "chosen on half of the policyholders, and measured on the other half."
)

declare(
    Metric(PROXY, claim=pays("through factors that stand in for the attribute"), shows_effect=True),
    Metric(UNSUPPORTED, claim=pays("through factors that reveal the attribute, beyond what those cost")),
    Metric("proxy_discrimination", "Proxy discrimination (PD)"),
    Metric("demographic_unfairness", "Demographic unfairness (UF)"),
    Metric("proxy_effect_per_policy", "Proxy effect per unit of exposure"),
    Metric("extrapolated_share", "Share of exposure where a group hardly occurs"),
    Metric("price_ratio", check="direct_use", claim=pays("when alike in every factor")),
)
EXHIBITS = {
    "proxy": Exhibit("Do the rating factors stand in for the attribute?", _proxy, _PROXY_METHOD, context=_carried_by),
    "direct_use": Exhibit(
        "Does the attribute itself move the price?", _direct_use, _DIRECT_USE_METHOD, context=_faked_by
    ),
}
