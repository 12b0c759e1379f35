"""The other side of a comparison: the reference group, or else all the rest."""

import numpy as np

from evenhand.book.attributes import Attribute
from evenhand.stats.estimates import Floats


def others(attribute: Attribute, sums: Floats) -> Floats:
    """For each group, along axis 1, the sums of those it is compared with."""
    if attribute.reference is None:
        return np.asarray(sums.sum(axis=1, keepdims=True) - sums)
    return np.broadcast_to(sums[:, [attribute.reference]], sums.shape)
