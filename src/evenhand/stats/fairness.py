"""Measures of proxy discrimination and demographic unfairness, after Lindholm, Richman, Tsanakas and Wüthrich."""

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.estimates import CRITICAL_Z, Floats, divide


def demographic_unfairness(price: Floats, groups: NDArray[np.intp], weight: Floats) -> float:
    """UF: the share of the variance of the price that lies between groups. 0 for a constant price."""
    centred, variance = _centred(price, weight)
    between = divide(np.bincount(groups, weight * centred) ** 2, np.bincount(groups, weight), 0.0).sum()
    return float(between / weight.sum() / variance) if variance else 0.0


def proxy_discrimination(price: Floats, best_estimates: Floats, weight: Floats) -> tuple[float, Floats]:
    """PD, and each row's residual: how far the price is from every c + Σ v·μ(x, k) with v ≥ 0 and Σv ≤ 1."""
    from scipy import optimize

    centred, variance = _centred(price, weight)
    if not variance:
        return 0.0, np.zeros_like(price)
    # The residual is the point nearest zero in the hull of the price less each column, and less nothing. With a
    # row of ones below them, that is one non-negative least-squares problem.
    columns = best_estimates - np.average(best_estimates, axis=0, weights=weight)
    corners = centred[:, None] - np.column_stack([np.zeros_like(price), columns])
    triangle = np.linalg.qr(corners * np.sqrt(weight / weight.sum() / variance)[:, None], mode="r")
    system = np.vstack([triangle, np.ones(corners.shape[1])])
    mix = optimize.nnls(system, np.eye(len(system))[-1])[0]
    residual = corners @ (mix / mix.sum())
    return float(np.average(residual**2, weights=weight) / variance), residual


def _centred(price: Floats, weight: Floats) -> tuple[Floats, float]:
    mean = np.average(price, weights=weight)
    variance = float(np.average((price - mean) ** 2, weights=weight))
    return price - mean, variance if variance > 1e-20 * mean**2 else 0.0


def auc(positives: Floats, negatives: Floats) -> float:
    """The area under the ROC curve, from each side's weight in bins of rising score. Ties count half."""
    below = np.cumsum(negatives) - negatives / 2
    return float(divide(positives @ below, positives.sum() * negatives.sum()))


def auc_interval(area: float, positives: float, negatives: float) -> tuple[float, float]:
    """Newcombe's score interval: the areas from which the one seen is within chance."""
    areas = np.linspace(0, 1, 10_001)
    size = (positives + negatives) / 2 - 1
    variance = areas * (1 - areas) * (1 + size * ((1 - areas) / (2 - areas) + areas / (1 + areas)))
    inside = areas[np.abs(areas - area) <= CRITICAL_Z * np.sqrt(divide(variance, positives * negatives)) + 1e-4]
    return (float(inside[0]), float(inside[-1])) if len(inside) else (np.nan, np.nan)
