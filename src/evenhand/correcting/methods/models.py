"""The models that corrections build on, refused where the attribute's own effect cannot be told."""

from typing import Any

from evenhand.book.sample import Sample
from evenhand.errors import InputError
from evenhand.models import fitting
from evenhand.models.fitted import BestEstimate, LossModel
from evenhand.models.overlap import lack_of_overlap


def best_estimate(sample: Sample, model: Any) -> BestEstimate:
    """μ(x, d) for all the protected attributes together."""
    attribute = fitting.joint_attribute(sample.book)
    estimate = fitting.best_estimate(sample, attribute, model)
    if isinstance(estimate, LossModel) and (reason := lack_of_overlap(sample, attribute)):
        raise InputError(reason)
    return estimate
