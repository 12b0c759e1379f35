"""Books that an insurer could have, which try to fool the rule for totals both ways, on each back end."""

import duckdb
import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.book.loading import Loaded

ROLES = {"earned": "p", "outcome": "c", "exposure": "e", "protected": ["sex"], "factors": ["age", "region", "cover"]}


def policies(size=900):
    """One in ten has no sex, among them the last, and one in twenty no age. One cover is called Total."""
    rng = np.random.default_rng(0)
    years = rng.integers(10, 101, size) / 100
    return pl.DataFrame(
        {
            "id": [f"P{at}" for at in range(size)],
            "sex": [None if at % 10 == 9 else "FM"[rng.integers(2)] for at in range(size)],
            "age": [None if at % 20 == 3 else int(rng.integers(18, 80)) for at in range(size)],
            "region": rng.choice(list("ABCD"), size),
            "cover": rng.choice(["Total", "Partial", "Basic"], size),
            "e": years,
            "p": (years * rng.uniform(200, 500, size)).round(2),
            "c": (rng.lognormal(6, 1, size) * (rng.random(size) < 0.3)).round(2),
        }
    )


BOOK = policies()
SUMS = pl.col("e", "p", "c").sum().round(2)


def among(extra, place=400, **cells):
    extra = extra.with_columns(**{name: pl.lit(cell) for name, cell in cells.items()})
    return pl.concat([BOOK[:place], extra, BOOK[place:]], how="diagonal_relaxed")


def fleet(years, place=400, **cells):
    return among(pl.DataFrame({"e": [float(years)], "p": [years * 310.0], "c": [years * 150.0]}), place, **cells)


def subtotals(*by, **cells):
    return among(BOOK.drop_nulls(by).group_by(by).agg(SUMS), **cells)


@pytest.fixture(params=["parquet", "duckdb"])
def opened(request, tmp_path):
    def open_book(rows, **roles):
        rows.write_parquet(tmp_path / "book.parquet")
        path = tmp_path / "book.parquet"
        source = path if request.param == "parquet" else duckdb.read_parquet(str(path))
        return eh.Portfolio(source, **ROLES | roles, id="none")

    return open_book


ORDINARY = {
    "gaps, and a cover called Total": (BOOK, {}),
    "no factors": (BOOK, {"factors": []}),
    "that cover first": (BOOK.select("cover", pl.exclude("cover")), {}),
    "that cover first and unnamed": (BOOK.select("cover", pl.exclude("cover")), {"factors": ["region"]}),
    "the protected column first": (BOOK.drop("id"), {"factors": []}),
    "a fleet with no group": (fleet(150, id="Vans Ltd"), {}),
    "that fleet last": (fleet(150, 900, id="Vans Ltd"), {}),
    "a fleet with a region, as large as the rest": (fleet(450, id="Vans Ltd", region="A"), {}),
    "a fleet on that cover": (fleet(150, id="Vans Ltd", sex="M", age=40, region="A", cover="Total"), {}),
    "a holder called Total": (fleet(3, id="Total Logistics", region="A"), {}),
    "one claim above all others": (fleet(1, 900, id="P900", region="A", c=1e7), {}),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_book_is_whole_and_is_not_read_again(opened, monkeypatch, case):
    monkeypatch.setattr(Loaded, "without_totals", lambda _: pytest.fail("The rows were read again."))
    rows, roles = ORDINARY[case]
    assert opened(rows, **roles).rows_read == len(rows)


WITH_TOTALS = {
    "labelled subtotals": (subtotals("region", id="Subtotal"), "by its label"),
    "a rollup with no labels": (subtotals("region"), "add up to all the others"),
    "a rollup on one column": (subtotals("region", "cover", age=50), "add up to all the others"),
    "subtotals under a label that is a level": (subtotals("region", cover="Total"), "such rows add up|far above"),
    "a label in a later group": (among(BOOK[:2].select(SUMS), id="P2", sex="F", region="Total"), "by its label"),
    "a total with every group": (among(BOOK.select(SUMS), id="Z", sex="F", age=40, region="A", cover="Basic"), "sums"),
    "a total of part of the book": (among(BOOK[:800].select(SUMS)), "far above"),
}


@pytest.mark.parametrize("case", WITH_TOTALS)
def test_totals_among_the_rows_stop_the_run(opened, case):
    rows, reason = WITH_TOTALS[case]
    with pytest.raises(eh.InputError, match=f"looks like a total, .*({reason})"):
        opened(rows)


def test_a_pivot_whose_totals_fill_every_group_stops_the_run(opened):
    rows = BOOK.drop_nulls("sex")
    rows = pl.concat([rows, rows.group_by("sex").agg(SUMS, region=pl.lit("Total"))], how="diagonal").drop("id")
    with pytest.raises(eh.InputError, match="add up to all the others"):
        opened(rows.sort("sex"), factors=["region"])


@pytest.mark.parametrize("cells", [{"id": "Total"}, {}, {"cover": "Total"}, {"sex": "Yhteensä"}])
def test_a_last_total_is_left_out_only_where_rows_have_an_order(cells):
    rows = among(BOOK.select(SUMS), 900, **cells)
    if "cover" not in cells:
        assert eh.Portfolio(rows, **ROLES).rows_read == 900
    with pytest.raises(eh.InputError, match="looks like a total"):
        eh.Portfolio(rows if "cover" in cells else duckdb.from_arrow(rows.to_arrow()), **ROLES)


def test_a_last_row_of_a_new_group_that_is_nearly_a_total_stops_the_run():
    with pytest.raises(eh.InputError, match=r"row 901.* looks like a total"):
        eh.Portfolio(among(BOOK[:800].select(SUMS), 900, sex="Yhteensä"), **ROLES | {"factors": []})


@pytest.mark.parametrize(("incomes", "kept"), [([19, 1, 2, 16], 4), ([1, 2, 16, 19], 3)])
def test_a_last_figure_near_the_sum_is_not_taken_for_it(incomes, kept):
    assert eh.Portfolio(pl.DataFrame({"income": incomes}), figures={"stock": "income"}).rows_read == kept


@pytest.mark.parametrize("below", [["Source: policy system"], ["Total", "Average"]])
def test_words_below_the_only_group(below):
    rows = among(pl.DataFrame({"sex": below}), 900).drop("id")
    assert eh.Portfolio(rows, **ROLES | {"factors": []}).rows_read == 900
