"""Linear and logistic regression, with errors that allow for unequal variances and for clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from evenhand.stats.estimates import Estimates, Floats, divide, student

_MOST_STEPS = 40
_ROUNDING = 5e-10


@dataclass(frozen=True)
class Regression:
    """A weighted fit on a sparse matrix whose first column is the intercept.

    Attributes:
        inverse: Of the information. Where columns repeat each other it is the pseudo-inverse.
        scores: The gradient of the log-likelihood, with a row for each cluster.
        identified: Whether the data tell each coefficient from the others.
    """

    coefficients: Floats
    inverse: Floats
    scores: Any
    identified: Any

    def influence(self, gradient: Floats) -> Floats:
        """Each cluster's part in the error of a function of the coefficients."""
        return np.asarray(self.scores @ (self.inverse @ gradient))

    def influence_on(self, column: int) -> Floats:
        return np.asarray(self.scores @ self.inverse[:, column])


def regress(matrix: Any, target: Floats, weight: Floats, clusters: Any, *, logistic: bool) -> Regression | None:
    """None if the columns sort a yes/no target without error, so that no logistic fit exists."""
    coefficients, weight = np.zeros(matrix.shape[1]), weight / weight.mean()
    for steps in range(_MOST_STEPS):
        link = matrix @ coefficients
        mean = special.expit(link) if logistic else link
        if logistic or not steps:
            curvature = weight * (mean * (1 - mean) if logistic else 1)
            information = (matrix.T @ matrix.multiply(curvature[:, None])).toarray()
            inverse = np.linalg.pinv(information, rcond=1e-11, hermitian=True)
        residual = weight * (target - mean)
        score = matrix.T @ residual
        step = inverse @ score
        if score @ step <= 1e-12 * (1 if logistic else weight @ target**2 / len(target)):
            break
        coefficients = coefficients + step
    if logistic and np.abs(target - mean)[weight > 0].max() < 0.5:
        return None
    members = sparse.csr_array((residual, (clusters, np.arange(len(target)))))
    return Regression(coefficients, inverse, members @ matrix, np.abs(np.diag(inverse @ information) - 1) < 1e-4)


def from_influence(estimate: float, influence: Floats, areas: Any = None) -> Estimates:
    """An estimate with the sandwich interval of its clusters' parts, or that of their `areas` if it is wider.

    Where a few areas carry the estimate, the fit follows them and hides their errors. So each area's part is raised
    as leaving it out would raise it, and the degrees of freedom count only the areas that matter.
    """
    clusters, variance = len(influence), influence @ influence
    error = np.sqrt(divide(variance * clusters, clusters - 1))
    found = student(np.array([estimate]), error, clusters - 1, negligible=_ROUNDING)
    if areas is None or not variance:
        return found
    leverage = np.bincount(areas, influence**2) / variance
    parts = divide(np.bincount(areas, influence), 1 - leverage, 0.0)
    freedom = np.maximum(1 / (leverage @ leverage) - 1, 1)
    by_area = student(np.array([estimate]), np.sqrt(parts @ parts), freedom, negligible=_ROUNDING)
    return spanning(found, by_area)._replace(p_value=np.maximum(found.p_value, by_area.p_value))


def spanning(first: Estimates, second: Estimates) -> Estimates:
    """The first estimates, with intervals that hold those of the second too."""
    return first._replace(low=np.minimum(first.low, second.low), high=np.maximum(first.high, second.high))


def leaving_out(parts: Floats) -> Floats:
    """From each cluster's sums, along axis 0: the whole sums, and then those with each cluster left out."""
    return np.asarray(parts.sum(axis=0) - np.insert(parts, 0, 0.0, axis=0))


def jackknifed(whole: Floats, without_each: Floats) -> Estimates:
    """Estimates with intervals from their values with each cluster left out, which lie along axis 0."""
    clusters = len(without_each)
    return student(whole, np.sqrt((clusters - 1) * without_each.var(axis=0)), clusters - 1, negligible=_ROUNDING)
