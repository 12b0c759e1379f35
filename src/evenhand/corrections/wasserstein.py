"""Gives every group the same distribution of prices, moving each price as little as that allows."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evenhand.corrections.models import best_estimate
from evenhand.corrections.prices import PriceCorrection, Rule
from evenhand.data.rows import Rows
from evenhand.data.sample import Sample
from evenhand.engine.histogram import Histogram
from evenhand.models import fitting
from evenhand.models.coding import Codes, Groups, inputs_of
from evenhand.models.fitted import BestEstimate, Propensity
from evenhand.models.stored import Stored, expect
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.transport import barycentre_maps

MOST_KNOTS = 4096


class Curve(Stored, tag="curve"):
    """Straight lines between knots, level beyond the first and the last."""

    scores: tuple[float, ...]
    prices: tuple[float, ...]

    def __post_init__(self) -> None:
        expect(len(self.scores) == len(self.prices) > 0, "a curve's knots do not pair up")

    def __call__(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.prices)


class Transported(Rule, tag="transported"):
    """Each group's curve, applied to the best estimate if there is one and otherwise to the present price.

    With a propensity, the curves are averaged by the chance of each group, and the attribute is not read.
    A group that had no exposure in the fit has no curve, and so no price of its own.
    """

    groups: Groups
    curves: tuple[Curve | None, ...]
    costs: BestEstimate | None
    propensity: Propensity | None

    @property
    def inputs(self) -> dict[str, bool]:
        own = self.propensity.inputs if self.propensity else inputs_of([self.groups.term])
        return own | (self.costs.inputs if self.costs else {})

    @property
    def needs_price(self) -> bool:
        return self.costs is None

    def price(self, rows: Rows) -> Floats:
        scores = self.costs.predict(rows) if self.costs else np.repeat(rows.present[:, None], len(self.curves), axis=1)
        ends = [(curve.scores[0], curve.scores[-1]) if curve else (np.nan, np.nan) for curve in self.curves]
        lowest, highest = np.array(ends).T
        inside = (scores >= lowest * (1 - 1e-9)) & (scores <= highest * (1 + 1e-9))
        if self.propensity:
            price, is_inside = self.averaged(scores, fitting.chances_of(self.propensity, rows)), inside.any(axis=1)
        else:
            groups = self.groups.encode(rows)
            price, is_inside = self.own(scores, groups), inside[np.arange(rows.size), groups]
        rows.remark("no price: the group had no exposure in the fit", np.isnan(price))
        rows.remark("outside the range of prices that was fitted, and held at its end", ~is_inside & ~np.isnan(price))
        return price

    def own(self, scores: Floats, groups: Codes) -> Floats:
        """Each row's price on the curve of its own group. `scores` has a column for each group."""
        price = np.full(len(groups), np.nan)
        for group, curve in enumerate(self.curves):
            if curve:
                price[groups == group] = curve(scores[groups == group, group])
        return price

    def averaged(self, scores: Floats, chances: Floats) -> Floats:
        """Each row's price on every curve, averaged by the chances of the groups that have one."""
        mapped = {group: curve(scores[:, group]) for group, curve in enumerate(self.curves) if curve}
        total = (np.column_stack(list(mapped.values())) * chances[:, list(mapped)]).sum(axis=1)
        return divide(total, chances[:, list(mapped)].sum(axis=1)) if None in self.curves else np.asarray(total)


@dataclass(kw_only=True)
class Wasserstein(PriceCorrection):
    """Moves each price to the same rank in the groups' Wasserstein barycentre. Order within a group is kept.

    It reads the protected attribute at quote time, which is direct discrimination, unless it is `blind`.

    Args:
        blind: Average over the groups by their chances given the factors, and never read the attribute. This
            narrows the gap only as far as the factors reveal the group.
        model: Correct this best estimate, in place of the book's price. It is used anyway if there is no price.
        propensity: With `blind`, the model of the attribute given the factors.
    """

    method: ClassVar[str] = "wasserstein"
    stance: ClassVar[str] = "solidarity"
    rule_type: ClassVar[Any] = Transported
    variants: ClassVar[dict[str, dict[str, Any]]] = {"wasserstein, blind": {"blind": True}}

    blind: bool = False
    model: Any = None
    propensity: Any = None

    def _fit_rule(self, sample: Sample) -> Rule:
        attribute = fitting.joint_attribute(sample.book)
        costs = best_estimate(sample, self.model) if self.model is not None or not sample.book.has("price") else None
        return transport(sample, costs, fitting.propensity(sample, attribute, self.propensity) if self.blind else None)


def transport(sample: Sample, costs: BestEstimate | None, propensity: Propensity | None) -> Transported:
    """Fit each group's curve, on the best estimate if one is given and otherwise on the present price."""
    attribute, weight = fitting.joint_attribute(sample.book), sample["exposure"]
    groups = sample.groups(attribute)
    scores = fitting.own(costs.predict(sample.rows), groups) if costs else sample.rows.present
    members = [(groups == group) & (weight > 0) for group in range(len(attribute.labels))]
    spreads = {group: Histogram.of(scores[its], weight[its]) for group, its in enumerate(members) if its.any()}
    maps = barycentre_maps([each.lowest for each in spreads.values()], [each.weight for each in spreads.values()])
    fitted = {group: _curve(spread, mapped) for (group, spread), mapped in zip(spreads.items(), maps, strict=True)}
    curves = tuple(map(fitted.get, range(len(members))))
    return Transported(Groups.of(sample.book, attribute), curves, costs, propensity)


def _curve(spread: Histogram, mapped: Floats) -> Curve:
    """A group's map, on fewer knots if it has many prices, with its mean kept exactly."""
    scores = spread.lowest
    if len(scores) > MOST_KNOTS:
        # Knots evenly spread along the curve lie close where prices are dense, and where they rise steeply.
        length = np.linspace(0, 1, len(scores)) + sum((v - v[0]) / (np.ptp(v) or 1) for v in (scores, mapped))
        kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], MOST_KNOTS)))
        thinned = np.interp(scores, scores[kept], mapped[kept])
        scores, mapped = scores[kept], mapped[kept] * (spread.weight @ mapped) / (spread.weight @ thinned)
    return Curve(tuple(scores.tolist()), tuple(mapped.tolist()))
