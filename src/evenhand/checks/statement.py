"""Do the factors that the responsibility statement charges for bear scrutiny?"""

import numpy as np

from evenhand.checks.registry import register
from evenhand.data.portfolio import Portfolio
from evenhand.findings import Finding
from evenhand.stats.estimates import Floats, divide

BOUND_UP = 0.2
"""The association with a protected attribute beyond which a charged factor gets a warning."""


@register("association", needs=("responsibility",), only_if=lambda book: book.has("responsibility"))
def statement(book: Portfolio) -> list[Finding]:
    """Each charged factor's association with each protected attribute (Cramér's V), with any warning in its note."""
    findings = []
    for name in book.roles.stated("charged"):
        entry, levels = book.roles.responsibility[name], book.column(name).levels(15)
        if entry.get("causal") is False:
            warning = (
                f'Warning: "{name}" is charged, but is stated not to cause losses, so changing it prevents nothing.'
            )
            findings.append(Finding("statement", "association", segment=name, note=warning))
        for attribute in book.attributes:
            sums = book.totals([levels, attribute])
            strength = _cramers_v(sums.array("exposure"), sums.array("rows").sum())
            note = (
                f'Warning: "{name}" is charged, and is bound up with {attribute.name}.' if strength > BOUND_UP else None
            )
            findings.append(
                Finding("statement", "association", attribute.name, segment=name, estimate=strength, note=note)
            )
    return findings


def _cramers_v(table: Floats, people: float) -> float:
    """Less what chance alone would give."""
    shares = table / table.sum()
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    rows, columns = (np.count_nonzero(shares.sum(axis=axis)) - 1 for axis in (1, 0))
    excess = divide((shares - independent) ** 2, independent, 0.0).sum() - rows * columns / people
    return float(np.sqrt(divide(max(excess, 0), min(rows, columns), 0.0)))
