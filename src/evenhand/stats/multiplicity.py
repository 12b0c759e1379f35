"""Control of the chance of any false flag in a family of tests."""

import numpy as np

from evenhand.stats.estimates import Floats

FAMILY_ERROR = 0.05
"""The chance of any false flag among the findings that one profile judges."""


def holm(p_values: Floats, *, unlisted: int = 0, weights: Floats | None = None) -> Floats:
    """Holm's adjusted p-values. `unlisted` more tests were made; they count, and are never rejected.

    Tests share the error in proportion to any `weights`, of which an unlisted one has 1.
    """
    weights = np.ones(len(p_values)) if weights is None else weights
    p_values = p_values / weights
    order = np.argsort(p_values)
    remaining = np.cumsum(weights[order][::-1])[::-1] + unlisted
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1.0)
    return adjusted
