"""Rows whose chances say nothing of their own group, and which differ from the others."""

import warnings

import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from benchmarks.race_books import NAMES, drawn, truths, with_empty_cells
from evenhand.book.race.inference import COLUMNS, RACES
from evenhand.errors import EvenhandWarning
from support import KEYS, one

PRICES = {"price": "price", "outcome": "loss"}
REFERRALS = {"decision": "referred", "outcome": "misstated", "adverse": True}
SURNAMES = {"surname": "surname", "zip_code": "zip_code"}
HAS_NAME = pl.col("surname").is_not_null()


@pytest.fixture(scope="module")
def unfair():
    return drawn(np.random.default_rng(0), 20_000, race=1, areas=100)


@pytest.fixture(scope="module")
def fair():
    return drawn(np.random.default_rng(0), 10_000, areas=100).with_columns(price=1000.0)


def emptied(rows, *columns, **options):
    return with_empty_cells(np.random.default_rng(1), rows, *columns, **options)


def audited(rows, checks, **roles):
    return eh.audit(eh.Portfolio(rows, id="none", reference={"race": "White"}, **roles), checks=checks)


def price_ratio(rows, group="Black", **roles):
    result = audited(rows, ["independence"], price="price", **roles or NAMES)
    return one(result.stances["solidarity"], "price_ratio", group=group)


def test_dear_rows_with_no_name_do_not_dilute_a_gap(unfair):
    rows = emptied(unfair.with_columns(pl.col("price") / pl.col("cost")), times=5)
    found = price_ratio(rows)
    assert (found.estimate - 1, found.verdict) == (approx(truths(rows, "Black")["price_ratio"] - 1, rel=0.1), "flagged")


@pytest.mark.parametrize(
    ("roles", "checks"),
    [(PRICES, ["independence", "calibration", "price_regression"]), (REFERRALS, ["selection", "error_rates"])],
    ids=["prices", "referrals"],
)
def test_races_are_compared_among_the_named_and_all_else_covers_every_row(unfair, roles, checks):
    rows, roles = emptied(unfair.head(3_000), among="areas"), roles | {"protected": ["sex"]}
    found, named = (audited(each, checks, **roles, **NAMES) for each in (rows, rows.filter(HAS_NAME)))
    held = eh.audit(eh.Portfolio(rows, id="none", **roles), checks=checks).table
    of_race = named.table.filter(pl.col("group").str.contains("Black"), ~pl.col("metric").str.starts_with("capped"))
    for expected in (held, of_race):
        both = found.table.join(expected, KEYS, nulls_equal=True).drop_nulls(["estimate", "estimate_right"])
        assert len(both) > 10
        for column in ("estimate", "exposure"):
            assert both[column].to_list() == approx(both[f"{column}_right"].to_list(), rel=1e-6)
    assert found.scope.rows_used == len(rows)
    assert f"leave out {rows['surname'].null_count()} rows with no name" in " ".join(found.scope.cautions)


@pytest.mark.parametrize(
    ("among", "surname", "first_name"),
    [("areas", None, None), ("Black", "Acme Holdings", "Tyrone"), (None, "Zenith Trucking", None)],
)
def test_they_neither_flag_a_fair_book_nor_let_it_pass(fair, among, surname, first_name):
    rows = emptied(fair, among=among).with_columns(
        pl.col("surname").fill_null(pl.lit(surname, pl.String)),
        pl.col("first_name").fill_null(pl.lit(first_name, pl.String)),
    )
    found = price_ratio(rows)
    assert (found.estimate, found.verdict) == (approx(1), "inconclusive")
    assert "no name are left out" in found.note


@pytest.mark.parametrize("firm", ["Zenith Trucking", "Zenithco", "Washington Auto Market", "Hertz"])
def test_firms_are_left_out_of_a_book_that_has_only_surnames(fair, firm):
    rows = emptied(fair, share=0.05).with_columns(pl.col("surname").fill_null(firm))
    result = audited(rows, ["independence"], price="price", **SURNAMES)
    found = one(result.stances["solidarity"], "price_ratio", group="Black")
    assert (found.estimate, found.verdict) == (approx(1), "inconclusive")
    assert "rows with no name or a doubtful one" in " ".join(result.scope.cautions)


@pytest.mark.parametrize("roles", [{"positive": ["standard"]}, {"classes": ["standard", "rated"]}], ids=str)
def test_firms_are_also_told_by_their_decisions(fair, roles):
    offer = pl.when(pl.col("referred") | ~HAS_NAME).then(pl.lit("rated")).otherwise(pl.lit("standard"))
    rows = emptied(fair, share=0.05).with_columns(pl.col("surname").fill_null("Zenithco"), offer=offer)
    assert "or a doubtful one" in " ".join(audited(rows, None, decision="offer", **roles, **SURNAMES).scope.cautions)


def test_a_gap_keeps_its_size_when_rare_surnames_go_with_the_firms(unfair):
    rows = emptied(unfair.with_columns(pl.col("price") / pl.col("cost")), share=0.1)
    found = price_ratio(rows.with_columns(pl.col("surname").fill_null("Zenithco")), **SURNAMES)
    assert (found.estimate - 1, found.verdict) == (approx(truths(rows, "Black")["price_ratio"] - 1, rel=0.1), "flagged")


def test_people_with_rare_and_double_surnames_stay_in(unfair):
    is_double = (pl.col("race") == "Hispanic") & (pl.int_range(pl.len()) % 3 == 0)
    rows = unfair.with_columns(surname=pl.when(is_double).then(pl.col("surname") + " Ortega").otherwise("surname"))
    assert "leave out" not in " ".join(audited(rows, ["independence"], **PRICES, **SURNAMES).scope.cautions)


def test_rare_surnames_are_not_doubted_because_rows_with_no_first_name_pay_more(fair):
    cautions = audited(emptied(fair, ["first_name"]), ["independence"], price="price", **NAMES).scope.cautions
    assert "with no name, since" in " ".join(cautions)


def test_too_many_unlisted_surnames_hold_back_a_pass(fair):
    rows = emptied(fair, share=0.25, times=1).with_columns(pl.col("surname").fill_null("Withheldbyagent"))
    assert (price_ratio(fair, **SURNAMES).verdict, price_ratio(rows, **SURNAMES).verdict) == (
        "within_tolerance",
        "inconclusive",
    )


def test_a_few_hold_back_a_pass_only_if_they_weigh_much(fair):
    assert price_ratio(emptied(fair, share=0.003, times=1)).verdict == "within_tolerance"
    assert price_ratio(emptied(fair, share=0.003, times=20)).verdict == "inconclusive"


def test_rows_that_lack_only_a_first_name_keep_their_own_gap(unfair):
    rows = emptied(unfair, ["first_name"], share=0.5, times=1)
    is_loaded = pl.col("first_name").is_null() & (pl.col("race") == "Black")
    rows = rows.with_columns(price=1000.0 + 500 * is_loaded)
    found, truth = price_ratio(rows), truths(rows, "Black")["price_ratio"]
    # With common slopes the two names would give another answer than surnames, and a note would blame income.
    assert (found.estimate - 1, found.note) == (approx(truth - 1, rel=0.1), None)


def test_rows_with_no_area_are_not_given_the_nations_mix():
    border = drawn(np.random.default_rng(0), 5_000, areas=["78521", "78572", "79936", "60614"])
    rows = emptied(border.with_columns(price=1000.0), ["zip_code"])
    found = price_ratio(rows, "Hispanic")
    assert found.estimate == approx(truths(rows, "Hispanic")["price_ratio"], abs=0.05)


def of_own_shares(rows):
    shares = dict(zip(RACES, COLUMNS, strict=True))
    with warnings.catch_warnings(action="ignore", category=EvenhandWarning):
        rows = eh.infer_race(rows, **SURNAMES)
    return audited(rows, ["independence"], price="price", protected_share=shares, area="zip_code").stances["solidarity"]


def test_a_users_own_probabilities_show_who_had_no_name(fair):
    assert one(of_own_shares(fair), "price_ratio", group="Black").verdict == "within_tolerance"
    found = one(of_own_shares(emptied(fair, among="areas")), "price_ratio", group="Black")
    assert (found.estimate, found.verdict) == (approx(1, abs=0.05), "inconclusive")


@pytest.mark.parametrize(("areas", "share"), [(100, 0.015), (None, 0.2)], ids=["few of them", "small areas"])
def test_they_do_not_flag_a_fair_book_of_own_probabilities(areas, share):
    rows = drawn(np.random.default_rng(0), 50_000, areas=areas).with_columns(price=1000.0)
    judged = of_own_shares(emptied(rows, share=share))
    assert (judged.verdict, one(judged, "price_ratio", group="Black").estimate) == ("inconclusive", approx(1, abs=0.02))


def test_a_loading_on_black_people_who_had_no_name_cannot_pass(fair):
    rows = emptied(fair, share=0.1, times=1)
    rows = rows.with_columns(price=1000.0 + 600 * (~HAS_NAME & (pl.col("race") == "Black")))
    assert one(of_own_shares(rows), "price_ratio", group="Black").verdict != "within_tolerance"


def test_nothing_is_said_of_race_if_every_row_with_a_name_is_dropped(fair):
    rows = emptied(fair.head(500)).with_columns(pl.when(~HAS_NAME).then("price"))
    result = audited(rows, ["independence", "protected_share"], price="price", missing="drop", **NAMES)
    assert result.table.filter(attribute="race")["estimate"].is_null().all()


def test_a_few_of_them_cannot_be_worked_out_by_subtraction(fair):
    """Twelve men and two women have no name, so the women of all races are all the women but two."""
    place = pl.int_range(pl.len()).over("sex")
    rows = fair.with_columns(pl.when(place >= pl.col("sex").replace_strict({"F": 2, "M": 12})).then("surname"))
    result = audited(rows, ["independence"], price="price", protected=["sex"], **NAMES)
    assert "leave out those with sex × race = F × no name" in " ".join(result.screened.scope.cautions)
