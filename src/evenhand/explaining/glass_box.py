"""Models that explain themselves: a GLM by its relativities, and a tree by its path."""

import itertools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.wording import amount


def relativities(model: Any) -> pl.DataFrame:
    """Each feature's coefficient in a fitted linear model of scikit-learn or glum, alone or ending a pipeline.

    `relativity` is its exponential: the factor on the price under a log link, or on the odds under a logit link,
    for one unit more of the feature. It is null for other links.
    """
    last = model[-1] if hasattr(model, "steps") else model
    if not hasattr(last, "coef_") or np.squeeze(last.coef_).ndim > 1:
        raise InputError(
            f"Relativities need a fitted linear model with one output, which {type(last).__name__} is not."
        )
    coefficients = np.concatenate([np.ravel(last.intercept_), np.ravel(last.coef_)])
    multiplies = any(word in _link(last) for word in ("log", "poisson", "gamma"))
    return pl.DataFrame(
        {
            "feature": ["(base)", *_features(model, len(coefficients) - 1)],
            "coefficient": coefficients,
            "relativity": pl.Series(
                np.exp(coefficients) if multiplies else [None] * len(coefficients), dtype=pl.Float64
            ),
        }
    )


def _link(model: Any) -> str:
    if hasattr(model, "link_instance"):
        return type(model.link_instance).__name__.lower()
    if hasattr(model, "power"):
        return str(model.link if model.link != "auto" else "log" if model.power > 0 else "identity")
    return type(model).__name__.lower()


def _features(model: Any, number: int) -> list[str]:
    if hasattr(model, "steps") and len(model) > 1:
        return list(model[:-1].get_feature_names_out())
    last = model[-1] if hasattr(model, "steps") else model
    known = (getattr(last, name, None) for name in ("feature_names_", "feature_names_in_"))
    return next((list(map(str, names)) for names in known if names is not None), [f"x{at}" for at in range(number)])


def tree_path(model: Any, row: Any, names: Sequence[str] | None = None) -> list[str]:
    """The conditions that lead one row to its leaf in a scikit-learn tree, alone or ending a pipeline."""
    is_pipeline = hasattr(model, "steps")
    last = model[-1] if is_pipeline else model
    if not hasattr(last, "tree_") or not isinstance(row, Sized) or len(row) != 1:
        raise InputError("A path needs one fitted decision tree, and a frame of one row.")
    nodes = last.decision_path(model[:-1].transform(row) if is_pipeline and len(model) > 1 else row).indices
    tree, names = last.tree_, names or _features(model, last.n_features_in_)
    return [
        f"{names[tree.feature[node]]} is {'at most' if child == tree.children_left[node] else 'above'} "
        f"{amount(tree.threshold[node], 4)}"
        for node, child in itertools.pairwise(nodes)
    ]
