"""Thresholds for very many groups, and for very small ones."""

import json

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.documents.html import to_html
from evenhand.reporting.writing import document, to_json
from evenhand.stats.rounding import powers_of_ten_around, roundest

ROLES = {"score": "score", "outcome": "outcome", "protected": ["group"]}


def scored(groups, each):
    rng = np.random.default_rng(0)
    group, outcome = np.repeat(np.arange(groups), each), (rng.random(groups * each) < 0.2).astype(int)
    score = rng.normal(1.3 * outcome + group / groups)
    return pl.DataFrame({"group": [f"g{at}" for at in group], "outcome": outcome, "score": score})


def gap(rows, among=True):
    rates = rows.filter(among).group_by("group").agg(pl.col("fair_decision").mean())["fair_decision"]
    return rates.max() / rates.min()


@pytest.mark.parametrize("groups", [65, 200])
def test_many_groups_hold_parity_and_budget_and_lose_no_recall(groups):
    """At this budget, one more false positive moves a group's rate by less than the tolerance."""
    rows = scored(groups, 200)
    decided = eh.Thresholds(budget=0.4).fit(eh.Portfolio(rows, **ROLES)).transform(rows)
    assert gap(decided, pl.col("outcome") == 0) <= 1.05
    assert 0.38 <= decided["fair_decision"].mean() <= 0.4
    # Taking off each group's known shift gives equal rates but for noise.
    unshifted = rows["score"] - rows["group"].str.slice(1).cast(int) / groups
    assert (
        decided.filter("fair_decision")["outcome"].sum()
        >= rows.filter(unshifted > unshifted.quantile(0.6))["outcome"].sum()
    )


def test_many_small_groups_get_the_least_gap_that_there_is():
    """Within the budget, 4 of 40 and 4 of 44 are the closest shares: 5 of 44 would select too many."""
    rows = pl.concat([scored(40, 40), scored(40, 44).with_columns(group="h" + pl.col("group"))])
    fix = eh.Thresholds(parity="selection_rate", budget=0.0955, tolerance=1.0).fit(eh.Portfolio(rows, **ROLES))
    assert gap(fix.transform(rows)) == pytest.approx(1.1) == fix.fitted.gap


def numbers(text):
    found = []
    json.loads(text, parse_float=lambda number: found.append(float(number)), parse_int=lambda n: found.append(int(n)))
    return found


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("scale", [lambda score: score, lambda score: (1000 * score + 20_000).round()])
def test_a_saved_rule_holds_nobodys_score(scale, blind):
    rows = scored(3, 60).with_columns(scale(pl.col("score")))
    fix = eh.Thresholds(budget=0.3, blind=blind).fit(eh.Portfolio(rows, **ROLES))
    assert not set(numbers(fix.to_json())) & set(rows["score"])
    assert fix.transform(rows)["fair_decision"].mean() == pytest.approx(fix.fitted.selected)


@pytest.mark.parametrize(("rows_each", "people"), [(1, 9), (60, 1)])
def test_a_group_of_under_ten_people_takes_the_common_threshold(rows_each, people):
    """The other groups are under 30, where small groups are compared for want of large ones."""
    few = scored(1, rows_each * people).with_columns(group=pl.lit("X"), holder=-1 - pl.int_range(pl.len()) // rows_each)
    rows = pl.concat([scored(2, 25).with_columns(holder=pl.int_range(pl.len())), few])
    cutoffs = eh.Thresholds(budget=0.4).fit(eh.Portfolio(rows, **ROLES, id="holder")).fitted
    assert cutoffs.too_small == ("X",)
    assert cutoffs.thresholds[cutoffs.groups.labels.index("X")] == cutoffs.common


def test_one_persons_score_and_outcome_do_not_show_in_the_rule_or_the_report():
    def corrected(score, outcome):
        rows = pl.concat([pl.DataFrame({"group": "X", "outcome": [outcome], "score": score}), scored(1, 300)])
        return eh.Portfolio(rows, **ROLES), eh.Thresholds(budget=0.2)

    (first, fix), (second, other) = corrected(8765.43, 0), corrected(2345.67, 1)
    result = eh.correct(first, fix)
    assert fix.to_json() == other.fit(second).to_json()
    assert fix.fitted.thresholds == (fix.fitted.common,) * 2
    page = to_html(document(result))
    assert "No two groups are large enough to compare" in page
    assert not any(digits in page + to_json(result) for digits in ("8765.4", "8,765"))


def test_the_share_selected_does_not_tell_the_decisions_of_a_few():
    def saved(score):
        few = pl.DataFrame({"group": "X", "outcome": [0, 0, 1], "score": score})
        return eh.Thresholds().fit(eh.Portfolio(pl.concat([few, scored(2, 600)]), **ROLES, threshold=1.0)).fitted

    assert [(each.budget, each.selected) for each in (saved(-9.0), saved(9.0))] == [(0.3, 0.3)] * 2


@pytest.mark.parametrize(
    ("below", "top", "avoid", "expected"),
    [
        (0.61234, 0.70001, (), 0.7),
        (0.61234, 0.7, (0.7,), 0.62),
        (639, 640, (), 640),
        (639, 640, (640,), 639.1),
        (99, 8765.43, (), 1000),
        (-8765.43, -99, (), -1000),
        (-3.2, 0.4, (), 0),
        (1e-300, 3e-300, (), 2e-300),
        (0.1, np.nextafter(0.1, 1), (np.nextafter(0.1, 1),), np.nextafter(0.1, 1)),
    ],
)
def test_the_roundest_number_between_two(below, top, avoid, expected):
    assert roundest(below, top, avoid) == expected


def test_a_range_is_widened_to_powers_of_ten():
    ranges = [(0, 0.93), (312, 871), (-3.2, 4.4), (-871, -312), (1, 10)]
    assert [powers_of_ten_around(*ends) for ends in ranges] == [(0, 1), (100, 1e3), (-10, 10), (-1e3, -100), (1, 10)]
