"""A group's deaths against its premium over its sums insured. Every death counts alike, so a gap shows far sooner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals as nw
import numpy as np

from evenhand.auditing.checks.parts.allowances import Allowances
from evenhand.auditing.checks.parts.experience import RELATIVE, relative_findings
from evenhand.auditing.checks.parts.known_sums import CHANCES, KnownSums, by_sum, chances_net_of_fee, size_bins
from evenhand.auditing.checks.parts.sides import WithinStrata
from evenhand.auditing.checks.parts.unblurring import Figure
from evenhand.book.columns import banded
from evenhand.book.life.columns import DEATHS
from evenhand.book.portfolio import Portfolio
from evenhand.documents.blocks import Block, Paragraph
from evenhand.documents.evidence import Evidence, table
from evenhand.documents.sentences import one_side
from evenhand.engine.histogram import Histogram
from evenhand.engine.query import Query
from evenhand.engine.totals import Dimension
from evenhand.results.findings import Clause, Finding, Level, Segment
from evenhand.stats.multiplicity import FAMILY_ERROR

BY_LIVES = f"{RELATIVE}_by_lives"
BAND = "sum insured band"
_NET_OF_FEE = f"{BY_LIVES}_net_of_fee"
_BANDS = 3
_FOR_FEE = "The interval allows for a fixed fee in each premium."
_NOTABLE = 1.02
_APART = "No death was at a size of cover that both sides have."


def size_bands(book: Portfolio) -> Dimension:
    """Bands of sum insured with equal premium, from the smallest covers. The last has few lives and much money."""
    edges = Histogram.binned(book.answer(by_sum(book)), "premium").edges(_BANDS)
    labels = [f"{band} of {len(edges) + 1}" for band in range(1, len(edges) + 2)]
    return banded(book.frame, BAND, nw.col("sum_insured"), edges, labels, missing=False)


@dataclass(frozen=True)
class ByLives:
    """For the attribute of some allowances, in the `whole` book and in each of some `bands`."""

    whole: Allowances
    bands: Dimension

    @property
    def needs(self) -> list[Query]:
        return [query for part in self._parts for query in (*part.tally, *self._known(part).needs)]

    def findings(self) -> Iterator[Finding]:
        """Each twice: for premiums as they are, and net of a fee. `allowing_for_fee` makes one of the two."""
        whole, *in_bands = self._parts
        overall = list(self._findings(whole, [None]))
        yield from overall
        shown = {f.group: f for f in overall if f.metric == BY_LIVES and (f.p_value or 0) < FAMILY_ERROR}
        segments = [Segment.of(Clause(BAND, label, at)) for at, label in enumerate(self.bands.labels, 1)]
        for finding in (each for part in in_bands for each in self._findings(part, segments)):
            usual = (shown[finding.group].estimate if finding.group in shown else None) or math.nan
            repeats = (finding.low or 0) <= usual <= (finding.high or math.inf)
            yield replace(finding, repeats=repeats).within(Level(self.bands, (finding.where[0].band or 1) - 1))

    @cached_property
    def _parts(self) -> list[Allowances]:
        # Inferred groups are too blurred for a band of a few large covers.
        is_divided = len(self.bands.labels) > 1 and not self.whole.attribute.inferred
        return [self.whole, replace(self.whole, by=[self.bands])] if is_divided else [self.whole]

    def _known(self, part: Allowances) -> KnownSums:
        assert part.known_sums
        return part.known_sums

    def _findings(self, part: Allowances, segments: Sequence[str | None]) -> Iterator[Finding]:
        cells = part.experience.cells(part.attribute.compared)
        for metric in (BY_LIVES, _NET_OF_FEE):
            ratios = self._known(part).by_lives(cells, net_of_fee=metric == _NET_OF_FEE)
            ratios = self.whole.with_shocks(ratios, (np.zeros_like(cells[1]), cells[1]))
            for finding in relative_findings("calibration", metric, part.experience, cells, ratios, segments):
                yield finding if finding.note or finding.p_value is not None else replace(finding, note=_APART)


def figures_by_lives(book: Portfolio) -> dict[str, Figure]:
    """How they are made for inferred groups."""
    bases = {BY_LIVES: CHANCES, _NET_OF_FEE: chances_net_of_fee(book)}
    strata = [size_bins(book)]
    return {name: Figure("ratio", WithinStrata(book, strata, nw.col(DEATHS), base)) for name, base in bases.items()}


def allowing_for_fee(findings: Sequence[Finding]) -> list[Finding]:
    """Any fee lies between none and the most there is room for, so a gap counts as far as it shows at both ends."""
    net = {replace(f, metric=BY_LIVES).subject: f for f in findings if f.metric == _NET_OF_FEE}
    return [_with_net(f, net[f.subject]) if f.metric == BY_LIVES else f for f in findings if f.metric != _NET_OF_FEE]


def _with_net(gross: Finding, net: Finding) -> Finding:
    if gross.p_value is None or gross.low is None:
        return gross
    if net.p_value is None or net.low is None:
        return replace(gross, low=None, high=None, p_value=1.0)
    is_below = [each.estimate is not None and each.estimate < 1 for each in (gross, net)]
    low, high = min(gross.low, net.low), max(gross.high or math.inf, net.high or math.inf)
    p_value = max(gross.p_value, net.p_value) if is_below[0] == is_below[1] else 1.0
    is_wider = low * _NOTABLE < gross.low or high > _NOTABLE * (gross.high or math.inf)
    return replace(gross, low=low, high=high, p_value=p_value).noting(_FOR_FEE if is_wider else "")


def blocks_by_lives(evidence: Evidence, axis: str) -> Iterator[Block]:
    if not (findings := evidence.of(BY_LIVES)):
        return
    yield Paragraph(
        "That is by amounts, where a few large covers decide. By lives, every death counts alike, and is compared "
        "among covers of like size. This shows a general gap far sooner, but says little of the largest covers, so "
        "a pass needs both. The bands of sum insured have equal shares of what is expected, from the smallest covers."
    )
    whole = [finding for finding in findings if finding.segment is None]
    yield from evidence.plot(whole, "Deaths over those expected, relative to the others.", axis)
    in_bands = one_side(finding for finding in findings if finding.segment)
    yield from table("Relative actual over expected, by lives", [*whole, *in_bands])
