"""Whether one price is nearer the outcomes than another."""

from collections.abc import Callable

import numpy as np

from evenhand.stats.estimates import CRITICAL_Z, Floats, divide
from evenhand.stats.influence import by_unit
from evenhand.stats.lift import Pair

Deviances = Callable[[Floats, Floats, Floats], Floats]
"""Each row's deviance, from its outcome, price and exposure."""


def deviance_change(pair: Pair, deviances: Deviances) -> tuple[float, tuple[float, float, float]]:
    """The new price's total deviance, and its change from the old one's as a share, with an interval.

    Each price is first brought to the level of the claims, so that a loading is no error. The variance is that of the
    paired policyholders, or that which large claims would have given had they fallen elsewhere, if that is greater.
    """
    prices = [divide(price * pair.claims.sum(), pair.exposure @ price, 1.0) for price in (pair.new, pair.old)]
    new, old = (deviances(pair.claims, price, pair.exposure) for price in prices)
    change = float(divide(new.sum() - old.sum(), old.sum()))
    seen = (by_unit(pair.units, new - (1 + change) * old) ** 2).sum()

    def difference(claims: Floats) -> Floats:
        return deviances(claims, prices[0], pair.exposure) - deviances(claims, prices[1], pair.exposure)

    # The difference of two deviances is linear in the claim. A rise in all claims alike only moves the level.
    expected = pair.expected
    slopes = divide(difference(expected) - difference(0 * expected), expected, 0.0)
    unseen = pair.variance(slopes - np.average(slopes, weights=expected))
    margin = float(divide(CRITICAL_Z * np.sqrt(max(seen, unseen)), old.sum()))
    return float(new.sum()), (change, change - margin, change + margin)
