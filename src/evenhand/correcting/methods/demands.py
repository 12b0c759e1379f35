"""What a stance demands of today's rating table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from evenhand.book.sample import Sample
from evenhand.correcting.methods.rule import Rule
from evenhand.models import fitting
from evenhand.models.coding import Term
from evenhand.models.terms import membership
from evenhand.stats.estimates import Floats

LEAST_IN_GROUP = 100
"""A smaller group moves nobody's price."""


@dataclass(frozen=True)
class OfFactors:
    """That the attribute's own relativities go, and that prices make some moves which the factors can tell.

    Attributes:
        moves: Each as effects in logs, on the table's terms less their protected columns.
        removed: What they take out.
    """

    moves: Sequence[Mapping[Term, Floats]] = field(default_factory=list)
    removed: tuple[str, ...] = ()


@dataclass(frozen=True)
class OfGroups:
    """That each group pays in all what it would under a `rule`, which may read the attribute."""

    rule: Rule


Demand = OfFactors | OfGroups


def large_groups(sample: Sample) -> NDArray[np.bool_]:
    """They are counted on the whole book, for every fold."""
    whole, attribute = Sample.of(sample.book), fitting.joint_attribute(sample.book)
    return whole.people(whole.groups(attribute), len(attribute.labels)) >= LEAST_IN_GROUP


def group_leans(sample: Sample, premium: Floats) -> Floats:
    """A row for each large group that marks its members, less its share of the large groups' `premium`."""
    is_large = large_groups(sample)
    members = membership(sample.groups(fitting.joint_attribute(sample.book)), len(is_large)).T[is_large]
    totals = members @ premium
    return np.asarray(members - np.outer(totals / max(totals.sum(), 1e-300), members.sum(axis=0)))
