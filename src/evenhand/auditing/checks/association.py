"""How closely is each rating factor bound up with a protected attribute?"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from evenhand.auditing.checks.registry import register
from evenhand.book.portfolio import Portfolio
from evenhand.book.sample import Sample
from evenhand.documents.blocks import Block, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, table
from evenhand.results.findings import Finding
from evenhand.results.membership import Membership, memberships
from evenhand.stats.estimates import divide


def _blocks(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "Cramér's V runs from 0, for no association, to 1. It is shown and not judged: a factor that goes with an "
        "attribute stands in for it only if the attribute itself affects the outcome."
    )
    yield from table("Association", sorted(evidence.findings, key=lambda f: -(f.estimate or 0)), "Factor")


_EXHIBIT = Exhibit("How closely does each factor go with the attribute?", _blocks, rank=180)


@register(
    "association",
    needs=("factors", "protected"),
    infers=True,
    only_if=lambda book: book.has("external"),
    exhibit=_EXHIBIT,
)
def association(book: Portfolio) -> list[Finding]:
    """Cramér's V of each factor with each attribute, from 0 to 1. Association alone is no proxy discrimination."""
    sample = Sample.of(book)
    return [
        Finding(
            "association",
            "association",
            groups.name,
            segment=name,
            estimate=cramers_v(sample, name, groups),
            note="External data." if name in book.roles.external else None,
        )
        for groups in memberships(sample)
        for name in book.roles.factors
        if name not in groups.columns
    ]


def cramers_v(sample: Sample, factor: str, groups: Membership) -> float:
    """On up to 15 levels, less what chance alone would give."""
    levels = sample.groups(sample.book.column(factor).levels(15))
    table = (sparse.csr_array((sample["exposure"], (levels, np.arange(len(levels))))) @ groups.shares).toarray()
    shares = table / table.sum()
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    rows, columns = (np.count_nonzero(shares.sum(axis=axis)) - 1 for axis in (1, 0))
    excess = divide((shares - independent) ** 2, independent, 0.0).sum() - rows * columns / sample.head_count
    return float(np.sqrt(divide(max(excess, 0), min(rows, columns), 0.0)))
