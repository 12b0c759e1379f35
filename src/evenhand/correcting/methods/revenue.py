"""Brings capped prices to a target revenue."""

import numpy as np

from evenhand.errors import InputError
from evenhand.stats.estimates import Floats
from evenhand.stats.roots import increasing_root


def neutral_scale(wanted: Floats, low: Floats, high: Floats, weight: Floats, target: float) -> float:
    """The factor on the wanted prices at which, once capped, they bring in the target."""

    def shortfall(log_scale: Floats) -> tuple[Floats, Floats]:
        scaled = np.exp(log_scale) * wanted
        free = (low < scaled) & (scaled < high)
        excess = weight @ np.clip(scaled, low, high) / target - 1
        return np.array([0.0 if abs(excess) < 1e-13 else excess]), np.array([weight[free] @ scaled[free] / target])

    log_scale = increasing_root(shortfall, np.zeros(1), -20.0, 20.0, tolerance=1e-13)
    if abs(missed := shortfall(log_scale)[0].item()) > 1e-9:
        raise InputError(
            f"Within the caps, revenue misses its target by {abs(missed):.1%}. Widen them, or change --revenue."
        )
    return float(np.exp(log_scale.item()))
