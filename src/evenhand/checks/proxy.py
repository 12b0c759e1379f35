"""Do the rating factors stand in for a protected attribute, and what does that cost whom?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from evenhand.checks.experience import tally
from evenhand.checks.predictability import predictability
from evenhand.checks.registry import register
from evenhand.checks.sides import against, nobody_to_compare, others
from evenhand.data.attributes import Attribute
from evenhand.data.portfolio import Portfolio
from evenhand.data.sample import Sample
from evenhand.findings import STAKES, Finding
from evenhand.models import fitting
from evenhand.models.additive import Additive
from evenhand.models.coding import term_name
from evenhand.models.design import one_blas_thread
from evenhand.models.overlap import DETERMINED, explained, hidden_by_pooling, lack_of_overlap
from evenhand.models.supplied import Columns, Outside
from evenhand.stats.claims import absolute_ratio
from evenhand.stats.estimates import CRITICAL_Z, Estimates, Floats, divide
from evenhand.stats.fairness import demographic_unfairness, proxy_discrimination
from evenhand.wording import quoted

LEAST_CLAIMS = 30
"""With fewer rows with a claim, no model is fitted."""


@register("proxy_ratio", needs=("price", "outcome", "protected", "factors"))
@one_blas_thread()
def proxy(book: Portfolio, *, model: Any = None, propensity: Any = None) -> list[Finding]:
    """How much more a group pays because the factors reveal it, and which factors do.

    Let u be the price that ignores the attribute, and h the discrimination-free price. Let a be Σu/Σh for the group
    over the same for the rest, and b the same for the book's own price. `proxy_ratio` is whichever is nearer 1, and
    1 if they lie on opposite sides: a says that a proxy effect exists, and b that this price carries it. So a factor
    that predicts an attribute which does not affect claims is no proxy.

    Args:
        model: The best estimate of the loss given factors and attribute: "glm", "boosting", a fitted model or a
            function of a frame. By default the book's `best_estimate` columns, or else a GLM.
        propensity: The model of the attribute given the factors, likewise.
    """
    findings = []
    for attribute in book.attributes:
        if reason := _obstacle(book, attribute, model):
            findings.append(Finding("proxy", "proxy_ratio", attribute.name, verdict="not_assessed", note=reason))
            continue
        sample = Sample.of(book)
        key = ("proxy", attribute, id(model), id(propensity))
        effect = sample.remember(key, lambda: ProxyEffect(sample, attribute, model, propensity))  # noqa: B023
        findings += [effect.allowing_for_pooling(finding) for finding in effect.findings(sample.rows.present)]
    return findings


def _obstacle(book: Portfolio, attribute: Attribute, model: Any) -> str | None:
    is_fitted = isinstance(model, str) or (model is None and not book.roles.best_estimate)
    if len(attribute.labels) == 1:
        return nobody_to_compare(attribute)
    if not book.factors_beside(attribute):
        return "There is no rating factor beside the attribute itself."
    if len(attribute.labels) > fitting.MOST_GROUPS:
        return f"There are over {fitting.MOST_GROUPS} groups, which is too many to model."
    if is_fitted and book.survey.claims < LEAST_CLAIMS:
        return f"There are under {LEAST_CLAIMS} rows with a claim, which is too few to fit a model on."
    if Sample.of(book)["outcome"].sum() <= 0:
        return "There are no claims, net of recoveries."
    return lack_of_overlap(Sample.of(book), attribute) if is_fitted else None


@dataclass(frozen=True, eq=False)
class ProxyEffect:
    """The best estimate and the propensity on a sample, and what they imply for any price."""

    sample: Sample
    attribute: Attribute
    model: Any
    propensity: Any

    def findings(self, price: Floats) -> list[Finding]:
        attribute, weight = self.attribute, self.sample["exposure"]
        exposure, people = self._sums(np.ones(len(weight))), self.sample.people(self.groups, self.size)
        premium, ratios = self._sums(price), self.ratios(price)
        their_premium, their_people = self._sides(premium)[1], self._sides(people)[1]
        # What the group pays above the share of both sides' premium that it would have with no proxy.
        money = ratios.map(
            lambda ratio: premium * (1 - divide(premium + their_premium, premium + ratio * their_premium))
        )
        findings = []
        for group in attribute.compared:
            who = against(attribute, group, exposure[group], people[group], their_people[group])
            note = self._why_undefined(group) if np.isnan(ratios.estimate[group]) else None
            stake = dict(zip(STAKES, (column[group] for column in money), strict=False))
            blank = Finding("proxy", "proxy_ratio", note=note, **who)
            findings += [
                replace(blank, **ratios.at(group), **stake),
                replace(blank, metric="proxy_effect", **money.at(group)),
                replace(blank, metric="proxy_effect_per_policy", **money.map(lambda m: divide(m, exposure)).at(group)),
            ]
            if note is None and ratios.estimate[group] != 1:
                findings += [
                    replace(
                        blank,
                        metric="proxy_share",
                        segment=name,
                        estimate=share,
                        at_stake=share * money.estimate[group],
                    )
                    for name, share in self._carriers(group).items()
                ]
        return [*findings, *self._measures(price), *self._predictability]

    def allowing_for_pooling(self, finding: Finding) -> Finding:
        """A proxy that the models cannot see must not pass, so its size is left without bounds."""
        if not (self._hidden and finding.metric.startswith(("proxy_ratio", "proxy_effect"))):
            return finding
        unbounded = replace(finding, low=None, high=None, at_stake_low=None, at_stake_high=None)
        return unbounded.noting(
            f"It leaves out the rare labels of {quoted(self._hidden)}, which may reveal the attribute."
        )

    @cached_property
    def _hidden(self) -> list[str]:
        supplied = isinstance(fitting.propensity(self.sample, self.attribute, self.propensity), Columns | Outside)
        return [] if supplied else hidden_by_pooling(self.sample, self.attribute)

    def ratios(self, price: Floats) -> Estimates:
        """`proxy_ratio` for each group."""
        exists = self._existence
        carried = self._interval(np.log(self._relative(price, self.free)), self._own_contrasts, self._inflation - 1)
        # The median of a, b and 1 rises with both, so its ends are the medians of theirs.
        logs = np.median([np.stack(exists[:3]), np.stack(carried[:3]), np.zeros((3, self.size))], axis=0)
        if np.ptp(price[self.sample["exposure"] > 0]) <= 1e-12 * price.max():
            logs *= 0  # One price for all departs from h, but nothing stands in for anything in it.
        p_value = np.where(logs[0] == 0, 1.0, np.maximum(exists.p_value, carried.p_value))
        comparable = np.where(explained(self.chances, self.sample["exposure"]) < DETERMINED, 1.0, np.nan)
        estimate, low, high = np.exp(logs) * comparable
        return Estimates(estimate, low, high, np.where(np.isnan(estimate), np.nan, p_value))

    @property
    def size(self) -> int:
        return len(self.attribute.labels)

    @cached_property
    def groups(self) -> Any:
        return self.sample.groups(self.attribute)

    @cached_property
    def costs(self) -> Floats:
        return fitting.best_estimate(self.sample, self.attribute, self.model).predict(self.sample.rows)

    @cached_property
    def chances(self) -> Floats:
        return fitting.chances_of(fitting.propensity(self.sample, self.attribute, self.propensity), self.sample.rows)

    @cached_property
    def shares(self) -> Floats:
        return fitting.group_shares(self.sample, self.attribute)

    @cached_property
    def unaware(self) -> Floats:
        return np.asarray((self.costs * self.chances).sum(axis=1))

    @cached_property
    def free(self) -> Floats:
        return self.costs @ self.shares

    def _sums(self, rate: Floats) -> Floats:
        return np.bincount(self.groups, self.sample["exposure"] * rate, self.size).astype(np.float64)

    def _sides(self, sums: Floats) -> tuple[Floats, Floats]:
        return sums, others(self.attribute, sums[None])[0]

    def _relative(self, price: Floats, base: Floats) -> Floats:
        (own, theirs), (own_base, their_base) = self._sides(self._sums(price)), self._sides(self._sums(base))
        ratio = divide(own * their_base, theirs * own_base)
        return np.where(ratio > 0, ratio, np.nan)

    @cached_property
    def _existence(self) -> Estimates:
        """log a, which moves with the fitted effect of every group."""
        slopes = np.zeros((self.size, self.size))
        for sign, mix in ((1, self.chances), (-1, self.shares[None])):
            parts = np.column_stack([self._sums(column) for column in (self.costs * mix).T])
            own, theirs = (divide(side, side.sum(axis=1, keepdims=True)) for side in self._sides(parts))
            slopes += sign * (own - theirs)
        return self._interval(np.log(self._relative(self.unaware, self.free)), slopes, self._inflation)

    @cached_property
    def _own_contrasts(self) -> Floats:
        """Each group against its other side, as weights on the groups' log effects."""
        parts = np.diag(self._sums(fitting.own(self.costs, self.groups)))
        own, theirs = (divide(side, side.sum(axis=1, keepdims=True)) for side in self._sides(parts))
        return own - theirs

    @cached_property
    def _inflation(self) -> Floats:
        """How many times the variance of a group's effect grows because the factors are fitted too."""
        return 1 / np.clip(1 - explained(self.chances, self.sample["exposure"] * self.free), 1 - DETERMINED, 1)

    @cached_property
    def _margins(self) -> tuple[Floats, Floats]:
        """How far below and above its estimate each group's log effect could lie, were all else known."""
        claims = tally(self.sample.priced(fitting.own(self.costs, self.groups)), self.attribute).by([]).claims
        pooled = claims.map(lambda sums: np.repeat(sums.sum(axis=1), self.size, axis=0))
        found = absolute_ratio(claims[0], pooled)
        with np.errstate(all="ignore"):
            below, above = np.log(found.estimate / found.low), np.log(found.high / found.estimate)
        # A group without claims has no bounded effect: allow it twenty times either way.
        return np.fmin(below, 3.0), np.fmin(above, 3.0)

    def _interval(self, estimate: Floats, slopes: Floats, inflation: Floats) -> Estimates:
        """Carry the uneven margins of the groups' effects through `slopes`, by recovering variances (MOVER)."""
        below, above = self._margins
        down, up = (
            np.sqrt(((slopes * np.where(slopes > 0, first, second)) ** 2 * inflation).sum(axis=1))
            for first, second in ((below, above), (above, below))
        )
        z = CRITICAL_Z * divide(np.abs(estimate), np.where(estimate > 0, down, up), 0.0)
        return Estimates(estimate, estimate - down, estimate + up, 2 * special.ndtr(-z))

    def _why_undefined(self, group: int) -> str:
        if self.shares[group] > 0 and explained(self.chances, self.sample["exposure"])[group] >= DETERMINED:
            return "The factors all but determine this group, so nobody in it has a like outside."
        return "One side has no premium here."

    @cached_property
    def _by_factor(self) -> dict[str, Floats]:
        """For each term, each group's total of its part in log(u/h)."""
        terms = fitting.group_glm(self.sample, self.attribute).terms
        logs = np.log(divide(self.unaware, self.free, 1.0))
        parts = Additive.fit(terms, self.sample.rows, logs, self.sample["exposure"]).contributions(self.sample.rows)
        return {term_name(term): self._sums(part) for term, part in zip(terms, parts.T, strict=True)}

    def _carriers(self, group: int) -> dict[str, float]:
        """Each term's share of the gap in log(u/h) between a group and its other side, the largest first."""
        exposure = self._sides(self._sums(np.ones(len(self.groups))))
        gaps = {}
        for name, totals in self._by_factor.items():
            own, theirs = (
                divide(total, weight)[group] for total, weight in zip(self._sides(totals), exposure, strict=True)
            )
            gaps[name] = own - theirs
        shares = {name: float(divide(gap, sum(gaps.values()), 0.0)) for name, gap in gaps.items()}
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def _measures(self, price: Floats) -> list[Finding]:
        weight = self.sample["exposure"]
        # PD is not blind to a multiplier, so the loading is taken out first.
        unloaded = price * divide(weight @ fitting.own(self.costs, self.groups), weight @ price, 1.0)
        rare = (self.chances < self.shares / 50).any(axis=1)
        measures = {
            "proxy_discrimination": proxy_discrimination(unloaded, self.costs, weight)[0],
            "demographic_unfairness": demographic_unfairness(price, self.groups, weight),
            "extrapolated_share": float(np.average(rare, weights=weight)),
        }
        size: dict[str, Any] = {"exposure": weight.sum(), "people": self.sample.head_count}
        return [Finding("proxy", name, self.attribute.name, estimate=value, **size) for name, value in measures.items()]

    @cached_property
    def _predictability(self) -> list[Finding]:
        return predictability(self.sample, self.attribute, self.propensity)
