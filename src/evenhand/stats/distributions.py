"""Summaries of whole distributions, from their histograms."""

import numpy as np

from evenhand.stats.estimates import Floats, divide


def distances(edges: Floats, weight_gap: Floats, total_gap: Floats) -> tuple[float, float]:
    """The Wasserstein and Kolmogorov-Smirnov distances between two distributions binned at the same `edges`.

    `weight_gap` is the difference of their shares in each bin, and `total_gap` that of share times mean. The
    area between the distribution functions is exact in every bin in which they do not cross.
    """
    below = np.cumsum(weight_gap)[:-1]
    area = np.concatenate([[0.0], edges * below - np.cumsum(total_gap)[:-1], [-total_gap.sum()]])
    return float(np.abs(np.diff(area)).sum()), float(np.abs(below).max(initial=0.0))


def gini(weight: Floats, amount: Floats) -> float:
    """Twice the area between the diagonal and the Lorenz curve of `amount`, with the bins in the order given."""
    reached = divide(np.cumsum(amount) - amount / 2, amount.sum())
    return float(1 - 2 * (divide(weight, weight.sum()) * reached).sum())
