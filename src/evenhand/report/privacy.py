"""Keeps the figures of very small cells out of documents that circulate."""

from evenhand.findings import Finding

LEAST_PEOPLE = 10
WITHHELD = f"Figures are withheld: the cell, or the one it is compared with, has under {LEAST_PEOPLE} people."


def is_small(people: int | None) -> bool:
    return people is not None and 0 < people < LEAST_PEOPLE


def withhold(finding: Finding) -> Finding:
    """The finding itself, or, if few people are behind it, only what it is about and its verdict."""
    if not is_small(finding.people):
        return finding
    subject = (finding.check, finding.metric, finding.attribute, finding.group, finding.reference, finding.segment)
    kept = {name: getattr(finding, name) for name in ("verdict", "scenario", "mirrored", "of_decisions")}
    return Finding(*subject, note=WITHHELD, **kept)


def head_count(people: int) -> str:
    return f"under {LEAST_PEOPLE}" if is_small(people) else f"{people:,}"
