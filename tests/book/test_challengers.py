import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.book.sample import Sample
from evenhand.cli.options import NO_READING, Request, RoleOptions
from tests.support import book, small

ROWS = small([100.0, 50.0, 0.0], [0.0, 90.5, 0.0], ["a", "b", "b"], [1.0, 0.5, 0.0], other=["$120", "$40", "$0"])


@pytest.mark.parametrize(("unit", "rates"), [("price", [0, 40, 120]), ("earned", [np.nan, 80, 120])])
def test_a_challenger_is_a_rate_in_the_rows_and_the_sample(unit, rates):
    given = book(ROWS, **{"price": None, unit: "price"}, challengers={"new": "OTHER"}, as_given=True)
    sample = Sample.of(given)
    np.testing.assert_array_equal(sample.challengers["new"][np.argsort(sample["exposure"])], rates)
    assert given.frame.collect()[given.roles.challenger_rates["new"]].to_list()[:2] == rates[:0:-1]


@pytest.mark.parametrize(
    ("other", "roles", "message"),
    [
        ([1.0, -1.0, 1.0], {}, r'"other" \(--challenger\) is negative in 1 row \(row 2'),
        ([1.0, None, 1.0], {}, r'"other" \(--challenger\) has no value in 1 row'),
        ([1.0] * 3, {"price": None}, "with --price or --earned"),
        ([1.0] * 3, {"outcome": "other"}, "both --challenger and --outcome"),
    ],
)
def test_a_challenger_is_checked_as_the_price_is(other, roles, message):
    with pytest.raises(eh.InputError, match=message):
        book(ROWS.with_columns(other=pl.Series(other)), challengers={"new": "other"}, **roles)


def test_an_earned_challenger_beside_a_rate_is_refused():
    years = np.linspace(0.1, 1, 60)
    rows = small(100.0 + np.arange(60) % 7, [0.0] * 60, ["a", "b"] * 30, years)
    with pytest.raises(eh.InputError, match=r"\(--challenger\) rises with .* same unit as --price"):
        book(rows.with_columns(other=pl.col("price") * pl.col("years")), challengers=["other"])


def test_the_option_adds_to_the_config_file(tmp_path):
    (config := tmp_path / "roles.toml").write_text('challengers = { old = "a" }')
    request = Request.of(tmp_path, RoleOptions(config=config, challengers=["new GLM=b"]), NO_READING)
    assert request.roles == {"challengers": {"old": "a", "new GLM": "b"}}
