"""The one shape in which every analysis gives its numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

Verdict = Literal["flagged", "within_tolerance", "inconclusive", "not_assessed"]

REST = "rest"
"""The reference of a group that is compared with everyone else."""

_TEXTS = ("check", "metric", "attribute", "group", "reference", "segment")
_NUMBERS = ("estimate", "low", "high", "p_value", "p_adjusted", "exposure")
STAKES = ("at_stake", "at_stake_low", "at_stake_high")
_FIGURES = (*_NUMBERS, *STAKES)
_SUMMED = ("estimate", "exposure", "at_stake")
COLUMNS = pl.Schema(
    {
        **dict.fromkeys(_TEXTS, pl.String()),
        **dict.fromkeys(_NUMBERS, pl.Float64()),
        "verdict": pl.String(),
        "note": pl.String(),
        "scenario": pl.String(),
        "people": pl.Int64(),
        **dict.fromkeys(STAKES, pl.Float64()),
    }
)


@dataclass(frozen=True, slots=True)
class Finding:
    """One number, what it is about, and how sure it is. An undefined number is None; `note` says why.

    Attributes:
        scenario: The alternative that the figure is for, such as a correction. None for the book as it is.
        people: The number of people behind the figure; for a comparison, on its smaller side.
        at_stake: What the group pays above its due, in the unit of the price. Negative if it pays less.
        mirrored: The attribute has two groups, so this row and the other group's are one test.
        unlisted: Tests that the same search made and did not list. They count towards multiplicity.
        repeats: The gap is that of the whole book seen again, and not a cause of its own.
        of_decisions: It is about who is selected, and not about prices or scores.
        blind_spot: Why a gap could lie where this figure cannot see it. The finding may be flagged, but not pass.
    """

    check: str
    metric: str
    attribute: str | None = None
    group: str | None = None
    reference: str | None = None
    segment: str | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    exposure: float | None = None
    verdict: Verdict | None = None
    note: str | None = None
    scenario: str | None = None
    people: int | None = None
    at_stake: float | None = None
    at_stake_low: float | None = None
    at_stake_high: float | None = None
    mirrored: bool = False
    unlisted: int = 0
    repeats: bool = False
    of_decisions: bool = False
    blind_spot: str | None = None

    def __post_init__(self) -> None:
        estimate = self.estimate
        for name in _FIGURES:
            if (value := getattr(self, name)) is not None:
                # NaN compares false with everything, so it must never reach a verdict. Later digits depend on the
                # order in which the engine happened to add, and root finding makes more of that.
                is_exact = name in _SUMMED or (estimate is not None and math.isclose(value, estimate, rel_tol=1e-7))
                rounded = float(format(value, ".12g" if is_exact else ".8g"))
                object.__setattr__(self, name, rounded if math.isfinite(value) else None)

    def noting(self, note: str) -> "Finding":
        """The same finding with a sentence added to its note."""
        return replace(self, note=" ".join(filter(None, (self.note, note))) or None)

    def row(self) -> dict[str, Any]:
        """The finding as a row of the table and of the JSON."""
        return {name: getattr(self, name) for name in COLUMNS}


def to_table(findings: Iterable[Finding]) -> pl.DataFrame:
    """Findings as one tidy table."""
    return pl.DataFrame([finding.row() for finding in findings], schema=COLUMNS)
