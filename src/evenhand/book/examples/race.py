"""Applicants for life cover, with names and ZIP codes, whose race only the generator knows."""

from typing import Any

import numpy as np
import polars as pl

from evenhand.book.examples.people import invented_people

RACE_ROLES: dict[str, Any] = {
    "score": "score",
    "threshold": 590,
    "adverse": True,
    "outcome": "misstated",
    "surname": "surname",
    "first_name": "first_name",
    "zip_code": "zip_code",
    "factors": ["age", "tobacco_use", "weight_gap"],
    "external": ["credit_score"],
    "controls": ["age", "tobacco_use"],
}
CREDIT_BY_RACE = {"Black": -38, "Hispanic": -10, "American Indian or Alaska Native": -25, "Multiple": -15}


def race_book(people: int = 80_000, *, seed: int = 0) -> pl.DataFrame:
    """A generated book in which honest Black applicants are referred about 1.4 times as often as honest White ones.

    Every race misstates as often. The score is linear and never reads race, but it reads a credit score, which here
    differs by race among neighbours and says nothing of honesty. `true_race` is there to check the audit against.
    """
    rng = np.random.default_rng(seed)
    rows = invented_people(rng, people).rename({"race": "true_race"})
    age, smokes, misstated = rng.integers(20, 66, people), rng.random(people) < 0.12, rng.random(people) < 0.1
    credit = np.rint(rng.normal(700 + rows["true_race"].replace_strict(CREDIT_BY_RACE, default=0).to_numpy(), 60))
    weight_gap = (3 * rng.normal(misstated)).round(1)  # Kilograms expected from records, less those declared.
    score = np.rint(500 + 25 * weight_gap + 0.55 * (700 - credit) + 2 * (age - 42) + 60 * smokes)
    return rows.with_columns(
        age=age,
        tobacco_use=smokes,
        weight_gap=weight_gap,
        credit_score=credit.astype(np.int64),
        score=score.astype(np.int64),
        misstated=misstated,
    )


def truth_of(rows: pl.DataFrame) -> str:
    """What the audit should find."""
    honest = rows.filter(~pl.col("misstated")).group_by("true_race")
    referred = dict(honest.agg((pl.col("score") >= RACE_ROLES["threshold"]).mean()).rows())
    ratio = referred["Black"] / referred["White"]
    return (
        'These people are invented, and the audit did not read the column "true_race". By that column, honest Black '
        f"applicants are referred {ratio:.2f} times as often as honest White ones. Weighting each person by their "
        "chances gives the lowest of the other estimates, which a tolerance of 1.25 would pass."
    )
