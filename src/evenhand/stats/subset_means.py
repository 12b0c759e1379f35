"""How unusual the mean of a subset of some values is, however skewed they are."""

from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.stats.estimates import Floats

_STEPS = np.geomspace(1e-4, 30, 80)
_TILTS = np.concatenate([-_STEPS, [0.0], _STEPS])


class SubsetMeans(NamedTuple):
    """The cumulant generating function of so many values, in deviations from their mean."""

    size: int
    mean: float
    deviation: float
    cumulants: Floats

    @classmethod
    def of(cls, values: Floats) -> "SubsetMeans":
        mean, deviation = float(values.mean()), float(values.std()) or 1.0
        levels, counts = np.unique(((values - mean) / deviation).round(2), return_counts=True)
        shares = counts / len(values)
        cumulants = special.logsumexp(np.outer(_TILTS, levels - shares @ levels), b=shares, axis=1)
        return cls(len(values), mean, deviation, cumulants)

    def evidence(self, sizes: Floats, means: Floats) -> Floats:
        """A likelihood ratio statistic for each subset against the rest, which is near chi-squared with one degree.

        For values of 0 and 1 it is that of the G-test. A normal test would take a few large values for a discovery.
        """
        inside, others = (means - self.mean) / self.deviation, self.size - sizes
        return np.asarray(2 * (sizes * self._rate(inside) + others * self._rate(-inside * sizes / others)))

    def _rate(self, means: Floats) -> Floats:
        rate = np.zeros(len(means))
        for tilt, cumulant in zip(_TILTS, self.cumulants, strict=True):
            rate = np.maximum(rate, tilt * means - cumulant)
        return rate
