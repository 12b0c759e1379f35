"""The models that corrections build on, refused where the attribute's own effect cannot be told."""

from typing import Any

from evenhand.book.sample import Sample
from evenhand.errors import InputError
from evenhand.models import fitting
from evenhand.models.fitted import BestEstimate, LossModel
from evenhand.models.overlap import lack_of_overlap


def best_estimate(sample: Sample, model: Any) -> BestEstimate:
    """μ(x, d) for all the protected attributes together."""
    estimate, inferred = overlapping_estimate(sample, model), fitting.joint_attribute(sample.book).inferred
    if isinstance(estimate, LossModel) and inferred and inferred.is_of_areas:
        raise InputError(
            "This needs each group's own effect on claims, which the shares of areas cannot tell from that of the "
            "areas. Give --surname, or each person's own probabilities."
        )
    return estimate


def overlapping_estimate(sample: Sample, model: Any) -> BestEstimate:
    """The same for a method that can do without the groups' effects, where those cannot be seen."""
    attribute = fitting.joint_attribute(sample.book)
    estimate = fitting.best_estimate(sample, attribute, model)
    if isinstance(estimate, LossModel) and (reason := lack_of_overlap(sample, attribute)):
        raise InputError(reason)
    return estimate
