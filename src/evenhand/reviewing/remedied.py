"""The alternatives to a decision that level its groups on purpose: blind rules, and the user's estimator refitted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.book.sample import Sample
from evenhand.correcting.methods.blind_rule import BlindFit, ScoreCurve
from evenhand.correcting.methods.group_rates import PARITIES, Compared
from evenhand.errors import InputError
from evenhand.models.fitting import joint_attribute
from evenhand.stats.estimates import Floats

Scoring = Callable[[Sample], Floats]
"""Gives each row an alternative price or score."""
_PARITY, _TOLERANCE = "selection_rate", 1.05
_WAYS = {"blind rule, a quarter of the way": 0.25, "blind rule, half way": 0.5, "blind rule": 1.0}
_LEARN = 0.75


class Candidate(NamedTuple):
    """`make` fits it, or says why it cannot be. It `leans` if it acts on proxies of the attribute on purpose."""

    name: str
    make: Callable[[], Scoring]
    leans: bool = False


def blind_rules(learn: Sample, direction: int) -> Iterator[Candidate]:
    """On the score times its `direction`, at today's share selected."""

    def fit() -> BlindFit:
        turned = replace(learn, frame=learn.frame.with_columns(pl.col("score") * direction))
        compared = Compared.of(turned, joint_attribute(learn.book), PARITIES[_PARITY])
        return BlindFit(turned, compared, ScoreCurve.fit(turned), _todays_share(learn))

    def make(way: float) -> Scoring:
        if (rule := learn.remember("blind fit", fit).within(_TOLERANCE, way).rule) is None:
            raise InputError("One threshold leaves no gap beyond chance, or none that a factor narrows.")
        return lambda sample: rule.gains(direction * sample["score"], sample.rows)

    return (Candidate(name, partial(make, way), leans=True) for name, way in _WAYS.items())


def retrained(sample: Sample, learn: Sample, estimator: Any, progress: Callable[[str], object]) -> list[Candidate]:
    """Every model that retraining tries on the rows to `learn` from."""
    # These load scikit-learn and pandas, which an audit otherwise does without.
    from evenhand.correcting.retraining.estimators import weight_keyword
    from evenhand.correcting.retraining.refitting import Refitter
    from evenhand.correcting.retraining.remedies import DROP, REMEDIES, Remedies, Tried

    refitter = Refitter.of(estimator, sample)
    search = Remedies.of(refitter, learn, (_LEARN, 1.0), _PARITY, _TOLERANCE, _todays_share(learn), progress)
    allowed = REMEDIES if weight_keyword(refitter.pattern) else [DROP]

    def make(tried: Tried) -> Scoring:
        if tried.failure:
            raise InputError(tried.failure)
        return partial(search.refitter.chances, tried.model)

    tried = [search.start, *([] if search.is_fair(search.start) else search.every(allowed))]
    return [Candidate(f"estimator: {each.name}", partial(make, each), each.leaning is not None) for each in tried]


def _todays_share(learn: Sample) -> float:
    return float(np.average(learn["decision"], weights=learn["exposure"]))
