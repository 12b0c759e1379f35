"""The user's own prices in a comparison, and which other prices are shown."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import evenhand as eh
from benchmarks.challengers import ROLES, SETTINGS, draw
from evenhand.book.outcomes import COUNTS
from evenhand.reporting.writing import document
from evenhand.stats.deviance import deviance_change
from evenhand.stats.gap_changes import width_change
from evenhand.stats.lift import Pair
from support import one

SIZES = SETTINGS["Lognormal claims, σ = 1"][0]


@pytest.fixture(scope="module")
def policies():
    rows = draw(np.random.default_rng(0), 4_000, SIZES, 1)
    return rows.with_columns(
        by_group=pl.col("today") * (1 + 0.5 * (pl.col("group") == "a")), dearer=pl.col("today") * 1.2
    )


@pytest.fixture(scope="module")
def compared(policies):
    return eh.compare(eh.Portfolio(policies, challengers=["other", "by_group", "dearer"], **ROLES))


def test_the_default_is_the_challengers_and_a_correction_for_each_stance(compared):
    scenarios = compared.details["scenarios"]
    assert [name for name, about in scenarios.items() if about.get("challenger")] == ["other", "by_group", "dearer"]
    stances = sorted(about["serves"] for about in scenarios.values() if about["serves"])
    assert (stances, len(scenarios)) == (["actuarial", "discrimination-free", "responsibility", "solidarity"], 8)
    assert not any(about["needs_protected"] for about in scenarios.values())
    caveats = " ".join(document(compared).caveats)
    assert ("will flatter itself" in caveats, "--all adds" in caveats) == (True, True)


def test_a_challengers_figures_are_those_of_its_column(compared, policies):
    def gap(column, over=None):
        a, b = (policies.filter(group=group).mean() for group in "ab")
        ratio = (a[column] / b[column] / (a[over] / b[over] if over else 1)).item()
        return max(ratio, 1 / ratio) - 1

    for metric, over in (("solidarity_gap_change", None), ("actuarial_gap_change", "loss")):
        change = one(compared, metric, scenario="other")
        assert change.estimate == approx(gap("other", over) - gap("today", over))
        assert change.low < change.estimate < change.high
    up = (policies["other"] > 1.1 * policies["today"]).mean()
    assert one(compared, "share_up_over_10_percent", scenario="other").estimate == approx(up)
    # The Gini index is twice the chance that a unit of claims is priced above a unit of exposure, less 1.
    size, weight = len(policies), np.r_[policies["loss"], np.ones(len(policies))]
    area = roc_auc_score(np.repeat([1, 0], size), np.tile(policies["other"].round(9), 2), sample_weight=weight)
    assert one(compared, "gini", scenario="other").estimate == approx(2 * area - 1)


def test_a_change_of_level_moves_money_and_no_gap(compared):
    assert one(compared, "relative_premium_change", scenario="dearer", group=None).estimate == approx(0.2)
    for metric in ("gini_change", "deviance_change", "actuarial_gap_change", "responsibility_gap_change"):
        found = one(compared, metric, scenario="dearer")
        assert (found.low, found.high) == approx((0, 0), abs=1e-6)
    assert one(compared, "double_lift", scenario="dearer").estimate is None


def test_a_challenger_that_reads_the_attribute_is_said_to(compared):
    assert "gap from direct use of the attribute is 50%, against 0.0% today" in document(compared).points[1]


def test_a_challenger_that_differs_for_a_few_gives_nothing_of_theirs_away(policies):
    rows = policies.with_columns(other=pl.col("today") * (1 + (pl.col("holder") < 3)))
    result = eh.compare(eh.Portfolio(rows, challengers=["other"], **ROLES | {"accountable": []}))
    shown = [f for f in result.circulated.findings if f.scenario == "other" and f.estimate]
    assert {f.metric for f in shown} == {"policy_share"}
    assert "under 10 people" in document(result).points[0]
    # A change of zero in one group or level would tell that they are in another.
    located = [f for f in result.circulated.findings if f.scenario == "other" and f.metric.endswith("premium_change")]
    assert located
    assert all(f.is_withheld for f in located)


def test_two_prices_cannot_share_a_name(policies):
    with pytest.raises(eh.InputError, match='Two prices would be called "today"'):
        eh.compare(eh.Portfolio(policies, challengers={"today": "other"}, **ROLES))


def test_a_challenger_of_zeros_is_refused(policies):
    with pytest.raises(eh.InputError, match='"other" charges nobody'):
        eh.compare(eh.Portfolio(policies.with_columns(other=0.0), challengers=["other"], **ROLES))


@pytest.mark.parametrize("way", [0, 0.3, 1])
def test_the_double_lift_is_how_far_the_claims_go_towards_the_new_price(way):
    old, new, exposure = np.array([1.0, 2, 3, 4]), np.array([2.0, 1, 6, 1]), np.array([1, 2, 1, 0.5])
    shares = [exposure * price / (exposure @ price) for price in (old, new)]
    claims = 70 * ((1 - way) * shares[0] + way * shares[1])
    assert Pair(new, old, exposure, claims, np.arange(4)).double_lift()[0] == approx(way)


def test_repeating_a_policyholders_row_narrows_no_interval():
    rng = np.random.default_rng(0)
    new, old = rng.uniform(1, 2, (2, 500))
    columns = new, old, np.ones(500), rng.poisson(old) * 1.0, np.arange(500)
    once, thrice = Pair(*columns), Pair(*(np.tile(column, 3) for column in columns))
    for figure in (Pair.gini_change, Pair.double_lift, lambda pair: deviance_change(pair, COUNTS.deviances)[1]):
        assert figure(thrice) == approx(figure(once))


def test_a_gap_whose_side_is_unknown_may_narrow_or_widen():
    shift = np.log(1.1)
    assert width_change(np.log([1.2, 1.3]), np.log([1.32, 1.43]), (shift, shift)) == approx((0.12, 0.13))
    assert width_change(np.log([0.8, 1.3]), np.log([0.88, 1.43]), (shift, shift)) == approx((1 / 0.88 - 1.25, 0.13))


def test_the_command_takes_a_challenger_and_a_tariff(cli, policies):
    policies.write_csv("book.csv")
    cars = sorted(policies.select("car", "today").unique().rows())
    lines = "".join(f"car,{car},,,{price}\n" for car, price in cars)
    Path("tariff.csv").write_text(f"factor,level,from,below,relativity\n(base),,,,1\n{lines}")
    roles = ["--price", "today", "--outcome", "loss", "--protected", "group", "--challenger", "new GLM=other"]
    saved = cli("compare", "book.csv", *roles, "--tariff", "tariff.csv", "--format", "json").json
    assert list(saved["details"]["scenarios"])[:3] == ["today", "new GLM", "discrimination-free"]
    assert (saved["roles"]["factors"], any('"tariff.csv"' in note for note in saved["notes"])) == (["car"], True)
