"""The noise of claims in any figure that is, to first order, a weighted sum of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.stats.estimates import Floats, divide


def claims_variance(slopes: Floats, actual: Floats, expected: Floats, price: Floats, units: NDArray[np.intp]) -> Floats:
    """The variance of Σ slope × (actual − expected), for each column of `slopes`. Rows of one unit vary together.

    The sandwich estimate is too small whenever no large claim happened to fall where the slopes are steep. So the
    book's squared claims are also spread over the rows as chance would spread them, and the larger variance is taken.
    """
    misses, weight = actual - expected, expected * _claim_size(actual, price)
    by_unit: Any = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
    seen = ((by_unit @ (slopes * misses[:, None])) ** 2).sum(axis=0)
    mean_slopes = divide(by_unit @ (slopes * expected[:, None]), (by_unit @ expected)[:, None], 0.0)
    spread = ((by_unit @ misses) ** 2).sum() * divide((by_unit @ weight) @ mean_slopes**2, weight.sum(), 0.0)
    return np.asarray(np.maximum(seen, spread))


def _claim_size(actual: Floats, price: Floats) -> Floats:
    """How each row's claims compare in size, as a power of the price: 0 in motor, and near 1 with sums insured."""
    paid = (actual > 0) & (price > 0)
    if paid.sum() < 2:
        return np.ones_like(price)
    x, y = np.log(price[paid]), np.log(actual[paid])
    x -= x.mean()
    return np.asarray(price ** np.clip(divide(x @ y, x @ x * (x @ x > 1e-12), 0.0), 0, 1))
