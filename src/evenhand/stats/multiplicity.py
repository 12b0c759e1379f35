"""Control of the chance of any false flag in a family of tests."""

import numpy as np

from evenhand.stats.estimates import Floats

FAMILY_ERROR = 0.05
"""The chance of any false flag among the findings that one profile judges."""


def holm(p_values: Floats, *, unlisted: int = 0) -> Floats:
    """Holm's adjusted p-values. `unlisted` more tests were made; they count, and are never rejected."""
    order = np.argsort(p_values)
    remaining = len(p_values) + unlisted - np.arange(len(p_values))
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1.0)
    return adjusted
