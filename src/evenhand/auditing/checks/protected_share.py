"""Gaps where the attribute is not held, and each row has only a probability or an area's share of a group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evenhand.auditing.checks.independence import NET_OF_LOSS
from evenhand.auditing.checks.parts.experience import RELATIVE
from evenhand.auditing.checks.registry import register
from evenhand.auditing.checks.selection import LEAST_FOR_HIGHEST
from evenhand.book.portfolio import Portfolio
from evenhand.book.sample import Sample
from evenhand.documents.blocks import Block, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, table
from evenhand.documents.sentences import pays
from evenhand.results.findings import Finding, Metric, declare
from evenhand.results.membership import (
    LEAST_CLUSTERS,
    LEAST_PEOPLE,
    TOO_FEW_CLUSTERS,
    TOO_FEW_PEOPLE,
    Membership,
    estimated,
    favourable,
)
from evenhand.stats import rates
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.regression import jackknifed
from evenhand.stats.shares import means_by_share

METHODS = ("probabilistic", "linear", "within_area")
_LEAST_CLAIMS = 100
"""With fewer rows with a claim, one large claim could decide a jackknife interval."""
_UNDEFINED = "The shares do not vary, or one side comes out at zero or less."
_BRACKET = (
    "Group membership is estimated. The probabilistic and linear estimates bracket the true gap only if two links run "
    "the same way: that of membership with the result among people with equal shares, and that of the share with the "
    "result within each true group. These data cannot show that. With the shares of areas, a flag is a gap between "
    "areas, and nothing can pass."
)


def _blocks(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The probabilistic estimate weights each row by its share, and tends to understate a gap. The linear estimate "
        "follows the slope on the share out to a share of 1. Where people's own probabilities come with an area, a "
        "third takes the slope within areas alone. What is judged is the first, with an interval that spans them all. "
        f"{_BRACKET}"
    )
    alone = [f for f in evidence.findings if f.metric.startswith(METHODS)]
    yield from table("Gaps, with intervals that span every estimate", [f for f in evidence.findings if f not in alone])
    yield from table("Each estimate alone", alone)


declare(Metric("price_ratio", check="protected_share", claim=pays("on average")))
_EXHIBIT = Exhibit(
    "What are the gaps where the attribute is not held?",
    _blocks,
    "Intervals for estimated groups come from leaving out each area in turn.",
    role_caveats={"protected_share": _BRACKET},
    rank=150,
)


@register("price_ratio", needs=("protected_share",), only_if=lambda book: book.has("protected_share"), exhibit=_EXHIBIT)
def protected_share(book: Portfolio) -> list[Finding]:
    """Gaps between groups, by weighting with their shares (probabilistic) and by regression on them (linear).

    People's own probabilities with an `area` also give a regression within areas. A metric without any of these words
    has the probabilistic estimate, which is the smallest gap, and an interval that spans them all. So a flag needs
    even the smallest gap to be too wide, and a pass needs even the largest to be narrow. Areas' shares never pass.
    """
    sample = Sample.of(book)
    gaps, findings = _Gaps(sample, estimated(sample)), []
    if book.has("price"):
        findings += [finding for group in range(len(book.roles.protected_share)) for finding in _prices(gaps, group)]
    if book.has("decision"):
        findings += _decisions(gaps)
    return [replace(finding, must_be_reached=True) for finding in findings]


@dataclass(frozen=True)
class _Gaps:
    """Makes findings from figures that have a row for the book, then one without each cluster."""

    sample: Sample
    groups: Membership

    def means(self, group: int, total: Floats) -> tuple[Floats, Floats]:
        """The group's mean and the rest's, with a column for each of the `METHODS` that the shares allow."""
        clusters = self.sample.units if self.groups.areas is None else self.groups.areas
        own, rest = means_by_share(self.groups.of(group), total, self.sample["exposure"], clusters)
        return (own, rest) if self.groups.varies_in_areas else (own[:, :-1], rest[:, :-1])

    def findings(self, blank: Finding, gaps: Floats, *, is_ratio: bool = True) -> list[Finding]:
        """One for each method, after, for a ratio, the one that spans them."""
        found = jackknifed(gaps[0], gaps[1:])
        if doubt := _doubt(blank, len(gaps) - 1):
            found, blank = Estimates(gaps[0], *np.full((3, gaps.shape[1]), np.nan)), blank.noting(doubt)
        found = found.map(np.exp) if is_ratio else found
        each = [replace(blank, metric=f"{METHODS[at]}_{blank.metric}", **found.at(at)) for at in range(gaps.shape[1])]
        if is_ratio:
            each.insert(0, replace(each[0], metric=blank.metric, low=found.low.min(), high=found.high.max()))
        return [f.noting(_UNDEFINED) if f.estimate is None else f for f in each]

    def counted(self, group: int, hit: Floats) -> rates.Rates:
        """The rate in a group whose members are known."""
        weight = self.sample["exposure"] * self.groups.of(group)
        hits, misses = (np.bincount(self.sample.units, weight * each) for each in (hit, 1 - hit))
        sums = (hits.sum(), misses.sum(), hits @ hits, hits @ misses, misses @ misses)
        return rates.Rates.of(*np.array(sums)[:, None])


def _doubt(blank: Finding, clusters: int) -> str | None:
    if (blank.people or 0) < LEAST_PEOPLE:
        return TOO_FEW_PEOPLE
    return TOO_FEW_CLUSTERS if clusters < LEAST_CLUSTERS else None


def _log_ratio(own: Floats, theirs: Floats) -> Floats:
    return np.log(np.where((own > 0) & (theirs > 0), divide(own, theirs), np.nan))


def _prices(gaps: _Gaps, group: int) -> Iterator[Finding]:
    """A group against the rest."""
    sample, blank = gaps.sample, Finding("protected_share", "price_ratio", **gaps.groups.against(group, None))
    own, rest = gaps.means(group, sample["expected"])
    yield from gaps.findings(replace(blank, metric="price_difference"), own - rest, is_ratio=False)
    yield from gaps.findings(blank, _log_ratio(own, rest))
    losses = dict.fromkeys((NET_OF_LOSS, RELATIVE), sample["outcome"]) if sample.book.has("outcome") else {}
    if sample.book.has("expected_loss"):
        losses[NET_OF_LOSS] = sample["exposure"] * sample["expected_loss"]
    for metric, loss in losses.items():
        net = _log_ratio(own, rest) - _log_ratio(*gaps.means(group, loss))
        found = gaps.findings(replace(blank, metric=metric), net if metric == NET_OF_LOSS else -net)
        if np.count_nonzero(loss) < _LEAST_CLAIMS:
            thin = f"There are under {_LEAST_CLAIMS} rows with a loss."
            found = [replace(f, low=None, high=None, p_value=None).noting(thin) for f in found]
        yield from found


def _decisions(gaps: _Gaps) -> Iterator[Finding]:
    """As for a column of groups: selection against the largest, and the favourable decision against the highest.

    Against all the rest, two groups that fare badly would hide each other.
    """
    groups, weight, favoured = gaps.groups, gaps.sample["exposure"], favourable(gaps.sample)
    size = len(groups.labels)
    largest = int(np.argmax(groups.exposure.round(9))) if size > 2 else groups.reference
    yield from _rates(gaps, gaps.sample["decision"], largest, "selection_rate_difference", "selection_rate_ratio")
    is_eligible = (groups.people >= LEAST_FOR_HIGHEST) | (groups.people.max() < LEAST_FOR_HIGHEST)
    rate = divide((weight * favoured) @ groups.shares, groups.exposure, -1.0)
    highest = int(np.argmax(np.where(is_eligible, rate, -1).round(12)))
    for finding in _rates(gaps, favoured, highest, "favourable_rate_difference", "adverse_impact_ratio"):
        # The highest rate was picked by looking, so each of the comparisons with it stands for more than one pair.
        yield replace(finding, p_value=finding.p_value and min(1.0, finding.p_value * size / 2))


def _rates(gaps: _Gaps, hit: Floats, reference: int, difference: str, ratio: str) -> Iterator[Finding]:
    """Each group's rate against the reference group's, under the names of two metrics."""
    groups, total = gaps.groups, gaps.sample["exposure"] * hit
    theirs, _ = gaps.means(reference, total)
    for group in range(len(groups.labels)):
        if group == reference:
            continue
        blank = Finding("protected_share", ratio, of_decisions=True, **groups.against(group, reference))
        own, _ = gaps.means(group, total)
        yield from gaps.findings(replace(blank, metric=difference), own - theirs, is_ratio=False)
        judged, *each = gaps.findings(blank, _log_ratio(own, theirs))
        if groups.is_exact and not groups.blind_spot and groups.exposure[[group, reference]].all():
            # Unlike a jackknife, the score interval holds for a group that was all treated alike.
            sides = gaps.counted(group, hit), gaps.counted(reference, hit)
            judged = replace(blank, **rates.ratio(*sides, rates.p_value(*sides)).at(0))
            judged = judged.noting(_UNDEFINED) if judged.estimate is None else judged
        yield from (judged, *each)
