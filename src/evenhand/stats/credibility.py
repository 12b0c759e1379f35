"""How far the experience of one label of a factor, such as a postcode, is to be believed."""

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.estimates import Floats, divide


def credibility_constant(labels: NDArray[np.intp], units: NDArray[np.intp], misses: Floats, weight: Floats) -> float:
    """Bühlmann and Straub's k: a label with weight w has credibility w/(w + k). Infinite if labels do not differ.

    `misses` are the rows' weighted residuals. The variance between labels comes from products of the residuals of
    different `units` with one label, so that no large claim is ever squared.
    """
    person = units
    if units.max() + 1 < len(units):
        person = np.unique(units * (labels.max() + 1) + labels, return_inverse=True)[1]
    (own, own_weight), (shared, shared_weight) = (
        [float((np.bincount(codes, each) ** 2).sum()) for each in (misses, weight)] for codes in (person, labels)
    )
    if shared_weight <= own_weight * (1 + 1e-9) or shared <= own:
        return np.inf
    between = (shared - own) / (shared_weight - own_weight)
    return float(divide(max(own - between * own_weight, 0.0) / weight.sum(), between))
