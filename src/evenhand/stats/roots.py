"""Many one-dimensional roots at once.

SciPy's elementwise solver takes neither a slope nor a warm start, and the intervals for claims nest one
solve inside another, where both matter.
"""

from collections.abc import Callable

import numpy as np

from evenhand.stats.estimates import Floats


def increasing_root(
    function: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    low: Floats | float,
    high: Floats | float,
    *,
    tolerance: float,
) -> Floats:
    """Where each of several increasing functions crosses zero, or the bound nearest to it.

    `function` returns values and slopes. Newton's step is taken while it stays in the bracket and keeps
    shrinking; otherwise the bracket is halved, so every element converges.
    """
    point = np.clip(start, low, high)
    last_step = step = np.full(point.shape, np.inf)
    done = np.zeros(point.shape, dtype=bool)
    while not done.all():
        value, slope = function(point)
        low, high = np.where(value < 0, point, low), np.where(value < 0, high, point)
        with np.errstate(all="ignore"):
            newton = np.where(value == 0, point, point - value / slope)
        trusted = (low <= newton) & (newton <= high) & (np.abs(newton - point) <= last_step / 2)
        target = np.where(done, point, np.where(trusted, newton, (low + high) / 2))
        last_step, step, point = step, np.abs(target - point), target
        done |= ~(step > tolerance)
    return point
