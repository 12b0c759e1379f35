"""`explain`, `allocate` and `insure` from names alone, against the same rows with their race."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from benchmarks.race_books import NAMES, drawn
from support import one

UNSEEN = ("American Indian or Alaska Native", "Multiple")
KNOWN = {"protected": ["race"]}


@pytest.fixture(scope="module")
def people():
    """Black people have lower credit, and beyond that pay 60 more and have their chance understated by 0.15."""
    rng = np.random.default_rng(0)
    rows = drawn(rng, 12_000).select(*NAMES, "race", "sex")
    is_black, size = (rows["race"] == "Black").to_numpy(), len(rows)
    credit, cars, chance = (
        rng.integers(0, 6, size) + 4 * ~is_black,
        rng.integers(1, 4, size),
        rng.uniform(0.4, 0.8, size),
    )
    rows = rows.with_columns(credit=credit, cars=cars, chance=chance, event=rng.random(size) < chance + 0.15 * is_black)
    return rows.with_columns(tariff=500 - 20 * credit + 30 * cars).with_columns(price=pl.col("tariff") + 60 * is_black)


def drivers(result, group="Black"):
    return dict(result.table.filter(metric="driver", group=group).select("segment", "estimate").rows())


def test_drivers_are_those_of_the_true_groups_and_a_factor_does_not_take_the_part_of_race(people):
    roles = {"price": "price", "factors": ["credit", "cars"], "reference": {"race": "White"}}
    known, inferred = (eh.explain(eh.Portfolio(people, **roles | each)) for each in (KNOWN, NAMES))
    gap = one(inferred, "gap", group="Black")
    assert drivers(known) == approx({"credit": 80, "race": 60, "cars": 0, "(unexplained)": 0}, abs=2)
    # The gap's standard error is about 4.
    assert drivers(inferred) == approx(drivers(known), abs=12)
    assert sum(drivers(inferred).values()) == approx(gap.estimate)
    assert gap.low < one(known, "gap", group="Black").estimate < gap.high
    assert all(one(inferred, "gap", group=group).is_too_weak and not drivers(inferred, group) for group in UNSEEN)
    assert any("too weak to give figures for American" in each for each in eh.summary(inferred).document.caveats)


def test_a_models_drivers_by_signed_weights_are_those_of_the_closed_form(people):
    book = eh.Portfolio(people, price="tariff", factors=["credit", "cars"], **NAMES)
    by_model, by_surrogate = eh.explain(book, model=lambda f: 500 - 20 * f["credit"] + 30 * f["cars"]), eh.explain(book)
    assert drivers(by_model) | {"race": 0, "(unexplained)": 0} == approx(drivers(by_surrogate), abs=1e-6)
    assert drivers(by_model)["credit"] == approx(80, abs=10)


def test_one_persons_result_is_never_put_down_to_an_inferred_group(people):
    result = eh.explain(eh.Portfolio(people[:2_000], price="price", factors=["credit"], **NAMES), row=1)
    assert result.table.filter(metric="contribution")["segment"].to_list() == ["credit", "(unexplained)"]


def test_allocate_tells_how_inferred_groups_fare_and_decides_as_without_them(people):
    terms = {"rule": "egalitarian", "stock": "credit", "places": 1_000, "id": "n"}
    rows = people.with_row_index("n")
    known = eh.allocate(rows, protected=["sex", "race"], **terms)
    inferred = eh.allocate(rows, protected=["sex"], **terms | NAMES)
    assert inferred.people.equals(known.people)
    for metric, group in (("share_served", "Black"), ("amount", "Black"), ("share_served", "F × Black")):
        found, true = one(inferred, metric, group=group), one(known, metric, group=group).estimate
        assert found.estimate == approx(true, abs=1.5 * (found.high - found.estimate))
        assert found.high - found.low < 0.4 * true
    assert one(inferred, "share_served", group=UNSEEN[0]).estimate is None


def test_a_rule_that_would_read_an_inferred_group_is_refused(people):
    terms = {"stock": "credit", "places": 50, "protected": ["sex"], **NAMES}
    for rule in ({"rule": "luck"}, {"rule": "opportunity", "fair": True}):
        with pytest.raises(eh.InputError, match="would read each person's race, which is only inferred"):
            eh.allocate(people[:500], **terms | rule)
    assert "only inferred" in eh.allocate(people[:500], **terms).not_run["luck"]


def test_the_forecasters_profit_on_an_inferred_group(people):
    result = eh.insure(eh.Portfolio(people, score="chance", outcome="event", **NAMES), [(20, -10)])
    black, white = (one(result, "forecaster_profit", group=group) for group in ("Black", "White"))
    assert 0 < black.low < 0.15 * 30 < black.high
    assert white.low < 0 < white.high


@pytest.mark.parametrize(
    "command",
    [
        ("allocate", "--rule", "egalitarian", "--stock", "credit", "--places", 20),
        ("insure", "--score", "chance", "--payoff", "20,-10"),
    ],
)
def test_names_and_chances_of_race_reach_no_file_unless_asked_for(cli, people, command):
    rows = eh.infer_race(people[:300].drop("race"), surname="surname").rename({"p_black": "black", "surname": "last"})
    rows.write_csv("book.csv")
    name = {"allocate": "allocation.csv", "insure": "insurance.csv"}[command[0]]

    def written(*roles):
        assert cli(command[0], "book.csv", *command[1:], *roles, "--out", "out").status == 0
        return pl.read_csv(Path("out", name))

    found = written("--surname", "last", "--zip-code", "zip_code")
    assert {"last", "first_name", "p_white"}.isdisjoint(found.columns)
    assert found["credit"].equals(rows["credit"])
    assert "black" not in written("--protected-share", "Black=black").columns
    assert written("--surname", "last", "--keep-names")["last"].equals(rows["last"])


def test_the_shares_of_areas_are_not_passed_off_as_people(people):
    rows = people[:2_000].with_columns(town=pl.int_range(pl.len()) % 20).with_columns(share=pl.col("town") / 25)
    shares = {"protected_share": {"Black": "share"}, "area": "town"}
    for result in (
        eh.explain(eh.Portfolio(rows, price="price", factors=["credit"], **shares)),
        eh.allocate(rows, rule="egalitarian", stock="credit", places=200, **shares),
        eh.insure(eh.Portfolio(rows, score="chance", outcome="event", **shares), [(20, -10)]),
    ):
        assert any("are those of areas" in each for each in eh.summary(result).document.caveats)


def test_exact_shares_give_the_drivers_of_a_column_of_groups(people):
    rows = people[:2_000].with_columns(black=(pl.col("race") == "Black").cast(pl.Int8))
    roles = {"price": "price", "factors": ["credit", "cars"]}
    found = drivers(eh.explain(eh.Portfolio(rows, protected_share={"Black": "black"}, **roles)))
    known = drivers(eh.explain(eh.Portfolio(rows, protected=["black"], reference={"black": 0}, **roles)), "1")
    assert list(found.values()) == approx(list(known.values()), abs=1e-6)


def test_allocate_sums_everyone_where_models_see_only_a_sample(people, monkeypatch):
    def figures():
        terms = {"rule": "egalitarian", "need": "chance", "outcome": "event", "places": 300, "surname": "surname"}
        result = eh.allocate(people[:3_000], **terms)
        return one(result, "amount", group="Hispanic").estimate, one(result, "auc").estimate

    whole = figures()
    monkeypatch.setattr("evenhand.book.sample.MOST_ROWS", 1_000)
    assert figures() == approx(whole)
