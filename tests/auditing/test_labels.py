"""Whether checks and missing inputs differ by group for like people."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from benchmarks.label_books import ROLES, clear_in, looked_into
from benchmarks.race_books import NAMES, drawn
from evenhand.reporting.writing import document
from support import one


def book(rule):
    return looked_into(np.random.default_rng(0), 6_000, rule)


@pytest.mark.parametrize("rule", ["decision", "factor", "grid"])
def test_a_rule_that_treats_like_people_alike_is_no_difference(rule):
    rows = book(rule)
    women, men = (rows.filter(sex=sex)["labs"].is_null().mean() for sex in "FM")
    assert women > men + 0.05
    assert not clear_in(rows)


def test_a_real_difference_is_measured_and_reaches_the_summary_unasked():
    result = eh.audit(eh.Portfolio(book("group"), **ROLES))
    for metric, segment in (("checked_rate_gap", "decision = not selected"), ("missing_rate_gap", "labs")):
        found = one(result, metric, segment=segment)
        assert found.low < 0.1 < found.high
    said = " ".join(document(result).caveats)
    assert "the truth is checked" in said
    assert "labs is missing" in said


def test_inputs_that_go_missing_together_or_with_the_check_do_not_hide_each_other():
    rows = book("group").with_columns(labs=pl.when(pl.col("misstated").is_not_null()).then(pl.col("credit")))
    rows = rows.with_columns(credit=pl.when(pl.col("labs").is_not_null()).then(pl.col("age")))
    assert clear_in(rows) == {"checking", "missing_inputs"}


def test_an_input_that_is_missing_by_inferred_race():
    rng = np.random.default_rng(0)
    rows = drawn(rng, 15_000)
    is_missing = rng.random(len(rows)) < np.where(rows["race"] == "Black", 0.3, 0.1)
    rows = rows.with_columns(credit=pl.when(~pl.Series(is_missing)).then("score"))
    result = eh.audit(eh.Portfolio(rows, price="price", factors=["credit", "age"], **NAMES), checks=["missing_inputs"])
    found = one(result, "missing_rate_gap", segment="credit", group="Black")
    assert found.low < 0.2 < found.high
    assert sum("is missing" in caveat for caveat in document(result).caveats) == 1
