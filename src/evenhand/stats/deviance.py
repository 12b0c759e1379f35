"""How far prices are from outcomes, row by row."""

import numpy as np
from scipy import special

from evenhand.stats.estimates import CRITICAL_Z, Floats, divide


def deviances(kind: str | None, outcome: Floats, price: Floats, exposure: Floats) -> Floats:
    """Each row's Tweedie (power 1.5), Poisson or Bernoulli deviance, for amounts, counts or 0/1 outcomes.

    Recoveries count as no claim, and rows without exposure count for nothing. Prices are kept off zero.
    """
    outcome, price = np.maximum(outcome, 0), np.maximum(price, 1e-6 * np.average(price, weights=exposure))
    expected = np.where(exposure > 0, price * exposure, 1.0)
    if kind == "amount":
        terms = 4 * (outcome / np.sqrt(price) + exposure * np.sqrt(price) - 2 * np.sqrt(exposure * outcome))
    else:
        terms = 2 * special.kl_div(outcome, expected)
    if kind == "binary":
        # In a weighted sample a row stands for several: as many trials as its exposure or its outcome.
        trials = np.maximum(np.maximum(np.ceil(exposure), outcome), 1)
        terms += 2 * special.kl_div(trials - outcome, np.maximum(trials - expected, 1e-6))
    return np.where(exposure > 0, terms, 0.0)


def relative_change(new: Floats, old: Floats) -> tuple[float, float, float]:
    """The change in a total as a share of the old one, with a normal interval from the paired rows."""
    change = new - old
    margin = CRITICAL_Z * np.sqrt(len(change)) * change.std()
    estimate, low, high = divide(change.sum() + np.array([0, -margin, margin]), old.sum()).tolist()
    return estimate, low, high
