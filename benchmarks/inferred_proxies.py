"""Proxies, direct use and corrections from names, against the same people with their race known.

python -m benchmarks.inferred_proxies [RUNS] [BOOK ...]
"""

import sys
from collections import defaultdict

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.race_books import EFFECTS, NAMES, UNEVEN, mix_of
from benchmarks.studies import print_table
from evenhand.book.examples import invented_people
from evenhand.book.race.inference import RACES

ROLES = {"price": "price", "outcome": "loss", "factors": ["territory", "credit", "car"], "reference": {"race": "White"}}
GROUPS = ("Black", "Hispanic")
BOOKS = {
    "Race affects claims": {"race": 0.4},
    "The same, uneven take-up": {"race": 0.4, "take_up": UNEVEN},
    "The same, national": {"race": 0.4, "areas": None},
    "Race affects claims, credit reveals it": {"race": 0.4, "credit": 1.0},
    "Fair, risk follows the mix": {"mix": 0.5, "credit": 1.0},
    "Fair, national": {"mix": 0.5, "areas": None},
    "Fair, first names carry risk": {"income": 1.0},
    "Redlining": {"redlining": 0.5},
    "Direct loading": {"direct": 0.1, "credit": 1.0},
}


def rated(rng, people=40_000, *, race=0, mix=0, credit=0, income=0, redlining=0, direct=0, areas=50, take_up=None):
    """A tariff that charges the true cost given ZIP code, credit and car. `free` is the discrimination-free price.

    Args:
        race, mix: How far log cost follows a person's own race, and their ZIP code's mix.
        credit: How far the chance of poor credit follows race.
        income: How far log cost follows what a first name says of income, within every race.
        redlining, direct: How far log price follows the ZIP code's mix beyond its cost, and being Black.
    """
    rows = invented_people(rng, people, take_up=take_up, areas=areas)
    group = rows["race"].replace_strict(RACES, range(len(RACES))).to_numpy()
    area, effects = rows["zip_code"].rank("dense").to_numpy() - 1, np.array(list(EFFECTS.values()))
    census = mix_of(rows["zip_code"], "zip_codes")
    poor = 0.25 + 0.35 * credit * np.maximum(effects, 0)
    is_poor, car = rng.random(people) < poor[group], rng.integers(4, size=people)
    chances = census * [(take_up or {}).get(each, 1.0) for each in RACES] * np.where(is_poor[:, None], poor, 1 - poor)
    own = np.exp(race * effects)
    by_name = mix_of(rows["first_name"], "first_names") @ effects
    by_name -= (np.bincount(group, by_name) / np.bincount(group))[group]
    base = 1000 * rng.lognormal(0, 0.15, area.max() + 1)[area] * np.exp(mix * census @ effects + 0.1 * car)
    base *= np.exp(0.2 * is_poor)
    unaware = base * (chances @ own) / chances.sum(axis=1)
    claims = rng.poisson(base * own[group] * np.exp(income * by_name) / 5000)
    return rows.with_columns(
        territory="T" + pl.col("zip_code"),
        credit=np.where(is_poor, "poor", "good"),
        car=np.array(list("abcd"))[car],
        free=base,
        unaware=unaware,
        price=unaware * np.exp(redlining * census @ effects + direct * (group == RACES.index("Black"))),
        loss=np.where(claims > 0, 5000 * rng.gamma(np.maximum(claims, 1)), 0.0),
    )


def true_ratio(rows, group, price, base):
    own, theirs = (rows.filter(race=name) for name in (group, "White"))
    return own[price].sum() / own[base].sum() / (theirs[price].sum() / theirs[base].sum())


def _audited(rows, **roles):
    result = eh.audit(
        eh.Portfolio(rows, **ROLES, **roles), checks=["proxy", "direct_use"], profile="discrimination-free"
    )
    return result.table.filter(pl.col("segment").is_null() | pl.col("verdict").is_not_null())


def _one_run(rows, options):
    """For each figure, its value in each of the `GROUPS`."""
    metric, truths = "proxy_ratio", [true_ratio(rows, group, "unaware", "free") for group in GROUPS]
    if options.get("redlining"):
        metric, truths = "unsupported_loading", [true_ratio(rows, group, "price", "unaware") for group in GROUPS]
    if options.get("direct"):
        metric, truths = "price_ratio", [np.exp(options["direct"]), 1.0]
    figures = {"truth": truths[0]}
    for name, roles in (("known", {"protected": ["race"]}), ("names", NAMES)):
        table = _audited(rows, **roles)
        own = [table.filter(pl.col("segment").is_null(), metric=metric, group=g).row(0, named=True) for g in GROUPS]
        figures[name] = own[0]["estimate"]
        figures[f"{name} covered"] = np.mean(
            [f["low"] - 1e-4 <= truth <= f["high"] + 1e-4 for f, truth in zip(own, truths, strict=True)]
        )
        figures[f"{name} flagged"] = (table["verdict"] == "flagged").any()
    fixed = eh.DiscriminationFree().fit(eh.Portfolio(rows, **ROLES, **NAMES)).transform(rows)
    figures["before"], figures["after"] = (true_ratio(fixed, "Black", each, "free") for each in ("price", "fair_price"))
    figures["moved"] = (fixed["fair_price"] / fixed["price"] - 1).abs().max() > 0.005
    return figures


def main(runs=25, *names):
    lines = []
    for seed, (name, options) in enumerate(BOOKS.items()):
        if names and name not in names:
            continue
        rng, seen = np.random.default_rng(seed), defaultdict(list)
        for _ in range(int(runs)):
            for figure, value in _one_run(rated(rng, **options), options).items():
                seen[figure].append(value)
        mean = {figure: np.mean(values) for figure, values in seen.items()}
        shares = ("names covered", "known flagged", "names flagged", "moved")
        ratios = [f"{mean[figure]:.3f}" for figure in ("truth", "known", "names")]
        lines.append(
            [name, *ratios, *(f"{mean[f]:.0%}" for f in shares), f"{mean['before']:.3f} to {mean['after']:.3f}"]
        )
    header = ["Book", "Truth", "Race known", "From names", "Coverage", "Flagged, known", "Flagged, names", "Corrected"]
    print_table([*header, "True gap"], lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
