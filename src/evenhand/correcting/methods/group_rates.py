"""The rates of a decision by group, on a sample whose groups are held or inferred."""

import numpy as np

from evenhand.book.attributes import Attribute
from evenhand.book.sample import Sample
from evenhand.stats.estimates import Floats, divide

_MOST_NOISE = 12
"""Names tell four races with under ten times the variance of a known group, and the other two with far more."""
_PLENTY = 1_000


def clear_sizes(sample: Sample, attribute: Attribute) -> Floats:
    """For each group, the number of known people who would give its mean as surely. 0 if it is barely seen."""
    people = sample.members(attribute)
    if attribute.inferred is None:
        return people
    weights = sample.shares(attribute.unblurred)
    sizes = divide(np.maximum(sample.person_shares @ weights, 0) ** 2, sample.person_shares @ weights**2, 0.0)
    return np.where(sizes >= np.minimum(people / _MOST_NOISE, _PLENTY), np.minimum(sizes, people), 0.0)
