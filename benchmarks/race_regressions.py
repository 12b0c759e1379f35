"""Holds the regressions on inferred race against those of the same rows with race known.

python -m benchmarks.race_regressions [RUNS] [PEOPLE] [AREAS]
"""

import sys

import numpy as np
import polars as pl
from scipy.special import expit

import evenhand as eh
from benchmarks.race_books import EFFECTS, NAMES, UNEVEN, drawn, mix_of
from evenhand.book.portfolio import start_run
from evenhand.results.findings import to_table

MECHANISMS = {
    "fair": {},
    "race": {"race": 1.0},
    "territory": {"territory": 1.0},
    "both": {"race": 0.5, "territory": 0.5},
}
MAIN = ["Black", "Hispanic", "Asian or Pacific Islander"]
ROLES = {"price": "premium", "decision": "approved", "controls": ["age", "cover"], "external": ["credit"]}
KEYS = ["metric", "group", "segment", "scenario"]


def applications(rng, people, take_up=None, areas=None):
    """Age, cover and credit all go with race, and credit with the area too."""
    rows = drawn(rng, people, take_up=take_up, areas=areas)
    effect = rows["race"].replace_strict(EFFECTS).to_numpy()
    place = 2 * mix_of(rows["zip_code"], "zip_codes") @ np.array(list(EFFECTS.values()))
    return rows.with_columns(
        effect=effect,
        place=place,
        age=np.clip(rng.normal(48 - 6 * effect, 11), 18, 85).round(),
        cover=np.where(rng.random(len(rows)) < 0.3 + 0.2 * effect, "basic", "full"),
        credit=rng.normal(-0.5 * effect - 0.3 * place),
        luck=rng.random(len(rows)),
    )


def decided(rows, *, race=0.0, territory=0.0):
    """Prices and approvals that follow age and cover, and beyond those the part of credit that race or area gives."""
    burden = (race * rows["effect"] + territory * rows["place"]).to_numpy()
    burden = burden - 0.3 * (race + territory) * rows["credit"].to_numpy()
    age, is_basic = rows["age"].to_numpy() - 48, (rows["cover"] == "basic").to_numpy()
    return rows.with_columns(
        premium=pl.col("cost") + 1000 * np.exp(0.015 * age) - 200 * is_basic + 150 * burden - 700,
        approved=pl.col("luck") < expit(1.2 - 0.03 * age - 0.3 * is_basic - 0.5 * burden),
    )


def measured(rows, checks, **roles):
    book = start_run(eh.Portfolio(rows, **ROLES, **roles, reference={"race": "White"}, id="none"))
    return to_table(finding for check in checks for finding in getattr(eh.checks, check)(book))


def main(runs=20, people=30_000, areas=None):
    pairs = []
    for run in range(runs):
        rows = applications(np.random.default_rng(run), people, UNEVEN if run % 2 else None, areas)
        checks = ["price_regression", "decision_regression", *["variables", "association"] * (run < 6)]
        for name, mechanism in MECHANISMS.items():
            book = decided(rows, **mechanism)
            ours, known = measured(book, checks, **NAMES), measured(book, checks, protected=["race"])
            known = known.select(*KEYS, truth="estimate")
            ours = ours.with_columns(
                pl.col("metric").str.replace("likeliest_class_", ""),
                pl.col("metric").str.starts_with("likeliest").alias("literal"),
            )
            pairs.append(ours.join(known, KEYS, nulls_equal=True).with_columns(book=pl.lit(name), uneven=run % 2))
    return pl.concat(pairs)


def fair_books(runs=150, people=20_000):
    """More of those that show false flags, which are rare."""
    found = []
    for run in range(runs):
        rows = decided(applications(np.random.default_rng(1000 + run), people, UNEVEN if run % 2 else None))
        found.append(measured(rows, ["price_regression", "decision_regression"], **NAMES))
    gaps = pl.concat(found).filter(pl.col("metric").is_in(["controlled_price_ratio", "approval_gap"]))
    return summary(gaps.with_columns(book=pl.lit("fair"), truth=pl.lit(None, pl.Float64)), "metric", "group")


def summary(pairs, *by):
    """On a fair book the truth is no gap. On others it is the estimate with race known."""
    null = pl.col("metric").str.ends_with("ratio").cast(pl.Float64)
    truth = pl.when(book="fair").then(null).otherwise("truth")
    return pairs.group_by(by, maintain_order=True).agg(
        tests=pl.col("estimate").count(),
        known=pl.col("truth").filter(pl.col("estimate").is_not_null()).mean(),
        inferred=pl.col("estimate").mean(),
        error=(pl.col("estimate") - pl.col("truth")).std() / pl.col("estimate").count().sqrt(),
        coverage=truth.is_between("low", "high").mean(),
        clear=(pl.col("p_value") < 0.05).mean(),
    )


def report(pairs):
    gaps = pairs.filter(pl.col("metric").is_in(["controlled_price_ratio", "approval_gap"]))
    ours = gaps.filter(literal=False)
    others = pairs.filter(pl.col("metric").is_in(["driver", "coefficient_shift", "association"]))
    others = others.filter(pl.col("group").fill_null("Black") == "Black", pl.col("scenario").ne_missing("decision"))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_width_chars=160):
        print(summary(ours.filter(pl.col("group").is_in(MAIN)), "metric", "book", "group"))
        print(summary(ours.filter(pl.col("group").is_in(MAIN)), "metric", "book"))
        print(summary(ours.filter(group="Black", uneven=1), "metric", "book"))
        print(summary(ours.filter(~pl.col("group").is_in(MAIN)), "metric", "book"))
        print(summary(gaps.filter(literal=True, group="Black"), "metric", "book"))
        print(summary(others.filter(book="both"), "metric", "segment"))


if __name__ == "__main__":
    report(main(*map(int, sys.argv[1:])))
    print(fair_books())
