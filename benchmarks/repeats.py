"""Fair books in which a person has several rows. The key that shows it is in the book, and not among the roles."""

from typing import Any

import numpy as np
import polars as pl

Book = tuple[pl.DataFrame, dict[str, Any]]


def _rows_of(rng: np.random.Generator, people: int, most: int) -> np.ndarray:
    """Each row's person, shuffled, with from 1 to `most` rows each."""
    return rng.permutation(np.repeat(np.arange(people), rng.integers(1, most + 1, people)))


def repeated_referrals(rng: np.random.Generator, *, people: int = 1_000, most: int = 9, key: str = "k7") -> Book:
    """One referral for each person, which ignores sex. Every ratio of error rates is 1."""
    misstated = rng.random(people) < 0.25
    each = {
        key: rng.choice(10**7, people, replace=False),
        "sex": rng.choice(["F", "M"], people),
        "misstated": misstated,
        "referred": rng.random(people) < np.where(misstated, 0.65, 0.2),
    }
    roles = {"decision": "referred", "outcome": "misstated", "adverse": True, "protected": ["sex"]}
    return pl.DataFrame(each)[_rows_of(rng, people, most)], roles


def renewed_policies(rng: np.random.Generator, *, people: int = 2_000, most: int = 9, key: str = "k7") -> Book:
    """Years of cover at the expected cost, with a lasting risk that the tariff cannot see. Loss ratios are equal."""
    person = _rows_of(rng, people, most)
    age = rng.integers(18, 75, people)[person] + rng.integers(0, most, len(person))
    frequency = 0.3 * rng.lognormal(0, 0.3, people)[person] * np.where(age < 26, 1.5, 1)
    claims = rng.poisson(frequency * rng.gamma(0.4, 2.5, people)[person])
    rows = {
        key: np.char.add("P-", rng.choice(10**7, people, replace=False).astype(str))[person],
        "sex": rng.choice(["F", "M"], people)[person],
        "age": age,
        "premium": np.round(1_000 * frequency, 2),
        "claims": np.round(rng.gamma(2 * claims, 500), 2),
    }
    return pl.DataFrame(rows), {"price": "premium", "outcome": "claims", "protected": ["sex"], "factors": ["age"]}


def single_policies(rng: np.random.Generator, *, rows: int = 5_000) -> Book:
    """A row for each person, and columns that repeat as a key would, under names that give nothing away."""
    is_man, born = rng.random(rows) < 0.5, rng.integers(0, 18_000, rows)
    place, band, cover = rng.integers(0, rows // 5, rows), rng.integers(0, 12, rows), rng.integers(0, 8, rows)
    premium = np.round(300 * 1.13**band * 1.31**cover * np.where(is_man, 1.2, 1)).astype(int)
    columns = {
        "sex": np.where(is_man, "M", "F"),
        "race": np.where(rng.random(rows) < rng.beta(0.15, 0.3, rows)[place], "B", "W"),
        "age": 18 + born // 365,
        "band": band,
        "cover": cover,
        "premium": premium,
        "claims": np.round(rng.gamma(rng.poisson(0.2, rows), 5 * premium), 2),
        "c1": 10_000 + place,
        "c2": born,
        "c3": premium * 112,
        "c4": 1_000 * np.round(rng.lognormal(5, 0.8, rows)).astype(int),
        "c5": np.char.add("T", rng.permutation(192)[(band * 8 + cover) * 2 + is_man].astype(str)),
        "c6": (np.datetime64("2020-01-01") + rng.integers(0, 900, rows)).astype(str),
    }
    book = pl.DataFrame(columns).sort("sex").with_row_index("c7").with_columns(c8=pl.col("c7") // 10)
    return book, {"price": "premium", "outcome": "claims", "protected": ["sex"], "factors": ["band", "cover"]}
