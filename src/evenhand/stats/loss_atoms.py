"""Distributions of one policy-year's loss, cut into atoms that keep their mean and expected shortfall exactly.

Parameters are profiles × groups. Each function returns losses and joint probabilities, as profiles × groups × cells.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from scipy import special

from evenhand.stats.estimates import Floats, divide
from evenhand.stats.roots import increasing_root

CELLS = 16
"""Cells in the tail; the body has half as many. The premium's error falls as the square of this."""
_STEP = 1 / 256
_GRID = np.arange(-30, 10, _STEP)

Tails = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From losses y (profiles × points) to P(Y > y), E[Y; Y > y] and y times the density, for each group."""


def poisson_gamma(
    chances: Floats, frequency: Floats, shape: float, scale: Floats, alpha: float, cells: int = CELLS
) -> tuple[Floats, Floats]:
    """A Poisson number of gamma claims."""

    weights = []
    for claims in itertools.count(1):
        # Each sum stops at its own remaining mass, so that no profile depends on its batch.
        is_needed = (special.pdtrc(claims - 1, frequency) > 1e-12) | (claims == 1)
        if not is_needed.any():
            break
        weights.append(is_needed * np.exp(special.xlogy(claims, frequency) - frequency - special.gammaln(claims + 1)))

    def tails(losses: Floats) -> tuple[Floats, Floats, Floats]:
        logs = np.log(np.maximum(losses[:, None, :] / scale[:, :, None], 1e-300))
        place, offset = np.divmod(np.clip((logs - _GRID[0]) / _STEP + 1, 0, len(_GRID)), 1)
        pieces = np.zeros((*logs.shape, 8))
        for claims, weight in enumerate(weights, start=1):
            pieces += weight[:, :, None, None] * _gamma_tails(claims * shape).take(place.astype(np.intp), axis=0)
        survival, partial = (
            ((c[3] * offset + c[2]) * offset + c[1]) * offset + c[0] for c in np.split(np.moveaxis(pieces, -1, 0), 2)
        )
        slope = (3 * pieces[..., 3] * offset + 2 * pieces[..., 2]) * offset + pieces[..., 1]
        return survival, partial * scale[:, :, None], -slope / _STEP

    spread = (scale * np.sqrt((1 + shape * frequency) * max(1.0, shape))).max(axis=1, keepdims=True)
    start = (frequency * shape * scale).max(axis=1, keepdims=True) + spread
    quantile = _quantile(tails, chances, alpha, start)
    # If few policies claim at all, the quantile is zero and all claims are in the tail.
    quantile = np.where((chances * -np.expm1(-frequency)).sum(axis=1, keepdims=True) > 1 - alpha, quantile, 0.0)
    tail = quantile - 3 * spread * np.log1p(-np.arange(cells) / cells)
    return _cells(tails, chances, np.hstack([quantile * np.arange(cells // 2) / (cells // 2), tail]))


@functools.lru_cache(maxsize=128)
def _gamma_tails(shape: float) -> Floats:
    """P(G > z) and E[G; G > z] for a gamma of scale 1, as cubics in log z: a row of 8 coefficients for each step.

    Every profile has the same shapes, and the table is twenty times as quick as the function, to 8 digits. Its first
    and last rows are for sizes below and above the grid.
    """
    from scipy import interpolate

    sizes, halves = np.exp(_GRID), []
    for each, mean in ((shape, 1.0), (shape + 1, shape)):
        values = mean * special.gammaincc(each, sizes)
        slopes = -mean * np.exp(each * _GRID - sizes - special.gammaln(each))
        cubics = interpolate.CubicHermiteSpline(np.arange(len(_GRID)), values, slopes * _STEP).c[::-1].T
        halves.append(np.vstack([[mean, 0, 0, 0], cubics, np.zeros(4)]))
    return np.hstack(halves)


def tweedie_parts(cost: Floats, power: float, dispersion: float) -> tuple[Floats, float, Floats]:
    """The frequency, shape and scale of a Tweedie distribution with a power between 1 and 2."""
    frequency = cost ** (2 - power) / (dispersion * (2 - power))
    return frequency, (2 - power) / (power - 1), dispersion * (power - 1) * cost ** (power - 1)


def limited_lognormal(
    chances: Floats, cost: Floats, sigma: float, limit: float, alpha: float, cells: int = CELLS
) -> tuple[Floats, Floats]:
    """A lognormal loss paid up to a `limit`, placed so that the payment's mean is `cost`, which must be below it."""

    def below_limit(location: Floats) -> Floats:
        return np.asarray(
            np.exp(location + sigma**2 / 2 + special.log_ndtr((np.log(limit) - location) / sigma - sigma))
        )

    def excess(location: Floats) -> tuple[Floats, Floats]:
        paid = below_limit(location) + limit * special.ndtr((location - np.log(limit)) / sigma)
        return paid - cost, below_limit(location)

    least = np.log(cost) - sigma**2 / 2
    location = increasing_root(excess, least, least - 1, np.log(limit) + 40 * sigma, tolerance=1e-13)[:, :, None]
    at_limit = limit * special.ndtr((location - np.log(limit)) / sigma)

    def tails(losses: Floats) -> tuple[Floats, Floats, Floats]:
        z = (np.log(np.maximum(losses, 1e-300))[:, None, :] - location) / sigma
        below = np.exp(location + sigma**2 / 2 + special.log_ndtr(z - sigma))
        return (
            special.ndtr(-z),
            below_limit(location) - below + at_limit,
            np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / sigma,
        )

    quantile = np.minimum(_quantile(tails, chances, alpha, cost.max(axis=1, keepdims=True)), limit)
    tail = quantile * (limit / quantile) ** (np.arange(cells + 1) / cells)
    losses, masses = _cells(tails, chances, np.hstack([quantile * np.arange(cells // 2) / (cells // 2), tail]))
    losses[:, :, -1] = limit
    return losses, masses


def scenarios(chances: Floats, cost: Floats, multiples: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """The expected loss times one of some multiples, whose mean is 1."""
    return cost[:, :, None] * multiples, chances[:, :, None] * probabilities


def _quantile(tails: Tails, chances: Floats, alpha: float, start: Floats) -> Floats:
    """The α-quantile of the mixture over groups, sought in logs."""

    def gap(log_loss: Floats) -> tuple[Floats, Floats]:
        survival, _, density = ((chances[:, :, None] * part).sum(axis=1) for part in tails(np.exp(log_loss)))
        survival = np.maximum(survival, 1e-300)
        return np.log(1 - alpha) - np.log(survival), density / survival

    return np.exp(increasing_root(gap, np.log(start), np.log(start) - 40, np.log(start) + 20, tolerance=1e-11))


def _cells(tails: Tails, chances: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """An atom for no loss, and one at the conditional mean of each cell. `edges` start at 0; the last cell is open."""
    survival, partial, _ = tails(edges)
    mass, amount = (np.maximum(-np.diff(values, append=0.0), 0) for values in (survival, partial))
    lower, upper = edges[:, None, :], np.hstack([edges[:, 1:], np.full((len(edges), 1), np.inf)])[:, None, :]
    losses = np.clip(divide(amount, mass, 0.0), lower, upper)
    nothing = np.maximum(1 - survival[:, :, :1], 0)
    return np.concatenate([0 * nothing, losses], axis=2), chances[:, :, None] * np.concatenate([nothing, mass], axis=2)
