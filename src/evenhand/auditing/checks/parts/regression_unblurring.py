"""Holds the regressions on inferred groups to the rules that `unblurring` has for sums."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from evenhand.auditing.checks.parts.regression_model import GroupRegression
from evenhand.auditing.checks.parts.unblurring import (
    FIRST_NAMES_DIFFER,
    MOST_BASE_ERROR,
    MOST_ERROR,
    spanning,
    too_weak,
    with_surnames,
)
from evenhand.results.findings import Finding
from evenhand.stats.estimates import divide
from evenhand.stats.inference_noise import Bounded


def of_true_members(
    model: GroupRegression, measure: Callable[[GroupRegression], Iterable[Finding]], group: int | None = None
) -> list[Finding]:
    """The findings that `measure` makes of a model, about a `group` or none, as far as any inference bears them out."""
    findings, inferred = list(measure(model)), model.groups.inferred
    if not inferred or inferred.is_of_areas or (group is not None and not model.linear.identified[model.column(group)]):
        return findings
    if _is_too_weak(model, group):
        return list(map(too_weak, findings))
    if alone := model.from_surnames:
        others = {} if _is_too_weak(alone, group) else {f.subject: _numbers(f) for f in measure(alone)}
        findings = [_with_surnames(f, others.get(f.subject), differ=model.first_names_differ) for f in findings]
    if inferred.lacks_areas:
        least = {f.subject: _numbers(f) for f in measure(model.by_chances)}
        findings = [replace(f, **spanning(_numbers(f), least[f.subject])._asdict()) for f in findings]
    return findings


def _numbers(finding: Finding) -> Bounded:
    return Bounded(*(math.nan if (each := getattr(finding, name)) is None else each for name in Bounded._fields))


def _with_surnames(finding: Finding, alone: Bounded | None, *, differ: bool) -> Finding:
    found = with_surnames(_numbers(finding), alone, null=float(finding.metric.endswith("ratio")), differ=differ)
    if found is None:
        return too_weak(finding)
    finding = replace(finding, **found._asdict())
    return replace(finding, blind_spot=FIRST_NAMES_DIFFER).noting(FIRST_NAMES_DIFFER) if differ else finding


def _is_too_weak(model: GroupRegression, group: int | None) -> bool:
    """Whether the inference leaves a side's size in doubt, or so much of it as the controls do not account for."""
    if group is None:
        return False
    sample, fit, column = model.sample, model.linear, model.column(group)
    weight, sides = sample["exposure"] / sample["exposure"].mean(), (group, model.groups.reference)
    held = np.array([np.bincount(sample.units, weight * model.groups.of(side)) for side in sides])
    sizes, noise = held.sum(axis=1), np.sum(held * (held - np.bincount(sample.units, weight)), axis=1)
    if min(*sizes, fit.inverse[column, column]) <= 0:
        return True
    crowding = max(1.0, fit.inverse[column, column] / np.sum(1 / sizes))
    if crowding * np.max(np.sqrt(np.maximum(noise, 0)) / sizes) > MOST_BASE_ERROR:
        return True
    # Only a price has a natural zero to measure its error against.
    scale = np.ptp(model.values) / 2
    if model.target == "price":
        scale = max(abs(model.mean_of(side, model.values)) for side in sides)
    return bool(divide(np.linalg.norm(fit.influence_on(column)), scale, 0.0) > MOST_ERROR)
