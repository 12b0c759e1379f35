"""Keeps today's tariff, and takes out only what the book shows to be wrong with it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evenhand.corrections.models import best_estimate
from evenhand.corrections.prices import Rule
from evenhand.corrections.starting_table import starting_table
from evenhand.data.attributes import Attribute
from evenhand.data.rows import Rows
from evenhand.data.sample import Sample
from evenhand.models import fitting
from evenhand.models.additive import Additive
from evenhand.models.fitted import BestEstimate, GroupModel, LossModel, Propensity
from evenhand.models.like_for_like import net_price
from evenhand.models.proxies import Proxies
from evenhand.models.rating_table import RatingTable
from evenhand.models.stored import Stored
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.multiplicity import FAMILY_ERROR

DIRECT_USE, PROXY_EFFECT, UNSUPPORTED_LOADING = "the direct use of the attribute", "proxy effect", "unsupported loading"
_MOST_POWER = 2.0
"""Shrunk propensities understate a proxy, so h/u may be raised to a power above 1, but only so far."""


class Unproxied(Stored, tag="unproxied"):
    """h/u to a `power`, with each group's costs multiplied by its one of `scales`."""

    costs: BestEstimate
    scales: tuple[float, ...]
    weights: tuple[float, ...]
    propensity: Propensity
    power: float = 1.0

    def logs(self, rows: Rows) -> Floats:
        costs = self.costs.predict(rows) * self.scales
        free, unaware = ((costs * mix).sum(axis=1) for mix in (self.weights, fitting.chances_of(self.propensity, rows)))
        return self.power * np.log(np.where(free * unaware > 0, divide(free, unaware), 1.0))

    @property
    def is_glm(self) -> bool:
        is_own = isinstance(self.costs, LossModel) and isinstance(self.propensity, GroupModel)
        return is_own and not (getattr(self.costs, "trees", None) or getattr(self.propensity, "trees", None))


class Mended(Rule, tag="mended"):
    """Today's tariff as a rating table, or multiples of the present price if the factors do not give that.

    Attributes:
        proxy: Takes out the proxy effect of a model that no table can hold.
        removed: What was found and taken out.
    """

    tariff: RatingTable
    of_present: bool
    proxy: Unproxied | None
    removed: tuple[str, ...]

    @property
    def inputs(self) -> dict[str, bool]:
        return self.tariff.inputs | (self.proxy.costs.inputs | self.proxy.propensity.inputs if self.proxy else {})

    @property
    def needs_price(self) -> bool:
        return self.of_present

    @property
    def rebuilds(self) -> bool:
        return False

    def price(self, rows: Rows) -> Floats:
        price = self.tariff.price(rows) * (rows.present if self.of_present else 1.0)
        return price * np.exp(self.proxy.logs(rows)) if self.proxy else price

    def table(self) -> RatingTable | None:
        return None if self.proxy else self.tariff


def mend(sample: Sample, model: Any, propensity: Any) -> Mended:
    """Each gap that is beyond noise is closed, by moving prices along what the factors reveal of the groups."""
    best_estimate(sample, model)
    attribute, whole, start = fitting.joint_attribute(sample.book), Sample.of(sample.book), starting_table(sample.book)
    proxies, price = Proxies.of(sample, attribute, model, propensity), net_price(sample, attribute)
    ratios, chances = proxies.ratios(sample), fitting.propensity(sample, attribute, propensity)
    effects, removed, own_proxy = dict(start.effects), [DIRECT_USE] if start.unloads else [], None
    terms = list(fitting.group_glm(sample, attribute).terms)
    if not start.of_present:
        terms = [*effects, *(term for term in terms if len(term) > 1)]
    # A table's relativities do not reach its fee.
    rated = np.clip(1 - divide(start.fee, price, 0.0), 0, 1)

    def tabulated(logs: Floats) -> Additive:
        return Additive.fit(terms, whole.rows, logs, whole["exposure"])

    def move(tables: list[Additive], targets: Floats, least: float, most: float) -> None:
        directions = np.column_stack([table.predict(sample.rows) for table in tables])
        steps = _closing(proxies, price, lambda steps: 1 + rated * np.expm1(directions @ steps), len(tables), targets)
        for table, step in zip(tables, np.clip(steps, least, most), strict=True):
            for term, effect in zip(table.terms, table.effects, strict=True):
                effects[term] = effects.get(term, 0.0) + step * effect

    # How much to take out is settled on the whole book, so that the held-out figures are those of the saved rule.
    taken = [_safe_share(attribute, each) for each in Proxies.of(whole, attribute, model, propensity).ratios(whole)]
    # A model of the user's is taken at its word.
    targets = ratios.proxy.estimate if proxies.is_supplied else _share_of(ratios.proxy, taken[0])
    if (np.abs(targets - 1) > 1e-9).any():
        removed.append(_named(PROXY_EFFECT, targets, ratios.proxy))
        proxy = Unproxied(proxies.estimate, _credible_scales(proxies, price), tuple(proxies.shares.tolist()), chances)
        if proxy.is_glm:
            move([tabulated(proxy.logs(whole.rows))], targets, 0.0, _MOST_POWER)
        else:
            logs, own_proxy = proxy.logs(sample.rows), proxy
            power = _closing(proxies, price, lambda power: np.exp(power * logs), 1, targets)
            proxy.power = float(np.clip(power.item(), 0.0, _MOST_POWER))
    targets = _share_of(ratios.unsupported, taken[1])
    if len(loaded := np.flatnonzero(np.isfinite(targets))):
        removed.append(_named(UNSUPPORTED_LOADING, targets, ratios.unsupported))
        revealing = fitting.chances_of(chances, whole.rows)
        # The last group's chance follows from the others'.
        move([tabulated(revealing[:, group]) for group in loaded[: len(targets) - 1]], targets, -np.inf, np.inf)
    table = RatingTable.from_logs(start.intercept, list(effects), list(effects.values()), whole.rows, whole["exposure"])
    return Mended(table.scaled(1.0, start.fee), start.of_present, own_proxy, tuple(removed))


def _safe_share(attribute: Attribute, ratios: Estimates) -> Floats:
    """The share of each group's gap to take out. None unless it is beyond noise, given the number of groups.

    Taking out up to twice a true gap leaves prices no further from fair than they were. So no more goes than twice the
    near end of the interval.
    """
    estimate, low, high = np.log(ratios[:3])
    tests = 1 if attribute.mirrored else len(attribute.compared)
    is_found = (ratios.p_value * tests < FAMILY_ERROR) & np.isin(np.arange(len(estimate)), attribute.compared)
    return np.where(is_found, np.clip(divide(2 * np.where(estimate > 0, low, high), estimate, 0.0), 0, 1), 0.0)


def _share_of(ratios: Estimates, shares: Floats) -> Floats:
    """NaN for the groups that are left alone."""
    return np.where(shares > 0, ratios.estimate**shares, np.nan)


def _named(gap: str, targets: Floats, ratios: Estimates) -> str:
    known = np.isfinite(targets)
    is_part = np.abs(np.log(targets[known])).sum() < 0.9 * np.abs(np.log(ratios.estimate[known])).sum()
    return f"the part of the {gap} that is safe to take" if is_part else f"the {gap}"


def _credible_scales(proxies: Proxies, price: Floats) -> tuple[float, ...]:
    """Draws each fitted group effect towards their mean as far as it is noise, so that a thin group moves no price."""
    if proxies.is_supplied:
        return (1.0,) * len(proxies.shares)
    logs = np.log(proxies.sample["exposure"] @ proxies.costs)
    logs -= logs @ proxies.shares
    noise = np.minimum(divide(proxies.variance(proxies.effect_slopes, price), logs**2, 1.0), 1)
    return tuple((proxies.within_labels * np.exp(-logs * noise)).tolist())


def _closing(
    proxies: Proxies, price: Floats, multiples: Callable[[Floats], Floats], size: int, ratios: Floats
) -> Floats:
    """The `size` steps whose `multiples` of the price come nearest to undoing each group's ratio, where it has one."""
    known, steps = np.isfinite(ratios), np.zeros(size)

    def misses(steps: Floats) -> Floats:
        left = np.log(proxies.relative(price * multiples(steps), price) * ratios)
        return np.asarray(np.nan_to_num(left * np.sqrt(proxies.shares))[known])

    for _ in range(4):
        here = misses(steps)
        slopes = np.column_stack([(misses(steps + nudge) - here) / 1e-4 for nudge in 1e-4 * np.eye(size)])
        steps = steps - np.linalg.lstsq(slopes, here, rcond=1e-6)[0]
    return steps
