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
from evenhand.wording import percent, quoted

DETERMINED = 0.99
"""The share of the variance of log price that the factors and the attribute must explain on held-out rows."""
_MARGIN = 2.0
"""An unnamed factor held by 85% of one group and 15% of the rest fakes a gap of twice the deviation it leaves."""
_LEAST_ALIKE = 5
"""The rows of each group that a level needs, for the groups to be compared within it."""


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


def _findings(sample: Sample, attribute: Attribute, ratios: Estimates, note: str, among: Any = None) -> list[Finding]:
    """`among` has a column for each group, which marks the rows of the segment in which that group is compared."""
    groups, size = sample.groups(attribute), len(attribute.labels)
    undefined = "The group has no priced exposure, or the factors all but determine it."
    findings = []
    for group in attribute.compared:
        inside = groups if among is None else np.where(among[:, group], groups, size)
        exposure, people = np.bincount(inside, sample["exposure"], size), sample.people(inside, size + 1)[:size]
        sides = against(attribute, group, exposure[group], people[group], others(attribute, people[None])[0, group])
        said = note if np.isfinite(ratios.estimate[group]) else undefined
        findings.append(Finding("direct_use", "price_ratio", note=said, **sides, **ratios.at(group)))
    return findings


def _by_flipping(sample: Sample, attribute: Attribute, tariff: Any) -> list[Finding]:
    """Everyone priced as each group."""
    prices = Outside.of(tariff, sample, attribute).predict(sample.rows)
    note = "The supplied model was priced with only the attribute changed."
    theirs, weight = _as_others(sample, attribute, prices), sample["exposure"]
    whole = _findings(sample, attribute, _within(divide(weight @ prices, weight @ theirs), 0.0), note)
    return whole + _where_it_moves(sample, attribute, prices, 0.0, note)


def _as_others(sample: Sample, attribute: Attribute, prices: Floats) -> Floats:
    shares = group_shares(sample, attribute)
    return divide(others(attribute, prices * shares), others(attribute, shares[None]))


def _within(ratio: Floats, deviation: float) -> Estimates:
    """Ratios read from a tariff that is known up to a `deviation` in log price."""
    with np.errstate(divide="ignore"):
        z = np.abs(np.log(ratio)).round(9) / max(deviation, 1e-12)
    margin = np.exp(CRITICAL_Z * deviation)
    return Estimates(ratio, ratio / margin, ratio * margin, 2 * special.ndtr(-z))


def _where_it_moves(sample: Sample, attribute: Attribute, prices: Floats, deviation: float, note: str) -> list[Finding]:
    """Rises and falls apart, since across the book they cancel, or are diluted by those whom they do not touch."""
    theirs, weight = _as_others(sample, attribute, prices), sample["exposure"]
    is_level = np.isclose(prices, theirs, rtol=_MARGIN * deviation + 1e-9, atol=0)
    moves = np.where(is_level, 0, np.sign(prices - theirs))
    findings = []
    for segment, where in (
        ("the attribute raises the price", moves > 0),
        ("the attribute lowers the price", moves < 0),
    ):
        ratios = _within(divide(weight @ (prices * where), weight @ (theirs * where)), deviation)
        found = zip(_findings(sample, attribute, ratios, note, where), attribute.compared, strict=True)
        # A rise for one group is a fall for the other, so within a segment the two are different tests.
        findings += [
            replace(f, segment=segment, mirrored=False) for f, group in found if 0 < where[:, group].mean() < 1
        ]
    return findings


class _Tariff:
    """Log price as a sum of effects, with the mean square error of that on the quarter of rows held out."""

    def __init__(self, sample: Sample, design: Design) -> None:
        logs, weight = np.log(sample["price"]), sample["exposure"]
        learn = sample["draw"] < np.quantile(np.unique(sample["draw"]), 0.75)
        intercept, self.effects = LeastSquares(design.take(learn), weight[learn]).fit(logs[learn])
        self.residuals = logs - intercept - design.predict(self.effects)
        self.error = float(np.average(self.residuals[~learn] ** 2, weights=weight[~learn]))


def _from_prices(sample: Sample, attribute: Attribute, declared: list[str]) -> list[Finding]:
    if len(np.unique(sample["draw"])) < 20:
        return _not_assessed(attribute, "There are too few priced policyholders to tell what determines the price.")
    roles = sample.book.roles
    held = [name for name in dict.fromkeys([*roles.factors, *roles.protected]) if name not in attribute.columns]
    groups, logs, weight = sample.groups(attribute), np.log(sample["price"]), sample["exposure"]
    design = Design.of(fine_terms(sample, [*held, *declared]), sample.rows).plus(groups, len(attribute.labels))
    variance = np.average((logs - np.average(logs, weights=weight)) ** 2, weights=weight)

    additive = _Tariff(sample, design)
    share = 1 - additive.error / variance if variance > 1e-20 else 1.0
    segments, error = _by_level(sample, attribute, design, held, additive, variance)
    if share >= DETERMINED or declared or segments:
        ratios = _by_regression(design, len(held), attribute, logs, weight, additive.error)
        note = f"The factors and the attribute explain {max(share, 0):.1%} of the variance of log price."
        whole = _findings(sample, attribute, ratios, note)
        return [_allowing_for(error, f, is_determined=share >= DETERMINED or bool(segments)) for f in whole] + segments
    cells = Design(design.codes[:-1], design.sizes[:-1]).cells[1] if held else np.zeros_like(groups)
    if matched := _by_matching(cells, groups, attribute, logs, weight, variance):
        whole = _findings(sample, attribute, matched[0], "People alike in every factor were compared.")
        return [_allowing_for(matched[1], finding, is_determined=True) for finding in whole]
    return _not_assessed(
        attribute,
        f"These factors do not determine the price: with the attribute they explain {max(share, 0):.1%} of the "
        f"variance of its log, and {DETERMINED:.0%} is needed. Name every rating factor, or supply the pricing model.",
    )


def _allowing_for(error: float, finding: Finding, *, is_determined: bool) -> Finding:
    """A gap no larger than an unnamed factor could fake is not tested, however many rows show it."""
    deviation = np.sqrt(error)
    if finding.estimate is None or deviation < 1e-6 or abs(np.log(finding.estimate)) > _MARGIN * deviation:
        return finding
    untested = replace(finding, p_value=None) if is_determined else replace(finding, p_value=None, low=None, high=None)
    if abs(finding.estimate - 1) < 0.005:
        return untested
    return untested.noting(
        f"They leave prices off by {percent(deviation)}, so a factor that is not named could account for this gap."
    )


def _by_level(
    sample: Sample, attribute: Attribute, design: Design, held: list[str], additive: _Tariff, variance: float
) -> tuple[list[Finding], float]:
    """The segments of a tariff that reads the attribute with one factor, as for young men, and the error then left."""
    groups, size, weight = design.codes[-1], design.sizes[-1], sample["exposure"]
    crossed = [codes.astype(np.int64) * size + groups for codes in design.codes[: len(held)]]
    misfit = weight * additive.residuals
    gains = [divide(np.bincount(cell, misfit) ** 2, np.bincount(cell, weight), 0.0).sum() for cell in crossed]
    if additive.error < 1e-8 or max(gains, default=0) < misfit @ additive.residuals / 2:
        return [], additive.error
    best = int(np.argmax(gains))
    levels = design.sizes[best]
    richer = design.plus(crossed[best], levels * size)
    fitted = _Tariff(sample, richer)
    if fitted.error > min(additive.error / 5, (1 - DETERMINED) * variance):
        return [], additive.error
    effects = fitted.effects[richer.blocks[-1]].reshape(levels, size) + fitted.effects[richer.blocks[-2]]
    learnt = np.bincount(crossed[best], minlength=levels * size).reshape(levels, size) >= _LEAST_ALIKE
    typical = divide((effects * learnt).sum(axis=1), learnt.sum(axis=1), 0.0)
    effects = np.where(learnt, effects, typical[:, None])[design.codes[best]]
    prices = sample["price"][:, None] * np.exp(effects - effects[np.arange(len(groups)), groups][:, None])
    note = f'The effect of the attribute on the price depends on "{held[best]}".'
    return _where_it_moves(sample, attribute, prices, max(np.sqrt(fitted.error), 1e-4), note), fitted.error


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
) -> tuple[Estimates, float] | None:
    """For a tariff with interactions: the ratio within cells of all factors, and the error, if they determine it."""
    shape = cells.max() + 1, len(attribute.labels)
    cell = cells * shape[1] + groups

    def sums(values: Floats) -> Floats:
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    has_like = sums(np.ones_like(weight)).ravel()[cell] > 1
    if weight[has_like].sum() < weight.sum() / 2:
        return None
    # Each row is held out in turn, and predicted by the others of its cell and group.
    predicted = divide(sums(weight * logs).ravel()[cell] - weight * logs, sums(weight).ravel()[cell] - weight)
    error = float(np.average((logs - predicted)[has_like] ** 2, weights=weight[has_like]))
    if not error <= (1 - DETERMINED) * variance:
        return None
    total = weight * np.exp(logs)
    own = [sums(values) for values in (np.ones_like(weight), weight, total, weight**2, weight * total, total**2)]
    return contrast(Moments(*own), Moments(*(others(attribute, values) for values in own))).ratio, error
