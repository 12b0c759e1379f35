"""Guesses roles from column names, only ever to show the user a command to check."""

import re
from collections.abc import Sequence

from evenhand.io.text import fold

_HINTS = {
    "exposure": ("expo", "years", "duration", "weight"),
    "claim_count": ("claim.?count", "claim.?nb", "n(um)?.?claims"),
    "price": ("^prem(ium|tot)$", "price", "prem", "tariff"),
    "outcome": ("amount", "incurred", "paid", "payment", "loss", "^claims$", "outcome"),
    "score": ("score", "probab"),
    "decision": ("decision", "approv", "accept", "declin", "^refer(red|ral)"),
    "protected": ("sex", "gender", "race", "ethnic", "religio", "disab"),
}


def suggest_roles(names: Sequence[str]) -> dict[str, str]:
    """For each role, the first column whose name hints at it, trying stronger hints first."""
    found: dict[str, str] = {}
    for role, hints in _HINTS.items():
        free = [name for name in names if name not in found.values()]
        if matches := [name for hint in hints for name in free if re.search(hint, fold(name))]:
            found[role] = matches[0]
    return found
