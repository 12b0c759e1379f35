"""The discrimination-free price of Lindholm, Richman, Tsanakas and Wüthrich (2022)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from evenhand.corrections.models import best_estimate
from evenhand.corrections.prices import PriceCorrection, Rule
from evenhand.data.rows import Rows
from evenhand.data.sample import Sample
from evenhand.errors import InputError, require
from evenhand.models import fitting
from evenhand.models.fitted import BestEstimate, LossModel, Propensity
from evenhand.models.rating_table import RatingTable
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.roots import increasing_root
from evenhand.wording import amount


class Averaged(Rule, tag="averaged"):
    """h = Σ weight·μ(x, k) + addend. With a propensity, the present price times h/u."""

    costs: BestEstimate
    weights: tuple[float, ...]
    addend: float
    propensity: Propensity | None

    @property
    def inputs(self) -> dict[str, bool]:
        return self.costs.inputs | (self.propensity.inputs if self.propensity else {})

    @property
    def needs_price(self) -> bool:
        return self.propensity is not None

    def price(self, rows: Rows) -> Floats:
        costs = self.costs.predict(rows)
        free: Floats = (costs * self.weights).sum(axis=1) + self.addend
        if self.propensity is None:
            return free
        return rows.present * divide(free, (costs * fitting.chances_of(self.propensity, rows)).sum(axis=1), 1.0)

    def table(self) -> RatingTable | None:
        if not isinstance(self.costs, LossModel) or self.costs.trees or self.propensity:
            return None
        return self.costs.table.scaled(float(np.dot(self.costs.effects, self.weights)), self.addend)


@dataclass(kw_only=True)
class DiscriminationFree(PriceCorrection):
    """Prices each risk as every group in turn, and averages with the same weights for everyone.

    The weights are the groups' shares of the whole book, so no factor can stand in for the attribute. Several
    attributes are treated jointly. A quote needs only the factors.

    Args:
        model: The best estimate of the loss given factors and attribute: "glm", "boosting", a fitted model or a
            function of a frame. By default the book's `best_estimate` columns, or else a GLM.
        repair: How the average is brought back to the model's mean: by a `"proportional"` factor, a `"uniform"`
            amount, or the nearest weights in `"kl"` divergence. The revenue is then reached proportionally.
        adjust: Keep the book's own tariff, and multiply it by this price over the unaware one.
        propensity: With `adjust`, the model of the attribute given the factors.
    """

    method: ClassVar[str] = "discrimination-free"
    stance: ClassVar[str] = "discrimination-free"
    rule_type: ClassVar[Any] = Averaged
    variants: ClassVar[dict[str, dict[str, Any]]] = {"discrimination-free, adjusted": {"adjust": True}}

    model: Any = None
    repair: Literal["proportional", "uniform", "kl"] = "proportional"
    adjust: bool = False
    propensity: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.repair in ("proportional", "uniform", "kl"), "repair", "proportional, uniform or kl", self.repair)

    def _fit_rule(self, sample: Sample) -> Rule:
        if self.adjust and not sample.book.has("price"):
            raise InputError("--adjust multiplies the present price. Give --price.")
        attribute, estimate = fitting.joint_attribute(sample.book), best_estimate(sample, self.model)
        costs, weight = estimate.predict(sample.rows), sample["exposure"]
        weights, means = fitting.group_shares(sample, attribute), np.average(costs, axis=0, weights=weight)
        target = float(np.average(fitting.own(costs, sample.groups(attribute)), weights=weight))
        if self.repair == "kl":
            weights = tilted_weights(weights, means, target)
        addend = target - float(weights @ means) if self.repair == "uniform" else 0.0
        chances = fitting.propensity(sample, attribute, self.propensity) if self.adjust else None
        return Averaged(estimate, tuple(weights.tolist()), addend, chances)


def tilted_weights(shares: Floats, means: Floats, target: float) -> Floats:
    """The weights nearest to `shares` in KL divergence under which the groups' `means` average to the target."""
    present = means[shares > 0]
    if np.allclose(present, target, rtol=1e-12, atol=0):
        return shares
    if not present.min() < target < present.max():
        raise InputError(
            f"The KL repair has no solution: the mean of {amount(target)} is not between the groups' means, "
            f"{amount(present.min())} and {amount(present.max())}. Choose the proportional or uniform repair."
        )
    gaps = np.where(shares > 0, means - target, 0.0) / np.ptp(present)

    def tilted(tilt: Floats) -> Floats:
        weights: Floats = shares * np.exp(tilt * gaps - np.max(tilt * gaps))
        return np.asarray(weights / weights.sum())

    def moments(tilt: Floats) -> tuple[Floats, Floats]:
        mean = tilted(tilt) @ gaps
        return np.array([mean]), np.array([tilted(tilt) @ (gaps - mean) ** 2])

    return tilted(increasing_root(moments, np.zeros(1), -1e6, 1e6, tolerance=1e-13))
