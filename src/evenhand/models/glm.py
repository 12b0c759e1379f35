"""Generalised linear models on banded factors, with credibility for each factor estimated from the data."""

import math
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg, special

from evenhand.errors import InputError
from evenhand.models.coding import Codes, NumberCoding, Term, size
from evenhand.models.design import Design
from evenhand.stats.estimates import Floats, divide

Family = Literal["poisson", "tweedie", "gamma", "binomial"]
_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}

_VAGUE = 1 / 2.0**2
"""The precision of a prior that only keeps the effect of a level without claims finite."""
_FIRST = 1 / 0.5**2
_CAUTION = 1.4
"""The first fit chases large claims, and so understates the noise. Credibility is judged against this much more."""
_COLLAPSE = 10
"""If the dispersion falls this many times from one fit to the next, it was the prior's own pull and not noise."""
_MOST_FOR_LABELS, _MOST_FOR_BANDS = 1 / 0.02**2, 1 / 0.002**2


class Fit(NamedTuple):
    """On the scale of the link. `effects` has an array for each block of the design."""

    intercept: float
    effects: list[Floats]


class _Prior(NamedTuple):
    block: slice
    shape: Floats
    rank: int
    most: float


def fit_glm(
    design: Design,
    terms: Sequence[Term],
    family: Family,
    total: Floats,
    weight: Floats,
    units: Codes,
    spared: Floats | None = None,
) -> Fit:
    """Fit `total` per unit of `weight`. Blocks of the design beyond `terms` get no credibility weighting.

    Labels are shrunk towards their mean, and bands towards a smooth curve, as far as the marginal likelihood asks.
    Rows that share one of `units` are not independent, which the dispersion allows for.
    The rows of `spared` are patterns of effects that are not shrunk at all.
    """
    from glum import GeneralizedLinearRegressor, TweedieDistribution
    from sklearn.exceptions import ConvergenceWarning

    unit = 1.0 if family == "binomial" else total.sum() / weight.sum()
    total, weight = total / unit / weight.mean(), weight / weight.mean()
    # Merging equal rows pays only if there are many.
    is_coarse = math.prod(design.sizes) < 1000 * len(weight)
    cells, which = design.cells if is_coarse else (design, np.arange(len(weight)))
    cell_weight = np.bincount(which, weight).astype(np.float64)
    rate = divide(np.bincount(which, total), cell_weight, 0.0)
    mean = total.sum() / weight.sum()
    if np.ptp(rate[cell_weight > 0]) <= 1e-12 * mean:
        # One rate everywhere is its own exact fit, and glum refuses it.
        level = np.clip(special.logit(mean), -30, 30) if family == "binomial" else np.log(mean * unit)
        return Fit(float(level), [np.zeros(levels) for levels in design.sizes])
    model = GeneralizedLinearRegressor(
        family=family if family == "binomial" else TweedieDistribution(_POWERS[family]),
        link="logit" if family == "binomial" else "log",
        alpha=1.0,
        l1_ratio=0.0,
        solver="irls-ls",
        gradient_tol=1e-7,
        warm_start=True,
    )

    def refit(penalty: Floats) -> tuple[Floats, float]:
        """Each cell's information, and the dispersion, after a fit with a penalty in units of the dispersion."""
        model.set_params(P2=penalty / weight.sum() + 1e-9 * np.eye(len(penalty)))
        with warnings.catch_warnings():
            # The line search also fails at the optimum itself. Whether the fit converged is tested below.
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(cells.matrix, rate, sample_weight=np.maximum(cell_weight, 1e-12))
        if model.n_iter_ >= model.max_iter and model.diagnostics_[-1]["convergence"] > 1e-4:
            raise InputError(f"The {family} model did not converge. Name fewer factors, or give a model of your own.")
        link = model.intercept_ + cells.predict(model.coef_)
        mean = special.expit(link) if family == "binomial" else np.exp(link)
        slope = np.ones_like(mean) if family == "binomial" else mean ** (1 - _POWERS[family])
        information = cell_weight * slope * mean * (1 - mean if family == "binomial" else 1)
        scores = np.bincount(units, (total - weight * mean[which]) * slope[which])
        return information, float(scores @ scores / information.sum())

    priors = [prior for term, block in zip(terms, design.blocks, strict=False) if (prior := _prior(term, block))]
    width = sum(design.sizes)
    # Before any fit, the dispersion is that around the overall mean.
    rough = (np.bincount(units, total - weight * mean) ** 2).sum() / (
        weight.sum() * (mean * (1 - mean) if family == "binomial" else 1)
    )
    first = rough * _penalty(width, priors, np.full(len(priors), _FIRST))
    information, dispersion = refit(first)
    gram, dispersion = cells.centred_gram(information), _CAUTION * max(dispersion, 1e-9)
    precisions = _credibility(gram / dispersion, (gram + first) @ model.coef_ / dispersion, priors)
    penalty = dispersion * _sparing(_penalty(width, priors, precisions), spared)
    left = _CAUTION * refit(penalty)[1]
    # Groups that the factors separate also leave no residual, and there the prior must keep the odds finite.
    if family != "binomial" and _COLLAPSE * left < dispersion:
        refit(penalty - (dispersion - left) * _VAGUE * np.eye(width))
    return Fit(float(model.intercept_ + np.log(unit)), [model.coef_[block] for block in design.blocks])


def _prior(term: Term, block: slice) -> _Prior | None:
    """The shape of a term's penalty. A few levels are cheap to estimate and get none."""
    coding, levels = term[0], size(term)
    if len(term) == 1 and isinstance(coding, NumberCoding) and coding.values is None and coding.bands > 3:
        bends = np.diff(np.eye(levels)[: coding.bands], n=2, axis=0)
        return _Prior(block, bends.T @ bends, len(bends), _MOST_FOR_BANDS)
    return _Prior(block, np.eye(levels), levels, _MOST_FOR_LABELS) if levels > 4 else None


def _penalty(width: int, priors: Sequence[_Prior], precisions: Floats) -> Floats:
    penalty = _VAGUE * np.eye(width)
    for prior, precision in zip(priors, precisions, strict=True):
        penalty[prior.block, prior.block] += precision * prior.shape
    return penalty


def _sparing(penalty: Floats, spared: Floats | None) -> Floats:
    """The penalty on what is left of the effects once the best multiples of the spared patterns are taken out."""
    if spared is None:
        return penalty
    vague = _VAGUE * np.eye(len(penalty))
    values, vectors = np.linalg.eigh(penalty - vague)
    root = vectors * np.sqrt(np.where(values > 1e-14 * values.max(), values, 0))
    # Projecting the root keeps the result positive when patterns nearly coincide. Subtracting from the square does not.
    basis = linalg.orth((spared @ root).T, rcond=math.sqrt(1e-9))
    rest = root - root @ basis @ basis.T
    return np.asarray(vague + rest @ rest.T)


def _credibility(information: Floats, score: Floats, priors: Sequence[_Prior]) -> Floats:
    """The precision of each prior, by Fellner and Schall's update on the quadratic form of the likelihood."""
    precisions = np.full(len(priors), _FIRST)
    for _ in range(12 if priors else 0):
        variance = np.linalg.inv(information + _penalty(len(score), priors, precisions))
        effects = variance @ score
        for at, (block, shape, rank, most) in enumerate(priors):
            freedom = rank - precisions[at] * (variance[block, block] * shape).sum()
            roughness = effects[block] @ shape @ effects[block]
            precisions[at] = np.clip(divide(freedom, roughness, most), _VAGUE, most)
    return precisions
