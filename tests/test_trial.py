"""The trial's truths, against the means of many simulated years, and its own judging."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.trial.__main__ import main
from benchmarks.trial.drawing import draw_book, make_book
from benchmarks.trial.recipes import ACTUARIAL, DECISIONS, FREE, SOLIDARITY, STANCES, Recipe
from benchmarks.trial.running import Run
from benchmarks.trial.tables import failures, misses
from benchmarks.trial.truth import MEETS, NEAR, OVER, WRONGED

MOTOR = Recipe("motor", 20_000, (0.3, 0.5, 0.2), territories=40, segregation=1.3, tail="σ = 1", tariff="true cost")
IS_FIRST = pl.col("ethnicity") == "A"


def made(recipe=MOTOR, **changes):
    return make_book(np.random.default_rng(0), replace(recipe, **changes))


def first_over_rest(rows, top, bottom):
    own, rest = (rows.filter(side).select(top.sum() / bottom.sum()).item() for side in (IS_FIRST, ~IS_FIRST))
    return own / rest


def years(book, number):
    rng = np.random.default_rng(1)
    return [book.again(rng) for _ in range(number)]


@pytest.mark.parametrize(
    "changes",
    [
        {"wrong": "an overcharge", "size": 1.2, "tail": "Pareto, α = 2.2", "claim_size": 2.0, "part_years": True},
        {"wrong": "redlining", "size": 1.5, "line": "home", "storms": "area", "repeats": "named", "discounts": True},
        {"effect": 1.4, "basis": "unaware", "tariff": "boosting", "fee": True, "mix": True, "margins": True},
        {"effect": 0.75, "line": "term life", "tariff": "GLM", "mix": True},
    ],
)
def test_the_true_loss_ratio_is_the_mean_of_many_years(changes):
    book = made(**changes)
    rows = book.rows.with_columns(paid=np.mean([year["paid"].to_numpy() for year in years(book, 300)], axis=0))
    earned = pl.col("premium") * pl.col("years")
    assert first_over_rest(rows, pl.col("paid"), earned) == approx(book.gaps["loss ratio"][0], rel=0.025)
    assert abs(np.log(book.gaps["loss ratio"][0])) > 0.08


def test_the_true_error_rates_are_the_means_of_many_years():
    book = made(line=DECISIONS, groups=(0.3, 0.7), labels="all", wrong="a biased score", size=1.6, rows=50_000)
    rows, referred, misstated = pl.concat(years(book, 20)), pl.col("referred"), pl.col("misstated")
    found = {
        "false positive ratio": first_over_rest(rows, referred & ~misstated, ~misstated),
        "false negative ratio": first_over_rest(rows, ~referred & misstated, misstated),
        "selection ratio": first_over_rest(rows, referred, referred | True),
    }
    assert found == approx({measure: ratios[0] for measure, ratios in book.gaps.items()}, rel=0.04)


def test_the_true_proxy_and_loading_are_what_the_group_pays_above_the_free_price():
    free = made(effect=1.4).rows["premium"]
    for measure, other, changes in (
        ("proxy ratio", "unsupported loading", {"effect": 1.4, "basis": "unaware"}),
        ("unsupported loading", "proxy ratio", {"wrong": "redlining", "size": 1.5}),
        ("direct use", "proxy ratio", {"wrong": "a direct loading on the young", "size": 1.3}),
    ):
        book = made(**changes)
        paid = first_over_rest(book.rows.with_columns(free=free), pl.col("premium"), pl.col("free"))
        assert (book.gaps[measure][0], book.gaps[other][0]) == approx((paid, 1), abs=0.01)
        assert book.standing(FREE) == WRONGED


def test_the_true_price_ratio_is_that_of_the_rows():
    book = made(risk_follows_group=True, effect=1.2, basis="aware", part_years=True)
    paid = first_over_rest(book.rows, pl.col("premium") * pl.col("years"), pl.col("years"))
    assert book.gaps["price ratio"][0] == approx(paid, rel=0.015)


@pytest.mark.parametrize(
    ("changes", "standings"),
    [
        ({}, (MEETS, MEETS, MEETS)),
        ({"effect": 1.4, "basis": "aware"}, (MEETS, WRONGED, WRONGED)),
        ({"effect": 1.4, "basis": "free"}, (WRONGED, MEETS, MEETS)),
        ({"wrong": "an overcharge", "size": 1.03}, (NEAR, OVER, NEAR)),
        ({"wrong": "an overcharge", "size": 1.10}, (WRONGED, WRONGED, WRONGED)),
    ],
)
def test_which_stances_a_book_meets(changes, standings):
    assert tuple(map(made(segregation=0.0, **changes).standing, STANCES)) == standings


def test_a_seed_always_gives_the_same_book():
    assert draw_book("wronged", 3).rows.equals(draw_book("wronged", 3).rows)


@pytest.mark.parametrize(("flagged", "passed", "missed"), [(5, 1, 0), (6, 1, 1), (5, 2, 2)])
def test_the_targets(flagged, passed, missed):
    def runs(kind, recipe, standing, verdict, number):
        standings = {ACTUARIAL: standing, FREE: None, SOLIDARITY: None}
        found = [verdict] * number + ["inconclusive"] * (100 - number)
        return [Run(kind, seed, recipe, standings, {ACTUARIAL: each}) for seed, each in enumerate(found)]

    both = runs("fair", MOTOR, MEETS, "flagged", flagged)
    both += runs("wronged", replace(MOTOR, wrong="an overcharge"), WRONGED, "within_tolerance", passed)
    assert (len(list(misses(both))), len(list(failures(both)))) == (missed, flagged + passed)


def test_the_trial_runs(capsys):
    status = main(["--books", "1", "--first-seed", "8"])
    printed = capsys.readouterr().out
    assert "| A biased score | `actuarial` | 1 |" in printed
    assert "stopped" not in printed
    assert status == ("Missed:" in printed)
