"""Audits of life books: against a mortality table, and with sums insured."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import evenhand as eh
from benchmarks.life import AMOUNTS, CHECKS, LIVES, ROLES, lives
from benchmarks.race_books import NAMES, drawn
from evenhand.stats.lives import Lives, level_by_amounts, ratio_by_amounts, ratio_by_lives
from support import assert_same, one

TABLE = pl.DataFrame({"age": range(111), "q": 0.001 * np.exp(0.05 * np.arange(111))})


def side(deaths, chances, sums):
    deaths, chances, sums = (np.array([each], float) for each in (deaths, chances, sums))
    return Lives(deaths, chances, chances * sums, np.ones(1))


def audit(rows, checks=CHECKS, **roles):
    return eh.audit(eh.Portfolio(rows, **ROLES | {"sum_insured": "cover"} | roles), checks=checks)


def whole(result, metric, group="F", check="calibration"):
    return one(result, metric, check=check, group=group, segment=None)


def test_by_lives_agrees_with_the_binomial_test_whatever_each_size_is_loaded_by():
    found = ratio_by_lives(side([10, 20], [30, 3], [1, 9]), side([40, 50], [70, 7], [1, 9]))
    mid_p = stats.binom.cdf(30, 120, 0.3) + stats.binom.cdf(29, 120, 0.3)
    assert found.estimate[0] == pytest.approx((30 / 0.3) / (90 / 0.7))
    assert found.p_value[0] == pytest.approx(mid_p, rel=0.02)


def test_by_lives_with_no_death_on_one_side():
    found = ratio_by_lives(side([0], [3], [1]), side([10], [7], [1]))
    assert (found.estimate[0], found.low[0], found.p_value[0]) == pytest.approx((0, 0, 2 * 0.7**10))


def test_by_amounts_agrees_with_simulated_totals_where_a_few_covers_are_huge():
    sums, chances = np.array([1, 3.3, 10.7, 900]), np.array([[40, 20, 4, 0.3], [90, 30, 2, 0.02]])
    deaths = np.array([[30, 13, 2, 0], [95, 33, 3, 0]])
    own, theirs = (side(*each, sums) for each in zip(deaths, chances, strict=True))
    loading = (deaths @ sums**0.5).sum() / (chances @ sums**0.5).sum()
    totals = np.random.default_rng(0).poisson(loading * chances, (200_000, 2, 4)) @ sums
    paid, premium = deaths @ sums, chances @ sums
    found = ratio_by_amounts(own, theirs, np.array([paid[0] / premium[0] / (paid[1] / premium[1])]))
    assert found.p_value[0] == pytest.approx(2 * np.mean(totals[:, 0] / totals[:, 1] < paid[0] / paid[1]), rel=0.1)
    high = level_by_amounts(own, paid[:1] / premium[0]).high[0]
    totals = np.random.default_rng(0).poisson(high * chances[0], (200_000, 4)) @ sums
    assert np.mean(totals < paid[0]) == pytest.approx(0.025, rel=0.1)


def test_deaths_and_amounts_are_one_outcome():
    rows = lives(np.random.default_rng(0), 3_000, heavier=10)
    assert_same(audit(rows), audit(rows.with_columns(pl.col("claims") > 0).reverse()))


def test_a_general_overcharge_is_flagged_by_lives_and_told_once():
    result = audit(lives(np.random.default_rng(0), 20_000, spread=(2, 2), heavier=8, loading=1.5))
    assert (whole(result, LIVES).verdict, whole(result, AMOUNTS).verdict) == ("flagged", "inconclusive")
    assert whole(result, LIVES).low < 1 / 1.5 < whole(result, LIVES).high
    assert "It flags 1 gap." in " ".join(repr(eh.summary(result)).split())


def test_a_fee_on_many_small_covers_is_no_overcharge():
    rows = lives(np.random.default_rng(0), 30_000, spread=(1.8, 0.7), lighter=0.4, heavier=20, fee=1500)
    found = whole(audit(rows), LIVES)
    assert found.estimate < 0.8
    assert found.low < 1 < found.high


def test_copies_of_a_life_add_no_evidence():
    rows = lives(np.random.default_rng(0), 5_000, heavier=10)
    once, thrice = (whole(audit(each, id="life"), LIVES) for each in (rows, pl.concat([rows] * 3)))
    assert (thrice.estimate, thrice.low, thrice.high) == pytest.approx((once.estimate, once.low, once.high), rel=0.01)


def test_an_overcharge_on_large_covers_alone_does_not_pass():
    shape = {"size": 100_000, "heavier": 900, "ages": 5, "spread": (0.5, 0.5)}
    assert audit(lives(np.random.default_rng(0), **shape), ["calibration"]).verdict == "within_tolerance"
    result = audit(lives(np.random.default_rng(0), **shape, jumbos=10, loading=3, above=5e7), ["calibration"])
    assert whole(result, LIVES).verdict == "within_tolerance"
    assert result.verdict != "within_tolerance"


def test_a_price_and_a_table_are_both_reported():
    rows = lives(np.random.default_rng(0), 3_000, heavier=10)
    result, women = audit(rows, ["mortality"], mortality_table=TABLE, age="age"), rows.filter(sex="F")
    age, q = women["age"].to_numpy(), TABLE["q"].to_numpy()
    chance = 1 - (1 - q[age.astype(int)]) ** (1 - age % 1) * (1 - q[age.astype(int) + 1]) ** (age % 1)
    by_hand = (women["claims"] > 0).sum() / chance.sum(), women["claims"].sum() / (chance @ women["cover"].to_numpy())
    found = [whole(result, f"actual_to_expected_by_{each}", check="mortality") for each in ("lives", "amounts")]
    assert [each.estimate for each in found] == pytest.approx(by_hand)


def test_inferred_groups_get_the_gap_of_their_true_members():
    rng = np.random.default_rng(0)
    rows = drawn(rng, 20_000)
    cover, is_black = rng.lognormal(11, 1, len(rows)), (rows["race"] == "Black").to_numpy()
    died = rng.random(len(rows)) < np.where(is_black, 0.1, 0.2)
    rows = rows.drop("race").with_columns(cover=cover, premium=0.2 * cover, claims=died, age=60.0)
    result = audit(rows, ["calibration", "mortality"], protected=[], mortality_table=TABLE, age="age", **NAMES)
    for found in (whole(result, LIVES, "Black"), whole(result, "relative_mortality", "Black", "mortality")):
        assert found.low < 0.5 < found.high < 0.75


def test_nhanes_against_the_table(real):
    book = eh.Portfolio(
        real("nhanes_2003_2006_mortality"),
        mortality_table=real("us_life_tables_1999_2001"),
        age="age",
        age_last_birthday=True,
        exposure="years",
        outcome="died",
        protected=["race"],
    )
    result = eh.audit(book)
    expected = [whole(result, "expected_deaths", group, "mortality").estimate for group in (None, "Black")]
    assert expected == pytest.approx([2053.4, 305.3], abs=0.05)
    assert whole(result, "actual_to_expected", "Black").estimate == pytest.approx(315 / 305.3, rel=1e-3)
    assert "deaths" in repr(eh.summary(result))
    assert " pay" not in repr(eh.summary(result))
