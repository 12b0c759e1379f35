"""The books, and the commands that are run on them."""

import contextlib
import io
import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks import books, checked_books, dependence, tariff_books
from evenhand.book.examples import UNDERWRITING_ROLES
from evenhand.cli import run


def _untidy(rng):
    """An earned premium, two attributes, empty cells, recoveries, idle rows and one person in a group of her own."""
    rows, at = books.simulate(rng, 6_000, overcharge=1.3, frequency=0.3), pl.int_range(pl.len())
    return rows.with_columns(
        group=pl.when(at == 7).then(pl.lit("x")).otherwise("group"),
        age=pl.when(at % 50 != 0).then("age"),
        years=pl.when(at % 400 == 1).then(0.0).otherwise("years"),
        loss=pl.when(at % 500 == 2).then(-150.0).when(at % 700 != 3).then("loss"),
    ).with_columns(earned=pl.col("price") * pl.col("years"))


def _people(rng):
    rows = books.simulate(rng, 3_000).with_columns(chance=rng.beta(2, 5, 3_000), income=rng.lognormal(9, 0.6, 3_000))
    return rows.with_columns(happened=pl.col("chance") > rng.random(3_000))


BOOKS = {
    "rated": (lambda rng: books.fully_rated(rng, 20_000), books.RATED_ROLES),
    "proxied": (
        lambda rng: books.with_proxy(rng, 8_000, effect=2.5, sigma=0.5, direct=1.1),
        books.ROLES | {"claim_count": "claims", "factors": ["car", "region", "age"], "accountable": ["region"]},
    ),
    "postcodes": (
        lambda rng: tariff_books.by_postcode(rng, 15_000, postcodes=400, effects=(2, 1), surcharge=1.5, sigma=0.4),
        tariff_books.POSTCODE_ROLES,
    ),
    "renewed": (
        lambda rng: books.simulate(rng, 9_000, years=3, overcharge=1.4, frequency=0.3),
        books.ROLES | {"factors": books.FACTORS, "id": "holder", "groups": {"young a": "group = a, age < 40"}},
    ),
    "untidy": (
        _untidy,
        {"earned": "earned", "outcome": "loss", "exposure": "years", "missing": "drop"}
        | {"protected": ["group", "cover"], "factors": ["region", "age"], "reference": {"cover": "basic"}},
    ),
    "stormy": (
        lambda rng: dependence.stormy(rng, 15_000, groups=3, spread=1.0),
        dependence.ROLES | {"factors": ["region", "age", "cover"], "area": "region"},
    ),
    "counts": (
        lambda rng: books.simulate(rng, 5_000, outcome="count", frequency=0.4),
        books.ROLES | {"factors": books.FACTORS},
    ),
    "shares": (
        lambda rng: books.by_area(rng, 6_000, areas=60),
        {"price": "price", "outcome": "loss", "exposure": "years", "protected_share": ["share"], "area": "area"},
    ),
    "underwriting": (lambda rng: eh.underwriting_book(6_000), UNDERWRITING_ROLES),
    "checked": (
        lambda rng: checked_books.referrals(rng, 12_000, bias=0.5, passed=0.2),
        checked_books.CHECKED_ROLES | {"missing": "random"},
    ),
    "people": (_people, None),
}
"""For each, what makes its rows and the roles of its config file."""

_METHODS = ("discrimination-free", "multicalibration", "wasserstein", "reweighting", "kl-insensitive", "responsibility")
RUNS = {
    **{f"audit-{name}": f"audit {name}" for name, (_, roles) in BOOKS.items() if roles},
    "audit-uk": "audit proxied --profile uk",
    "audit-eu": "audit underwriting --profile eu",
    "audit-new-york": "audit underwriting --profile new-york",
    "explain-prices": "explain proxied",
    "explain-one": "explain underwriting --row 7",
    "compare": "compare proxied --all",
    **{f"correct-{method}": f"correct proxied --method {method}" for method in _METHODS},
    "correct-postcodes": "correct postcodes --method discrimination-free",
    "correct-rebuilt": "correct renewed --method discrimination-free --no-adjust --max-increase 0.2",
    "correct-thresholds": "correct underwriting --method thresholds",
    "pool": "pool proxied --partition region --row 7",
    "simulate": "simulate proxied",
    "insure": "insure people --score chance --outcome happened --payoff 20,-10",
    "allocate-budget": "allocate people --rule prioritarian --stock income --budget 500000 --protected group",
    "allocate-places": "allocate people --need chance --places 300 --gain 0.05 --protected group",
}
"""A command, the name of its book, and any further options."""


def result_of(name, folder):
    """What a run prints as JSON, and for a correction the first quotes of its book."""
    command, book, *options = shlex.split(RUNS[name])
    path, out = Path(folder, f"{book}.csv"), Path(folder, name)
    make, roles = BOOKS[book]
    if not path.exists():
        make(np.random.default_rng(0)).write_csv(path)
    if roles:
        path.with_suffix(".toml").write_text("".join(f"{key} = {_toml(value)}\n" for key, value in roles.items()))
        options += ["--config", path.with_suffix(".toml")]
    result = _printed(command, path, *options, *["--out", out] * (command == "correct"))
    if command == "correct":
        _printed("quote", out / "correction.json", path, "--out", out / "quoted")
        result["quotes"] = pl.read_csv(out / "quoted/quotes.csv", infer_schema_length=None)[:40, -1].to_list()
    # These change with the libraries' versions, and not with Evenhand's.
    del result["versions"], result["input"]["hash"]
    return result


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value)


def _printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = run([*map(str, arguments), "--format", "json"])
    if status:
        raise RuntimeError(f"evenhand {arguments[0]} ended with status {status}.")
    return json.loads(printed.getvalue())
