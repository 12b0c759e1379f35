import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import evenhand as eh
from benchmarks.books import REAL_BOOKS
from benchmarks.tariff_books import LOADED_ROLES, unisex, with_loading
from support import one

IS_A = pl.col("group") == "a"


def drawn(**options):
    return with_loading(np.random.default_rng(0), **options)


def times(rows, where, ratio):
    return rows.with_columns(pl.col("price") * pl.when(where).then(ratio).otherwise(1))


def judged(rows, tariff=None, **roles):
    book = eh.Portfolio(rows, **(LOADED_ROLES | roles))
    return eh.audit(book, profile="discrimination-free", checks=["direct_use"], tariff=tariff)


def worst(result):
    (found,) = [f for f in result.findings if (f.metric, f.group) == ("price_ratio", "a") and f.segment]
    return found


def said(result):
    return " ".join(str(eh.summary(result)).split())


@pytest.mark.parametrize(("loading", "verdict"), [(1.0, "within_tolerance"), (1.05, "flagged")])
@pytest.mark.parametrize("interaction", [1, 3])
def test_direct_use_is_read_from_prices(loading, verdict, interaction):
    rows = times(drawn(loading=loading), (pl.col("power") > 80) & (pl.col("region") == "A"), interaction)
    result = judged(rows)
    assert (one(result, "price_ratio", group="a").estimate, result.verdict) == (approx(loading), verdict)


def test_a_fixed_fee_is_no_unexplained_part_of_the_price():
    assert judged(drawn().with_columns(pl.col("price") + 300)).verdict == "within_tolerance"


@pytest.mark.parametrize(
    ("where", "ratio", "segment"),
    [
        (pl.col("age") < 26, 1.1, "age = under 26"),
        (pl.col("age").is_between(40, 49), 0.95, "age = 40 to under 50"),
        (pl.col("region").is_in(["B", "E"]), 1.03, "region = B or E"),
        ((pl.col("age") < 30) & (pl.col("region") == "C"), 1.2, "region = C, age = under 30"),
    ],
)
def test_a_loading_within_a_segment_is_named_with_its_size(where, ratio, segment):
    result = judged(times(drawn(), IS_A & where, ratio))
    found = worst(result)
    assert (sorted(found.segment.split(", ")), found.verdict) == (sorted(segment.split(", ")), "flagged")
    assert found.estimate == approx(ratio, abs=0.003)
    assert found.segment.replace(" = ", " is ").replace(", ", " and ") in said(result)


def test_a_loading_on_three_factors_at_once_is_found():
    where = (pl.col("age") < 45) & (pl.col("power") < 80) & (pl.col("region") == "C")
    found = worst(judged(times(drawn(), IS_A & where, 1.3)))
    assert all(part in found.segment for part in ("age = under 45", "under 80", "region = C"))
    assert (found.estimate, found.verdict) == (approx(1.3, abs=0.01), "flagged")


def test_opposite_loadings_do_not_cancel():
    result = judged(times(drawn(share=0.5), (pl.col("age") < 42) == IS_A, 1.04))
    assert one(result, "price_ratio", group="a").estimate == approx(1, abs=0.005)
    assert (abs(np.log(worst(result).estimate)), result.verdict) == (approx(np.log(1.04), abs=0.002), "flagged")


def test_a_loading_under_discounts_is_that_of_a_regression_and_is_flagged():
    rows = drawn(loading=1.2, discount=0.15, policies=5_000)
    peer = smf.ols("np.log(price) ~ group + C(age) + C(power) + region", rows.to_pandas()).fit()
    found = one(judged(rows), "price_ratio", group="b")
    assert np.log([found.estimate, found.low, found.high]) == approx(
        [peer.params["group[T.b]"], *peer.conf_int().loc["group[T.b]"]], abs=2e-5
    )
    assert (found.estimate, found.verdict) == (approx(1 / 1.2, abs=0.005), "flagged")


@pytest.mark.parametrize(("held", "share"), [((0.75, 0.25), 0.6), ((0.8, 0.2), 0.5), ((0.7, 0.02), 0.05)])
def test_an_unnamed_factor_is_shown_and_never_flagged_nor_passed(held, share):
    result = judged(drawn(unnamed=1.1, held=held, share=share))
    assert one(result, "price_ratio", group="a").estimate == approx(1.1 ** (held[0] - held[1]), abs=0.003)
    assert result.verdict == "inconclusive"
    assert "a factor that is not named would have to add" in said(result)


def test_the_factor_that_would_fake_a_gap_is_the_one_that_did():
    result = judged(drawn(unnamed=1.1, held=(0.75, 0.25)))
    assert one(result, "unnamed_factor_share", group="a").estimate == approx(0.75, abs=0.01)
    assert one(result, "unnamed_factor_effect", group="a").estimate == approx(1.1, abs=0.002)


def test_no_gap_is_no_pass_unless_the_factors_give_the_price():
    found = one(judged(drawn(discount=0.3)), "price_ratio", group="a")
    assert (found.estimate, found.verdict) == (approx(1, abs=0.005), "inconclusive")
    assert "do not give the price" in found.note


def test_a_segment_gap_that_could_be_faked_bars_a_pass():
    result = judged(drawn(loading=1.025, under=26, discount=0.05))
    assert (worst(result).verdict, result.verdict) == ("inconclusive", "inconclusive")


def test_a_large_declared_loading_is_flagged_though_the_price_is_noisy():
    found = one(judged(drawn(loading=1.5, discount=0.3), factors=["age", "group"]), "price_ratio", group="a")
    assert (found.verdict, "declared" in found.note) == ("flagged", True)


def test_a_supplied_tariff_is_flipped_and_opposite_moves_do_not_cancel():
    def tariff(rows):
        return unisex(rows) * np.where((rows["group"] == "a") == (rows["age"] < 42), 1.2, 1)

    rows = drawn(policies=4_000)
    result = judged(rows.with_columns(price=1.3 * tariff(rows)), tariff)
    assert one(result, "price_ratio", group="a", segment="the attribute raises the price").estimate == approx(1.2)
    assert result.verdict == "flagged"


@pytest.mark.parametrize(
    ("loading", "under", "verdict"), [(1, 0, "within_tolerance"), (1.2, 99, "flagged"), (1.1, 26, "flagged")]
)
def test_what_a_supplied_tariff_leaves_over_is_tested(loading, under, verdict):
    assert judged(drawn(loading=loading, under=under), unisex).verdict == verdict


def test_a_model_that_reads_the_attribute_does_not_accuse_prices_that_do_not():
    result = judged(drawn(policies=4_000), lambda rows: unisex(rows) * np.where(rows["group"] == "a", 1.3, 1))
    assert result.verdict == "within_tolerance"


@pytest.mark.parametrize(
    "tariff", [lambda rows: np.ones(len(rows)), lambda rows: rows["age"], lambda rows: 0 * rows["age"]]
)
def test_a_tariff_that_does_not_give_the_prices_is_refused(tariff):
    with pytest.raises(eh.InputError, match="Give the model that made these prices"):
        judged(drawn(policies=1_000), tariff)


BELGIAN = ["coverage", "fuel", "use", "fleet", "postcode", "bm", "power", "ageph", "agec"]


@pytest.mark.parametrize("left_out", [None, "coverage", "postcode", "power", "ageph"])
def test_a_sex_blind_real_premium_passes_only_with_its_factors_and_is_never_flagged(real, left_out):
    roles = REAL_BOOKS["beMTPL97"] | {"factors": [name for name in BELGIAN if name != left_out]}
    book = eh.Portfolio(real("beMTPL97"), **roles)
    verdict = eh.audit(book, profile="discrimination-free", checks=["direct_use"]).verdict
    assert verdict == ("inconclusive" if left_out else "within_tolerance")
