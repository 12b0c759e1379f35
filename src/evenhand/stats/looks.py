"""The spending rule by which a book may be audited again and again, and intervals made wider.

The shares of all looks add up to 1, so by Boole's inequality the chance of any false flag over all of them is that of
one audit. Nothing is assumed of how the looks' data overlap: they may grow, be fresh, or be restated.
"""

import math

from scipy import special

from evenhand.stats.estimates import CRITICAL_Z, LEVEL

EVEN_LOOKS, EVEN_SHARE = 12, 1 / 16


def share_of(look: int) -> float:
    """The share of the error that a look, counted from 1, may spend."""
    return EVEN_SHARE if look <= EVEN_LOOKS else spent_by(look) - spent_by(look - 1)


def spent_by(look: int) -> float:
    """The shares of all the looks up to one. What the even looks leave falls off as one over the number."""
    return look * EVEN_SHARE if look <= EVEN_LOOKS else 1 - (1 - EVEN_LOOKS * EVEN_SHARE) * EVEN_LOOKS / look


def widening_for(share: float) -> float:
    """How many times as wide an interval must be, to miss only that share as often."""
    return float(-special.ndtri(share * (1 - LEVEL) / 2) / CRITICAL_Z)


def stretched(estimate: float, end: float, times: float, *, is_ratio: bool) -> float:
    """An end of an interval, so many times as far from the estimate. For a ratio, that is in logs."""
    if not is_ratio:
        return estimate + times * (end - estimate)
    if not (0 < estimate < math.inf):
        # An end that rests on no event moves with the log of the chance, and so with the square of the margin.
        return end * times**2 if estimate <= 0 else end / times**2
    return estimate * math.exp(min(times * math.log(end / estimate), 700)) if end > 0 else 0.0


def weakened(p_value: float, times: float) -> float:
    """A two-sided p-value, had the error been so many times as large."""
    return float(2 * special.ndtr(special.ndtri(p_value / 2) / times))
