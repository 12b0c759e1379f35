"""The two rules that keep what first names say of income or age from passing for a gap between races.

Each estimator gives its own figures, by both names and by surnames alone. What follows from them is settled here.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from evenhand.stats.estimates import Floats
from evenhand.stats.multiplicity import FAMILY_ERROR


def first_names_differ(p_values: Iterable[float]) -> bool:
    """Hausman's test: if a name says nothing once race is known, surnames alone estimate the same as both names.

    Each group gives the p-value of that difference. First names that carry income for one group do so for all, so the
    group in which it shows most decides.
    """
    found = list(p_values)
    return any(p_value * len(found) < FAMILY_ERROR for p_value in found)


def borne_out(p_value: ArrayLike, gap: ArrayLike, alone: ArrayLike, alone_p_value: ArrayLike) -> Floats:
    """The p-value of a `gap` from both names, which is beyond noise only if that from surnames `alone` is too.

    First names may carry income without the test above showing it.
    """
    least = np.where(np.multiply(gap, alone) > 0, alone_p_value, 1.0)
    return np.where(least >= FAMILY_ERROR, np.maximum(p_value, least), p_value)
