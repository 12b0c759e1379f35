"""Gaps where the attribute is not held, and each row has only a probability or an area's share of a group."""

from dataclasses import replace

import numpy as np

from evenhand.checks.experience import RELATIVE
from evenhand.checks.independence import NET_OF_LOSS
from evenhand.checks.membership import ESTIMATED, LEAST_CLUSTERS, TOO_FEW_CLUSTERS, estimated, favourable
from evenhand.checks.registry import register
from evenhand.data.portfolio import Portfolio
from evenhand.data.sample import Sample
from evenhand.findings import REST, Finding
from evenhand.models.coding import Codes
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.regression import jackknifed, leaving_out

METHODS = ("probabilistic", "linear")
_LEAST_CLAIMS = 100
"""With fewer rows with a claim, one large claim could decide a jackknife interval."""
_UNDEFINED = "The shares do not vary, or one side comes out at zero or less."


@register("price_ratio", needs=("protected_share",), only_if=lambda book: book.has("protected_share"))
def protected_share(book: Portfolio) -> list[Finding]:
    """Each group against the rest, by weighting with its share (probabilistic) and by regression on it (linear).

    A metric without either word has the probabilistic estimate, which is the smaller gap, and an interval that spans
    both. So a flag needs even the smaller gap to be too wide, and a pass needs even the larger to be narrow.
    """
    sample = Sample.of(book)
    groups, weight = estimated(sample), sample["exposure"]
    totals = {"price": sample["expected"]} if book.has("price") else {}
    if book.has("decision"):
        totals |= {"selection_rate": weight * sample["decision"], "favourable_rate": weight * favourable(sample)}
    losses = {}
    if book.has("price") and book.has("outcome"):
        losses = {NET_OF_LOSS: sample["outcome"], RELATIVE: sample["outcome"]}
    if book.has("price") and book.has("expected_loss"):
        losses[NET_OF_LOSS] = weight * sample["expected_loss"]
    findings = []
    for group, label in enumerate(book.roles.protected_share):
        people = min(groups.people[group], sample.head_count - groups.people[group])
        blank = Finding("protected_share", "", ESTIMATED, label, REST, exposure=groups.exposure[group])
        blank, share = replace(blank, people=int(np.ceil(round(people, 6)))), groups.of(group)
        means = {name: _means(share, total, weight, groups.clusters) for name, total in totals.items()}
        for name, (own, rest) in means.items():
            subject = replace(blank, of_decisions=name != "price")
            findings += _findings(replace(subject, metric=f"{name}_difference"), own - rest, is_ratio=False)
            metric = "adverse_impact_ratio" if name == "favourable_rate" else f"{name}_ratio"
            findings += _findings(replace(subject, metric=metric), _log_ratio(own, rest))
        for metric, loss in losses.items():
            net = _log_ratio(*means["price"]) - _log_ratio(*_means(share, loss, weight, groups.clusters))
            found = _findings(replace(blank, metric=metric), net if metric == NET_OF_LOSS else -net)
            if np.count_nonzero(loss) < _LEAST_CLAIMS:
                thin = f"There are under {_LEAST_CLAIMS} rows with a loss."
                found = [replace(f, low=None, high=None, p_value=None).noting(thin) for f in found]
            findings += found
    return findings


def _means(share: Floats, total: Floats, weight: Floats, clusters: Codes) -> tuple[Floats, Floats]:
    """The group's mean and the rest's. Rows: the whole book, then without each cluster. Columns: `METHODS`."""
    parts = np.column_stack(
        [np.bincount(clusters, part) for part in (weight, weight * share, weight * share**2, total, total * share)]
    )
    w, wb, wbb, y, yb = leaving_out(parts.astype(np.float64)).T
    spread = wbb - divide(wb**2, w)
    slope = divide(yb - divide(y * wb, w), np.where(spread > 1e-12 * w, spread, 0))
    rest = divide(y - slope * wb, w)
    # One share for everyone would give a probabilistic gap of exactly zero, whatever the truth.
    own = np.column_stack([divide(yb, wb) + 0 * slope, rest + slope])
    return own, np.column_stack([divide(y - yb, w - wb), rest])


def _log_ratio(own: Floats, rest: Floats) -> Floats:
    return np.log(np.where((own > 0) & (rest > 0), divide(own, rest), np.nan))


def _findings(blank: Finding, gaps: Floats, *, is_ratio: bool = True) -> list[Finding]:
    found = jackknifed(gaps[0], gaps[1:])
    if len(gaps) - 1 < LEAST_CLUSTERS:
        found, blank = Estimates(gaps[0], *np.full((3, 2), np.nan)), blank.noting(TOO_FEW_CLUSTERS)
    found = found.map(np.exp) if is_ratio else found
    each = [replace(blank, metric=f"{method}_{blank.metric}", **found.at(at)) for at, method in enumerate(METHODS)]
    spanning = replace(each[0], metric=blank.metric, low=found.low.min(), high=found.high.max())
    return [f.noting(_UNDEFINED) if f.estimate is None else f for f in (*[spanning] * is_ratio, *each)]
