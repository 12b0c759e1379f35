"""The charts and tables for proxies and direct use."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.report.document import Block, Paragraph
from evenhand.report.evidence import Evidence, Layout, table
from evenhand.report.price_evidence import price_gaps
from evenhand.report.sentences import one_side


def _proxy(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A tariff that never reads an attribute can still charge for it, through factors that reveal it. The proxy "
        "ratio is how much more a group pays on that account. It is 1 where the attribute does not affect claims, "
        "however well the factors predict it, and 1 where this price does not carry the effect."
    )
    ratios = evidence.of("proxy_ratio")
    yield from evidence.plot(ratios, "What a group pays through proxies.", "Proxy ratio (log scale)")
    yield from table("Proxy ratio", ratios)
    told = {(finding.attribute, finding.group) for finding in one_side(ratios)}
    flagged = {(f.attribute, f.group) for f in one_side(ratios) if f.verdict == "flagged"}
    money = evidence.of("proxy_effect", "proxy_effect_per_policy")
    yield from table("The proxy effect in money", [f for f in money if (f.attribute, f.group) in told])
    shares = [f for f in evidence.of("proxy_share") if (f.attribute, f.group) in flagged]
    yield from table("Each factor's share of a flagged effect", shares, segment="Factor")
    caption = "How well the factors predict the group on held-out rows (AUC; 0.5 is chance), shown and not judged"
    areas = [replace(f, segment=f.segment or "All together") for f in one_side(evidence.of("predictability"))]
    yield from table(caption, sorted(areas, key=lambda f: -(f.estimate or 0)), segment="Factor")
    measures = evidence.of("proxy_discrimination", "demographic_unfairness", "extrapolated_share")
    yield from table("Other measures, from 0 to 1, shown and not judged", measures)


PROXY_LAYOUTS: dict[str, Layout] = {
    "proxy": ("Do the rating factors stand in for the attribute?", _proxy),
    "direct_use": (
        "Does the attribute itself move the price?",
        price_gaps("The price of each group against that of the others, with every rating factor held fixed."),
    ),
}
