"""Applicants whose referrals are unequal through two inputs, for trying remedies on people who had no part in them."""

import numpy as np
import polars as pl

FACTORS = ["signal", "mixed", "proxy", "channel"]
ROLES = {
    "score": "score",
    "decision": "referred",
    "adverse": True,
    "outcome": "misstated",
    "protected": ["group"],
    "factors": FACTORS,
}


def applicants(rng, size, groups=2, bias=1.0):
    """`signal` tells only of honesty, `proxy` only of the group, and `mixed` of both. `channel` tells nothing.

    The groups lie evenly from "a" to the last, which misstates more often. With no `bias`, they are all alike.
    """
    group = rng.integers(groups, size=size)
    place = bias * group / (groups - 1)
    misstated = rng.random(size) < 0.1 + 0.2 * place
    signal, mixed = rng.normal(0.8 * misstated), rng.normal(1.0 * misstated + 0.8 * place)
    proxy = rng.normal(1.5 * place)
    score = signal + mixed + 0.3 * proxy
    columns = {"signal": signal, "mixed": mixed, "proxy": proxy, "channel": rng.choice(["agent", "bank", "web"], size)}
    labels = np.array(list("abcdefgh"))[group]
    return pl.DataFrame({"group": labels, **columns, "score": score, "referred": score > 2, "misstated": misstated})


def ratio(rows, selected, parity="false_positive_rate"):
    """The highest rate of a group over the lowest."""
    rows = rows.with_columns(selected=pl.Series(selected))
    counted = rows if parity == "selection_rate" else rows.filter(misstated=parity == "true_positive_rate")
    rates = counted.group_by("group").agg(pl.mean("selected"))["selected"]
    return rates.max() / rates.min()
