"""The rates that can be made from decisions and outcomes, each defined once."""

from typing import NamedTuple

import numpy as np

from evenhand.stats.estimates import Floats
from evenhand.stats.rates import Rates

TN, FN, PASSED_UNKNOWN, FP, TP, SELECTED_UNKNOWN = CELLS = range(6)
"""A row's cell is three times its decision, plus its outcome or 2 if that is unknown."""


class Rate(NamedTuple):
    """The cells that count as hits and as misses; and whom the rate is taken among."""

    hits: tuple[int, ...]
    misses: tuple[int, ...]
    among: str


RATES = {
    "selection_rate": Rate((FP, TP, SELECTED_UNKNOWN), (TN, FN, PASSED_UNKNOWN), "people"),
    "base_rate": Rate((TP, FN), (TN, FP), "known outcomes"),
    "true_positive_rate": Rate((TP,), (FN,), "positive outcomes"),
    "false_negative_rate": Rate((FN,), (TP,), "positive outcomes"),
    "false_positive_rate": Rate((FP,), (TN,), "negative outcomes"),
    "true_negative_rate": Rate((TN,), (FP,), "negative outcomes"),
    "positive_predictive_value": Rate((TP,), (FP,), "known outcomes among those selected"),
    "false_discovery_rate": Rate((FP,), (TP,), "known outcomes among those selected"),
    "negative_predictive_value": Rate((TN,), (FN,), "known outcomes among those not selected"),
    "false_omission_rate": Rate((FN,), (TN,), "known outcomes among those not selected"),
    "accuracy": Rate((TP, TN), (FP, FN), "known outcomes"),
    "error_rate": Rate((FP, FN), (TP, TN), "known outcomes"),
    "false_positives_per_head": Rate((FP,), (TP, TN, FN), "known outcomes"),
    "false_negatives_per_head": Rate((FN,), (TP, TN, FP), "known outcomes"),
    "false_positive_share_of_errors": Rate((FP,), (FN,), "errors"),
    "unknown_outcome_rate": Rate((PASSED_UNKNOWN, SELECTED_UNKNOWN), (TN, FN, FP, TP), "people"),
}


def rates_of(names: list[str], weight: Floats, products: Floats) -> Rates:
    """Some rates (axis 0) for some groups, from their weight by cell and the sums of products of cells' weights."""
    sides = zip(*((RATES[name].hits, RATES[name].misses) for name in names), strict=True)
    hits, misses = (np.array([[cell in cells for cell in CELLS] for cells in side], float) for side in sides)

    def paired(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.einsum("mi,gij,mj->mg", first, products, second))

    return Rates.of(
        hits @ weight.T, misses @ weight.T, paired(hits, hits), paired(hits, misses), paired(misses, misses)
    )
