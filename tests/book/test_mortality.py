"""Expected deaths from a mortality table, and what outcome and price mean beside a sum insured."""

from math import log

import duckdb
import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.book import sample
from evenhand.book.sample import Sample

TABLE = pl.DataFrame({"sex": [*"FFFMMM"], "age": [40, 41, 42] * 2, "q": [0.01, 0.02, 0.04, 0.02, 0.03, 0.05]})
LIVES = pl.DataFrame(
    {"sex": ["F", "m "], "age": [40.25, 41.0], "years": [2.0, 2.0], "died": [0, 1], "cover": [1e5, 2e5]}
)
BY_HAND = [-0.75 * log(0.99) - log(0.98) - 0.25 * log(0.96), -log(0.97) - log(0.95)]
WIDE = pl.DataFrame({"Issue age": [40, 41], "1": [0.001, 0.002], "2": [0.003, 0.004], "Ult.": [0.01, 0.02]})
LONG = pl.DataFrame(
    {
        "issue_age": [40, 40, 41, 41, None, None],
        "duration": [1, 2, 1, 2, None, None],
        "age": [None] * 4 + [42, 43],
        "q": [0.001, 0.003, 0.002, 0.004, 0.01, 0.02],
    }
)


def book(rows=LIVES, table=TABLE, **roles):
    usual = {"age": "age", "exposure": "years", "outcome": "died", "protected": ["sex"]}
    return eh.Portfolio(rows, mortality_table=table, **usual | roles)


def column(book, name="expected_deaths"):
    return book.frame.collect().to_native()[name].to_list()


@pytest.mark.parametrize("given", [lambda rows: rows, pl.DataFrame.to_pandas, lambda rows: duckdb.from_arrow(rows)])
def test_the_hazard_is_added_up_over_each_year_of_age(given):
    assert column(book(given(LIVES), given(TABLE))) == pytest.approx(BY_HAND)


def test_multiples_and_sums_insured():
    rated = book(
        LIVES.with_columns(rating=pl.Series(["150%", "100%"])), mortality_multiple="rating", sum_insured="cover"
    )
    assert column(rated, "expected_amount") == pytest.approx([1.5e5 * BY_HAND[0], 2e5 * BY_HAND[1]])
    assert column(rated, "outcome") == [0, 2e5]


def test_a_year_that_no_death_cuts_short_has_q_itself():
    assert column(book(LIVES.with_columns(age=41), exposure=None)) == pytest.approx([0.02, 0.03])


@pytest.mark.parametrize("table", [WIDE, LONG, LONG.with_columns(pl.col("duration") - 1)])
def test_select_rates_follow_policy_years_and_then_turn_ultimate(table):
    rows = LIVES.with_columns(age=pl.Series([40.7, 42.8]), since=pl.Series([0.0, 1.5]), years=pl.Series([3.5, 1.0]))
    by_hand = [-log(0.999 * 0.997 * 0.99) - 0.5 * log(0.98), -0.5 * log(0.996 * 0.98)]
    assert column(book(rows, table, duration="since")) == pytest.approx(by_hand)
    with pytest.raises(eh.InputError, match="for ages at issue from 40 to 41"):
        book(rows.with_columns(age=42, since=0, years=1), table, duration="since")


def test_copies_and_an_unreached_q_of_one_do_no_harm():
    table = pl.concat([TABLE, TABLE, pl.DataFrame({"sex": ["M"], "age": [43], "q": [1.0]})])
    assert column(book(table=table)) == pytest.approx(BY_HAND)
    with pytest.raises(eh.InputError, match="a q of 1 gives no hazard"):
        book(LIVES.with_columns(years=2.5), table)


def test_a_table_by_race_is_matched_only_if_asked():
    rows, by_race = (
        LIVES.with_columns(race=pl.lit("a")),
        TABLE.with_columns(race=pl.lit("a"), q=1 - (1 - pl.col("q")) ** 2),
    )
    both = pl.concat([by_race, TABLE.with_columns(race=pl.lit("All"))])
    assert column(book(rows, both)) == pytest.approx(BY_HAND)
    assert 'For race, its rates for "all" are used' in book(rows, both).cautions()[0]
    assert column(book(rows, both, mortality_by=["sex", "race"])) == pytest.approx(2 * np.array(BY_HAND))
    with pytest.raises(eh.InputError, match="would build its gaps into the standard"):
        book(rows, by_race)


def test_a_column_of_another_name():
    table = TABLE.rename({"sex": "gender"})
    assert column(book(table=table, mortality_by={"gender": "sex"})) == pytest.approx(BY_HAND)
    with pytest.raises(eh.InputError, match="--mortality-by gender=COLUMN"):
        book(table=table)
    with pytest.raises(eh.InputError, match="has no such column"):
        book(table=pl.concat([table, table.head(3).with_columns(gender=pl.lit("all"))]))


@pytest.mark.parametrize(
    ("rows", "table", "roles", "message"),
    [
        (LIVES.with_columns(age=39.5), TABLE, {}, "Its rates run from age 40 to 42"),
        (LIVES.with_columns(years=24), TABLE, {}, "are in years"),
        (LIVES, TABLE.filter(pl.col("age") != 41), {}, "with gaps"),
        (LIVES.with_columns(sex=pl.lit("female")), TABLE, {}, '"female".* It has "f" and "m"'),
        (LIVES, TABLE.with_columns(pl.col("q") * 1000), {}, "outside 0 to 1.*per thousand"),
        (LIVES, TABLE.with_columns(pl.col("q") * 10), {}, "at every age from 20 to 60"),
        (LIVES, pl.concat([TABLE, TABLE.head(1).with_columns(q=0.011)]), {}, "age 40 in rows 1 and 7"),
        (LIVES, TABLE.with_columns(pl.col("age") + 0.5), {}, "not a whole number"),
        (LIVES, TABLE.with_columns(duration=1), {}, 'needs both "issue_age" and "duration"'),
        (LIVES, WIDE.rename({"Issue age": "age"}), {}, "a column for each policy year"),
        (LIVES, WIDE, {}, "Give --duration"),
        (LIVES, TABLE, {"age": None}, "go together"),
        (LIVES.with_columns(rating=150), TABLE, {"mortality_multiple": "rating"}, "1.5 or 150%"),
        (LIVES.with_columns(died=500), TABLE, {}, "give --sum-insured too"),
        (LIVES.with_columns(died=500), TABLE, {"sum_insured": "cover"}, "must be 1 for every death"),
        (LIVES.with_columns(cover=0), TABLE, {"sum_insured": "cover"}, "not above zero"),
    ],
)
def test_what_cannot_be_used_is_named(rows, table, roles, message):
    with pytest.raises(eh.InputError, match=message):
        book(rows, table, **roles)


@pytest.mark.parametrize("spread", [0, 1])
def test_a_rate_per_thousand_is_no_premium(spread):
    rng = np.random.default_rng(0)
    q, cover = rng.uniform(0.01, 0.1, 1000), 1e5 * rng.lognormal(0, spread, 1000)
    rows = pl.DataFrame({"rate": 1000 * q, "premium": q * cover, "cover": cover, "died": rng.random(1000) < q})
    assert eh.Portfolio(rows, price="premium", outcome="died", sum_insured="cover").outcome.has_sizes
    with pytest.raises(eh.InputError, match="as if it were a rate per thousand"):
        eh.Portfolio(rows, price="rate", outcome="died", sum_insured="cover")


def test_the_sample_of_a_book_of_decisions_has_the_expected_cost(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 2000)
    drawn = Sample.of(
        book(pl.concat([LIVES] * 4000).with_columns(referred=1), decision="referred", sum_insured="cover")
    )
    assert set(drawn["outcome"]) == {0, 1}
    assert drawn["expected_deaths"].sum() == pytest.approx(4000 * sum(BY_HAND), rel=0.07)
    assert drawn["expected_amount"] == pytest.approx(drawn["expected_deaths"] * drawn["sum_insured"])


def test_nhanes(real):
    path, table = real("nhanes_2003_2006_mortality"), real("us_life_tables_1999_2001")
    lives = book(path, table, age_last_birthday=True, protected=["race"])
    assert column(lives) == pytest.approx(pl.read_parquet(path)["expected_deaths"].to_list())
    assert round(sum(column(lives)), 1) == 2053.4
