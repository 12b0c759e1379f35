"""What the section on one check is made from."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evenhand.documents import charts
from evenhand.documents.blocks import Block, Chart, Paragraph
from evenhand.documents.sentences import who
from evenhand.documents.tables import findings_grid
from evenhand.results.findings import Finding

MOST_PLOTTED = 40
MOST_ROWS = 60


@dataclass(frozen=True)
class Evidence:
    """The findings of one check, and the tolerance by which a profile judges each, if it does."""

    findings: Sequence[Finding]
    limit: Callable[[Finding], charts.Tolerance | None]

    @property
    def is_of_table(self) -> bool:
        """Whether deaths are held against a mortality table, so that there is no price to speak of."""
        return any(finding.against_table for finding in self.findings)

    def of(self, *metrics: str) -> list[Finding]:
        """The findings with these metrics, in the order of the metrics."""
        return [finding for metric in metrics for finding in self.findings if finding.metric == metric]

    def beside(self, finding: Finding, metric: str) -> list[Finding]:
        """The figures of another metric for a finding's group."""
        group = finding.attribute, finding.group
        return [f for f in self.of(metric) if (f.attribute, f.group) == group and f.estimate is not None]

    def plot(
        self, findings: Sequence[Finding], caption: str, axis: str, name: Callable[[Finding], str] = who
    ) -> Iterator[Chart]:
        """An interval plot of those findings that have a figure, if any do."""
        shown = most_telling([finding for finding in findings if finding.estimate is not None], MOST_PLOTTED)
        if shown:
            limit = self.limit(shown[0])
            caption += " Lines are 95% intervals" + (", and the shaded band is the tolerance." if limit else ".")
            yield Chart(caption, charts.interval_plot([(name(finding), finding) for finding in shown], axis, limit))


def table(caption: str, findings: Sequence[Finding], segment: str = "Segment") -> Iterator[Block]:
    if findings:
        yield findings_grid(caption, most_telling(findings, MOST_ROWS), segment)
    if len(findings) > MOST_ROWS:
        yield Paragraph(f"Shown: the {MOST_ROWS} of {len(findings):,} rows with most evidence. The JSON has all.")


def most_telling(findings: Sequence[Finding], most: int) -> list[Finding]:
    """At most so many findings, in their own order: the flagged ones first, then by p-value and size."""

    def rank(at: int) -> tuple[bool, float, float]:
        finding = findings[at]
        return (
            finding.verdict != "flagged",
            1.0 if finding.p_value is None else finding.p_value,
            -(finding.exposure or 0),
        )

    return [findings[at] for at in sorted(sorted(range(len(findings)), key=rank)[:most])]


def by_attribute(findings: Sequence[Finding]) -> Iterator[tuple[str | None, list[Finding]]]:
    for attribute in dict.fromkeys(finding.attribute for finding in findings):
        yield attribute, [finding for finding in findings if finding.attribute == attribute]


@dataclass(frozen=True)
class Exhibit:
    """All that a report says of one check.

    Attributes:
        blocks: What makes its section.
        method: Its paragraph in the section on method.
        context: What follows the summary's sentence on one of its findings, beginning with a space.
        caveats: What a reader of the summary alone must know.
        segment_noun: What a finding's segment is called, if the check searches segments for a gap.
        rank: Sections come in this order. By default a check follows those that have one.
        title_of_table: Its title where the evidence `is_of_table`.
    """

    title: str
    blocks: Callable[[Evidence], Iterable[Block]]
    method: str | None = None
    context: Callable[[Finding, Evidence], str] = lambda finding, evidence: ""
    caveats: Callable[[Evidence], Iterable[str]] = lambda evidence: ()
    segment_noun: Callable[[Finding], str] | None = None
    rank: float = math.inf
    title_of_table: str | None = None
