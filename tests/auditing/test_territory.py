import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from benchmarks.tariff_books import POSTCODE_ROLES, by_postcode, true_ratio
from support import one


def drawn(policies=60_000, **options):
    return by_postcode(np.random.default_rng(0), policies, sigma=0.3, **options)


def judged(rows, **roles):
    book = eh.Portfolio(rows, **(POSTCODE_ROLES | roles))
    return eh.audit(book, profile="discrimination-free", checks=["proxy", "direct_use"])


def covers(finding, truth):
    """With the 95% interval stretched to 99.9%, since there are many such assertions."""
    low, high = (finding.estimate * (end / finding.estimate) ** (3.29 / 1.96) for end in (finding.low, finding.high))
    return low <= truth <= high


@pytest.mark.parametrize("postcodes", [250, 2_000, 12_000])
def test_a_proxy_in_postcodes_is_measured_whole(postcodes):
    rows = drawn(postcodes=postcodes, effects=(1.6, 1), link=0.5)
    result = judged(rows)
    found = one(result, "proxy_ratio", group="a")
    assert (found.verdict, covers(found, true_ratio(rows, "unaware", "free"))) == ("flagged", True)
    assert one(result, "unsupported_loading", group="a").verdict != "flagged"
    assert one(result, "proxy_share", group="a", segment="postcode").at_stake == approx(found.at_stake, rel=0.01)


@pytest.mark.parametrize("options", [{"link": 0.9}, {"effects": (1.6, 1), "tariff": "free"}])
def test_a_postcodes_own_risk_and_a_discrimination_free_price_are_not_flagged(options):
    result = judged(drawn(**options))
    assert result.verdict != "flagged"
    assert covers(one(result, "proxy_ratio", group="a"), 1)
    assert covers(one(result, "unsupported_loading", group="a"), 1)


def test_redlining_is_flagged_and_its_postcodes_are_named():
    rows = drawn(postcodes=400, surcharge=1.4)
    result = judged(rows)
    found = one(result, "unsupported_loading", group="a")
    assert (found.verdict, covers(found, true_ratio(rows, "price", "unaware"))) == ("flagged", True)
    named = result.table.filter(metric="unsupported_loading_at_label", group="a")["segment"].str.strip_prefix(
        "postcode = "
    )
    assert len(named) == 10
    assert set(named) <= set(rows.filter(pl.col("price") > pl.col("unaware"))["postcode"])
    assert named[0] in str(eh.summary(result))


def test_several_groups_each_get_their_own_ratio():
    rows = drawn(shares=(0.2, 0.5, 0.3), effects=(1.8, 1, 0.7), part_years=True)
    result = judged(rows)
    for group in "abc":
        assert covers(one(result, "proxy_ratio", group=group), true_ratio(rows, "unaware", "free", group))


@pytest.mark.parametrize(("further", "vehicles"), [("district", 0), ("vehicle", 400)])
def test_a_second_factor_with_many_labels_is_neither_missed_nor_counted_twice(further, vehicles):
    rows = drawn(effects=(1.6, 1), vehicles=vehicles)
    found = one(judged(rows, factors=["postcode", "cover", further]), "proxy_ratio", group="a")
    assert covers(found, true_ratio(rows, "unaware", "free"))


def test_a_persons_other_rows_do_not_make_a_postcode_reveal_them():
    rows = drawn(15_000, postcodes=3_000, effects=(2, 1)).with_row_index("holder")
    rows = rows.with_columns(postcode=pl.col("postcode").shuffle(0), price=pl.col("cover").rank("dense") * 100.0)
    found = one(judged(pl.concat([rows] * 3), id="holder"), "proxy_ratio", group="a")
    assert (found.estimate, found.verdict != "flagged") == (approx(1, abs=0.015), True)


def test_districts_cannot_clear_a_price_that_is_set_by_postcode():
    result = judged(drawn(effects=(1.4, 1)), factors=["district", "cover"])
    assert result.verdict == "inconclusive"
    assert "do not give the price" in one(result, "proxy_ratio", group="a").note


def test_labels_that_nearly_everyone_has_alone_cannot_pass():
    result = judged(drawn(20_000, postcodes=40_000, effects=(1.4, 1)))
    assert one(result, "proxy_ratio", group="a").verdict in ("inconclusive", "flagged")


def test_postcodes_that_reveal_nothing_pass():
    rows = drawn(effects=(1.4, 1), tariff="free").with_columns(pl.col("group").shuffle(0))
    assert judged(rows).verdict == "within_tolerance"


@pytest.mark.parametrize(
    ("options", "metric"), [({"effects": (1.6, 1)}, "proxy_ratio"), ({"surcharge": 1.4}, "unsupported_loading")]
)
def test_postcodes_that_are_numbers_count_as_if_they_were_labels(options, metric):
    rows = drawn(40_000, postcodes=600, **options)
    numbered = rows.with_columns(pl.col("postcode").str.strip_prefix("P").cast(pl.Int64) * 7 + 10_000)
    found, labelled = (one(judged(each), metric, group="a") for each in (numbered, rows))
    assert (found.verdict, found.estimate) == ("flagged", approx(labelled.estimate, abs=0.005))


def test_a_gap_that_a_fixed_fee_makes_is_put_down_to_it():
    result = judged(drawn(link=-1.0, postcodes=300).with_columns(pl.col("price") + 200))
    assert one(result, "unsupported_loading", group="a").verdict == "flagged"
    assert one(result, "unsupported_loading_share", group="a", segment="a fixed fee").estimate > 0.8
