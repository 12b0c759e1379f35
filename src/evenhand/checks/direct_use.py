"""Do people who are alike in every factor pay differently by group?"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from evenhand.checks.registry import register
from evenhand.checks.sides import against, nobody_to_compare, others
from evenhand.data.attributes import Attribute
from evenhand.data.portfolio import Portfolio
from evenhand.data.sample import Sample
from evenhand.findings import Finding
from evenhand.models.coding import Codes
from evenhand.models.design import Design, LeastSquares, one_blas_thread
from evenhand.models.fitting import group_shares
from evenhand.models.supplied import Outside
from evenhand.models.terms import fine_terms
from evenhand.stats.estimates import CRITICAL_Z, Estimates, Floats, divide
from evenhand.stats.means import Moments, contrast
from evenhand.wording import quoted

DETERMINED = 0.99
"""The share of the variance of log price that the factors and the attribute must explain on held-out rows."""


@register("price_ratio", needs=("price", "protected", "factors"))
@one_blas_thread()
def direct_use(book: Portfolio, *, tariff: Any = None) -> list[Finding]:
    """The price of a group over that of the rest, with every factor held fixed.

    A factor left out can make an innocent tariff look guilty, so without a `tariff` this is assessed only where the
    named factors all but determine the price.

    Args:
        tariff: The pricing model, fitted or as a function of a frame. It is priced with only the attribute changed.
    """
    sample = Sample.of(book)
    priced = sample.where((sample["price"] > 0) & (sample["exposure"] > 0))
    findings = []
    for attribute in book.attributes:
        declared = [name for name in attribute.columns if name in book.roles.factors]
        if len(attribute.labels) == 1:
            found = _not_assessed(attribute, nobody_to_compare(attribute))
        elif tariff is not None:
            found = _by_flipping(sample, attribute, tariff)
        else:
            found = _from_prices(priced, attribute, declared)
        note = f"The use of {quoted(declared)} is declared: it is named as a rating factor."
        findings += [finding.noting(note) for finding in found] if declared else found
    return findings


def _not_assessed(attribute: Attribute, reason: str) -> list[Finding]:
    return [Finding("direct_use", "price_ratio", attribute.name, verdict="not_assessed", note=reason)]


def _findings(sample: Sample, attribute: Attribute, ratios: Estimates, note: str) -> list[Finding]:
    groups, size = sample.groups(attribute), len(attribute.labels)
    exposure, people = np.bincount(groups, sample["exposure"], size), sample.people(groups, size)
    theirs = others(attribute, people[None])[0]
    undefined = "The group has no priced exposure, or the factors all but determine it."
    return [
        Finding(
            "direct_use",
            "price_ratio",
            note=note if np.isfinite(ratios.estimate[group]) else undefined,
            **against(attribute, group, exposure[group], people[group], theirs[group]),
            **ratios.at(group),
        )
        for group in attribute.compared
    ]


def _by_flipping(sample: Sample, attribute: Attribute, tariff: Any) -> list[Finding]:
    """Everyone priced as each group. Rises and falls are also given apart, since they could cancel."""
    prices, shares = Outside.of(tariff, sample, attribute).predict(sample.rows), group_shares(sample, attribute)
    theirs = divide(others(attribute, prices * shares), others(attribute, shares[None]))
    moves = np.where(np.isclose(prices, theirs, rtol=1e-9, atol=0), 0, np.sign(prices - theirs))
    mixed = np.ptp(moves, axis=0) == 2
    findings = []
    for segment, where in (
        (None, True),
        ("the attribute raises the price", moves > 0),
        ("the attribute lowers the price", moves < 0),
    ):
        ratio = divide(sample["exposure"] @ (prices * where), sample["exposure"] @ (theirs * where))
        exact = Estimates(ratio, ratio, ratio, np.where(np.abs(ratio - 1) < 1e-9, 1.0, 0.0))
        found = _findings(sample, attribute, exact, "The supplied model was priced with only the attribute changed.")
        kept = [
            finding for finding, group in zip(found, attribute.compared, strict=True) if segment is None or mixed[group]
        ]
        # A rise for one group is a fall for the other, so within a segment the two are different tests.
        findings += [replace(finding, segment=segment, mirrored=finding.mirrored and not segment) for finding in kept]
    return findings


def _from_prices(sample: Sample, attribute: Attribute, declared: list[str]) -> list[Finding]:
    if len(np.unique(sample["draw"])) < 20:
        return _not_assessed(attribute, "There are too few priced policyholders to tell what determines the price.")
    roles = sample.book.roles
    held = [name for name in dict.fromkeys([*roles.factors, *roles.protected]) if name not in attribute.columns]
    groups, logs, weight = sample.groups(attribute), np.log(sample["price"]), sample["exposure"]
    design = Design.of(fine_terms(sample, [*held, *declared]), sample.rows).plus(groups, len(attribute.labels))
    variance = np.average((logs - np.average(logs, weights=weight)) ** 2, weights=weight)

    learn = sample["draw"] < np.quantile(np.unique(sample["draw"]), 0.75)
    intercept, effects = LeastSquares(design.take(learn), weight[learn]).fit(logs[learn])
    error = np.average((logs - intercept - design.predict(effects))[~learn] ** 2, weights=weight[~learn])
    share = 1 - error / variance if variance > 1e-20 else 1.0
    if share >= DETERMINED or declared:
        ratios = _by_regression(design, len(held), attribute, logs, weight, error if share >= DETERMINED else np.nan)
        return _findings(
            sample,
            attribute,
            ratios,
            f"The factors and the attribute explain {max(share, 0):.1%} of the variance of log price.",
        )
    cells = Design(design.codes[:-1], design.sizes[:-1]).cells[1] if held else np.zeros_like(groups)
    if (matched := _by_matching(cells, groups, attribute, logs, weight, variance)) is not None:
        return _findings(sample, attribute, matched, "People alike in every factor were compared.")
    return _not_assessed(
        attribute,
        f"These factors do not determine the price: with the attribute they explain {max(share, 0):.1%} of the "
        f"variance of its log, and {DETERMINED:.0%} is needed. Name every rating factor, or supply the pricing model.",
    )


def _by_regression(
    design: Design, held: int, attribute: Attribute, logs: Floats, weight: Floats, error: float
) -> Estimates:
    """The part of the gap in log price that the blocks after the first `held` account for."""
    fit = LeastSquares(design, weight)
    effects, groups = fit.fit(logs)[1], design.codes[-1]
    totals = np.stack([design.sums(fit.weight * (groups == group)) for group in range(len(attribute.labels))])
    totals[:, : design.blocks[held].start] = 0
    share = np.bincount(groups, fit.weight, len(totals)).astype(np.float64)
    their_totals, their_share = (others(attribute, sums[None])[0] for sums in (totals, share))
    contrasts = divide(totals, share[:, None], 0.0) - divide(their_totals, their_share[:, None], 0.0)
    leverage = np.einsum("ij,ji->i", contrasts, fit.solve(contrasts.T))
    # Against the variance that the gap would have if the factors said nothing of the group.
    identified = leverage < 100 * (divide(1, share) + divide(1, their_share))
    gap = np.where(identified, contrasts @ effects, np.nan).round(9)
    spread = np.sqrt(error * (fit.weight @ fit.weight) * np.abs(leverage)) + 1e-9
    p_value = 2 * special.ndtr(-np.abs(gap) / spread)
    return Estimates(gap, gap - CRITICAL_Z * spread, gap + CRITICAL_Z * spread, p_value).map(np.exp)


def _by_matching(
    cells: Codes, groups: Codes, attribute: Attribute, logs: Floats, weight: Floats, variance: float
) -> Estimates | None:
    """For a tariff with interactions: the ratio within cells of all factors, if those cells determine the price."""
    shape = cells.max() + 1, len(attribute.labels)
    cell = cells * shape[1] + groups

    def sums(values: Floats) -> Floats:
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    has_like = sums(np.ones_like(weight)).ravel()[cell] > 1
    if weight[has_like].sum() < weight.sum() / 2:
        return None
    # Each row is held out in turn, and predicted by the others of its cell and group.
    predicted = divide(sums(weight * logs).ravel()[cell] - weight * logs, sums(weight).ravel()[cell] - weight)
    if not np.average((logs - predicted)[has_like] ** 2, weights=weight[has_like]) <= (1 - DETERMINED) * variance:
        return None
    total = weight * np.exp(logs)
    own = [sums(values) for values in (np.ones_like(weight), weight, total, weight**2, weight * total, total**2)]
    return contrast(Moments(*own), Moments(*(others(attribute, values) for values in own))).ratio
