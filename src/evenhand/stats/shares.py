"""The means of a group and of the rest, where each row has only a share of the group."""

from typing import Any

import numpy as np

from evenhand.stats.estimates import Floats, divide
from evenhand.stats.regression import leaving_out


def means_by_share(share: Floats, total: Floats, weight: Floats, clusters: Any) -> tuple[Floats, Floats]:
    """The group's mean of `total` per unit of `weight`, and the rest's.

    Rows: the whole book, then without each cluster. Columns: by weighting with the share; by the slope on it; and by
    the slope within clusters, with what that leaves over weighted by the share.
    """
    sums = [np.bincount(clusters, part) for part in (weight, weight * share, weight * share**2, total, total * share)]
    w, wb, wbb, y, yb, *within = leaving_out(np.column_stack([*sums, *_centred(*sums)])).T
    slope, slope_within = (
        divide(product, np.where(spread > 1e-12 * w, spread, 0))
        for spread, product in (_centred(w, wb, wbb, y, yb), within)
    )
    # One share for everyone would give a weighted gap of exactly zero, whatever the truth.
    own, rest = divide(yb, wb) + 0 * slope, divide(y - yb, w - wb)
    intercept, mixed = divide(y - slope * wb, w), slope_within * (wb - wbb)
    return (
        np.column_stack([own, intercept + slope, own + divide(mixed, wb)]),
        np.column_stack([rest, intercept, rest - divide(mixed, w - wb)]),
    )


def _centred(w: Any, wb: Any, wbb: Any, y: Any, yb: Any) -> tuple[Floats, Floats]:
    """The share's sum of squares about its mean, and its sum of products with the total."""
    return wbb - divide(wb**2, w, 0.0), yb - divide(y * wb, w, 0.0)
