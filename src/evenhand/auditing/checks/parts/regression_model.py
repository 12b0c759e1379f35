"""A regression of the price or the decision on some variables and the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from evenhand.book.sample import Sample
from evenhand.models.coding import Codes
from evenhand.models.regressors import Regressors
from evenhand.results.membership import (
    LEAST_CLUSTERS,
    LEAST_PEOPLE,
    TOO_FEW_CLUSTERS,
    TOO_FEW_PEOPLE,
    Membership,
    favourable,
)
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.regression import Regression, from_influence, regress, spanning

METHOD = "Regressions are weighted by exposure, and have sandwich errors that are clustered by policyholder or area."
_LEAST_OF_EACH = 5
"""Sandwich errors are too small in a group with fewer of either decision."""


@dataclass(frozen=True, eq=False)
class GroupRegression:
    """A target regressed on some variables and then the groups, whose columns come last."""

    sample: Sample
    groups: Membership
    names: Sequence[str]
    target: str
    flexible: bool = False

    @cached_property
    def regressors(self) -> Regressors:
        names = dict.fromkeys(self.sample.book.column(name).name for name in self.names)
        return Regressors.of(
            self.sample, [name for name in names if name not in self.groups.columns], flexible=self.flexible
        )

    @cached_property
    def values(self) -> Floats:
        return self.sample["price"] if self.target == "price" else favourable(self.sample)

    @cached_property
    def matrix(self) -> Any:
        return sparse.hstack([self.regressors.matrix, self.groups.shares[:, self.groups.compared]], format="csr")

    @cached_property
    def fit(self) -> Regression | None:
        return self.fitted_on(self.matrix)

    def fitted_on(self, matrix: Any) -> Regression | None:
        weight, logistic = self.sample["exposure"], self.target == "decision"
        return regress(matrix, self.values, weight, self.sample.units, logistic=logistic)

    @cached_property
    def areas(self) -> Codes | None:
        """Each policyholder's area. One who has rows in several counts in one of them."""
        if self.groups.areas is None:
            return None
        areas = np.zeros(self.sample.head_count, dtype=np.intp)
        np.maximum.at(areas, self.sample.units, self.groups.areas)
        return areas

    def bounded(self, estimate: float, influence: Floats) -> Estimates:
        return from_influence(estimate, influence, self.areas)

    def coefficient(self, fit: Regression, column: int) -> Estimates:
        return self.bounded(fit.coefficients[column], fit.influence_on(column))

    def column(self, group: int) -> int:
        return int(self.regressors.matrix.shape[1]) + self.groups.compared.index(group)

    def mean_of(self, group: int, values: Any) -> Any:
        weight = self.sample["exposure"] * self.groups.of(group)
        return divide(weight @ values, weight.sum())

    def change(self, fit: Regression, columns: Sequence[int], column: int) -> Estimates:
        """The mean change in the prediction when all go from none of some indicators to one of them."""
        weight = self.sample["exposure"] / self.sample["exposure"].sum()
        others = np.ones(self.matrix.shape[1])
        others[list(columns)] = 0
        link = self.matrix @ (fit.coefficients * others)
        before, after = special.expit(link), special.expit(link + fit.coefficients[column])
        gradient = ((weight * (after * (1 - after) - before * (1 - before))) @ self.matrix) * others
        gradient[column] = weight @ (after * (1 - after))
        return self.bounded(weight @ (after - before), fit.influence(gradient))

    @cached_property
    def linear(self) -> Regression:
        return self._linear_on(self.matrix)

    @cached_property
    def within_areas(self) -> Regression:
        """With each area's mean shares held fixed too, the groups' coefficients compare only people of one area."""
        areas, weight = self.groups.areas, self.sample["exposure"]
        assert areas is not None
        sums = [np.bincount(areas, weight * self.groups.of(group)) for group in self.groups.compared]
        means = divide(sums, np.bincount(areas, weight), 0.0).T[areas]
        return self._linear_on(sparse.hstack([self.matrix, sparse.csr_array(means)], format="csr"))

    def _linear_on(self, matrix: Any) -> Regression:
        fit = regress(matrix, self.values, self.sample["exposure"], self.sample.units, logistic=False)
        assert fit is not None
        return fit

    def also_within_areas(self, gap: Estimates, column: int) -> Estimates:
        """A gap whose interval holds the gap within areas too, since one between them can cancel it."""
        if not self.groups.varies_in_areas:
            return gap
        if not self.within_areas.identified[column]:
            return gap._replace(low=np.array([np.nan]), high=np.array([np.nan]))
        return spanning(gap, self.coefficient(self.within_areas, column))

    def linear_odds_ratio(self, column: int) -> Estimates:
        """Of the mean chance if all were in the group, to that if all were in the reference group."""
        before = np.asarray(self.sample["exposure"] @ self.matrix) / self.sample["exposure"].sum()
        before[self.regressors.matrix.shape[1] :] = 0
        after = before + (np.arange(len(before)) == column)
        own, theirs = after @ self.linear.coefficients, before @ self.linear.coefficients
        if not (0 < own < 1 and 0 < theirs < 1):
            return Estimates(*np.full((4, 1), np.nan))
        gradient = after / (own * (1 - own)) - before / (theirs * (1 - theirs))
        return self.bounded(special.logit(own) - special.logit(theirs), self.linear.influence(gradient)).map(np.exp)

    def is_lopsided(self, group: int) -> bool:
        """Whether a side has so few of one decision that its log odds are unstable or infinite."""
        sides = (self.groups.of(side) * self.sample.person_shares for side in (group, self.groups.reference))
        return bool(min(side @ each for side in sides for each in (self.values, 1 - self.values)) < _LEAST_OF_EACH)

    def linear_gap(self, column: int) -> Estimates:
        """A side that was all treated alike shows no variance of its own, so the pooled one is the least allowed."""
        fit, weight = self.linear, self.sample["exposure"] / self.sample["exposure"].mean()
        pooled = np.sqrt(np.average((self.values - self.matrix @ fit.coefficients) ** 2, weights=weight))
        floor = pooled * np.bincount(self.sample.units, weight * (self.matrix @ fit.inverse[:, column]))
        observed, least = self.coefficient(fit, column), from_influence(fit.coefficients[column], floor)
        return max(observed, least, key=lambda gap: gap.high[0])

    def doubt(self, group: int) -> str | None:
        """Why a group's coefficient gets no interval."""
        sides = (group, self.groups.reference)
        if min(self.groups.people[side] for side in sides) < LEAST_PEOPLE:
            return TOO_FEW_PEOPLE
        if self.groups.blind_spot and self.areas is not None and self.areas.max() + 1 < LEAST_CLUSTERS:
            return TOO_FEW_CLUSTERS
        return None
