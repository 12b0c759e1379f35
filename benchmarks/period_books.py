"""Books that run over quarters, with all that could fake a gap: late claims, rate changes and a drifting mix."""

import numpy as np
import polars as pl

ROLES = {"price": "premium", "outcome": "claims", "protected": ["sex"], "period": "quarter", "id": "none"}
DECIDING = {"decision": "referred", "outcome": "fraud", "protected": ["sex"], "period": "quarter", "id": "none"}
FACTORS = ["region", "age"]
REPORTED = (0.3, 0.6, 0.8, 0.95)
"""The share of a quarter's claims that are known at its end, and at each of the next three."""


def quarter(number):
    return f"{2024 + number // 4}Q{number % 4 + 1}"


def history(rng, size=5_000, *, quarters=12, drift=0.0, rise=0.0, loading=1.0, stays=0.0, frequency=0.1, spread=1.0):
    """Every quarter's policies with their final claims. `known` gives what an insurer has at some time.

    Args:
        size: The policies in a quarter.
        drift: Women's share of new policies moves evenly from 40% less this to 40% plus this.
        rise: What rates go up by in each quarter.
        loading: What women pay over their due: one number, or one for each quarter.
        stays: The share of policyholders who stay for the next quarter, and keep a risk that is not rated.
    """
    parts, loadings, people = [], np.broadcast_to(loading, quarters), {}
    for at, women in enumerate(0.4 + drift * np.linspace(-1, 1, quarters)):
        new = {
            "holder": at * size + np.arange(size),
            "is_woman": rng.random(size) < women,
            "region": rng.integers(0, 4, size),
            "age": rng.integers(18, 70, size) + at,
            "hidden": rng.gamma(1.0, 1.0, size) if stays else np.ones(size),
        }
        is_kept = rng.random(size) < stays
        people = {name: np.where(is_kept, people.get(name, each), each) for name, each in new.items()}
        rate = frequency * 1.15 ** (people["region"] - 1.5) * np.where(people["age"] < 30, 1.3, 0.95)
        price = rate * 1000 * np.exp(spread**2 / 2) * 1.3 * (1 + rise) ** at
        has_claim = rng.random(size) < rate * people["hidden"]
        fraud = rng.random(size) < 0.2
        columns = people | {
            "at": np.full(size, at),
            "premium": price * np.where(people["is_woman"], loadings[at], 1),
            "claims": has_claim * 1000 * rng.lognormal(0, spread, size),
            "delay": np.searchsorted(REPORTED, rng.random(size)),
            "fraud": fraud,
            "referred": rng.random(size)
            < np.where(fraud, 0.5, 0.05 * people["hidden"] * np.where(people["is_woman"], loadings[at], 1))
            * (1 + rise) ** at,
        }
        parts.append(pl.DataFrame(columns).with_columns(quarter=pl.lit(quarter(at))))
    sex = pl.when("is_woman").then(pl.lit("F")).otherwise(pl.lit("M"))
    return pl.concat(parts).with_columns(sex=sex, region=pl.format("r{}", "region")).drop("is_woman", "hidden")


def known(rows, quarters, *, late=True):
    """The file at the end of so many quarters. With `late`, some claims have not come in yet."""
    rows = rows.filter(pl.col("at") < quarters)
    return rows.with_columns(pl.col("claims") * (pl.col("at") + pl.col("delay") < quarters)) if late else rows
