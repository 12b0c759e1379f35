import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import evenhand as eh
from benchmarks.books import REAL_BOOKS, with_proxy
from benchmarks.validate import TRUE_PROXY_RATIO
from support import audit, book, one

FACTORS = ["car", "region", "age"]


def judged(rows, *checks, **roles):
    return audit(rows, *checks, profile="discrimination-free", **({"factors": FACTORS} | roles))


def test_an_unaware_tariff_is_flagged_with_its_true_ratio_and_its_factor():
    rows = with_proxy(np.random.default_rng(0), 100_000)
    result = judged(rows, "proxy")
    found = one(result, "proxy_ratio", group="a")
    assert found.verdict == "flagged"
    assert found.low < TRUE_PROXY_RATIO < found.high
    assert one(result, "proxy_effect", group="a").estimate == approx(-one(result, "proxy_effect", group="b").estimate)
    assert one(result, "proxy_share", group="a", segment="car").estimate > 0.99
    area = roc_auc_score(rows["group"] == "a", rows["car"].rank(), sample_weight=rows["years"])
    assert one(result, "predictability", group="a", segment="car").estimate == approx(area, abs=0.01)


@pytest.mark.parametrize(
    "options", [{"effect": 1.0, "own": 2.0}, {"effect": 1.0, "tariff": "careless"}, {"tariff": "free"}]
)
def test_correlation_alone_is_not_flagged(options):
    result = judged(with_proxy(np.random.default_rng(0), 50_000, **options), "proxy")
    assert one(result, "predictability", group="a").estimate > 0.75
    assert result.verdict != "flagged"


def test_one_price_for_all_carries_no_proxy():
    rows = with_proxy(np.random.default_rng(0), 50_000, effect=2.0, own=0.3).with_columns(price=200.0)
    assert judged(rows, "proxy").verdict == "within_tolerance"


def test_a_proxy_made_of_two_factors_together_is_found():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 40_000)) < 0.5
    chance = np.where(first ^ second, 0.85, 0.15)
    member = rng.random(40_000) < chance
    rows = pl.DataFrame(
        {
            "x": first,
            "z": second,
            "group": np.where(member, "a", "b"),
            "years": 1.0,
            "price": 0.1 + 0.1 * chance,
            "loss": rng.poisson(0.1 + 0.1 * member),
        }
    )
    result = judged(rows, "proxy", factors=["x", "z"])
    assert result.verdict == "flagged"
    areas = [one(result, "predictability", group="a", segment=name).estimate for name in ("x", "z", None)]
    assert areas == approx([0.5, 0.5, 0.85], abs=0.02)
    assert one(result, "proxy_share", group="a", segment="x × z").estimate > 0.9


def test_an_attribute_that_the_factors_determine_is_not_assessed():
    rows = with_proxy(np.random.default_rng(0), 5_000).with_columns(title=pl.col("group").str.to_uppercase())
    result = judged(rows, "proxy", "direct_use", factors=[*FACTORS, "title"])
    assert result.verdict == "not_assessed"
    assert 'determined by "title"' in one(result, "proxy_ratio").note


@pytest.mark.parametrize(("direct", "verdict"), [(1.0, "within_tolerance"), (1.05, "flagged")])
@pytest.mark.parametrize("interaction", [1, 3])
def test_direct_use_is_read_from_prices(direct, verdict, interaction):
    surcharge = pl.when(pl.col("car") > "W", pl.col("region") == "A").then(interaction).otherwise(1)
    rows = with_proxy(np.random.default_rng(0), direct=direct).with_columns(pl.col("price") * surcharge)
    found = one(judged(rows, "direct_use"), "price_ratio", group="a")
    assert (found.estimate, found.verdict) == (approx(direct), verdict)


def test_direct_use_is_not_assessed_without_the_whole_tariff():
    result = judged(with_proxy(np.random.default_rng(0)), "direct_use", factors=["region", "age"])
    assert result.verdict == "not_assessed"
    assert "do not determine the price" in result.findings[0].note


def test_a_supplied_tariff_is_flipped_and_opposite_moves_do_not_cancel():
    def tariff(rows):
        return 100 + 20 * np.where(rows["group"] == "a", 1, -1) * np.where(rows["region"] < "C", 1, -1)

    portfolio = book(with_proxy(np.random.default_rng(0), 5_000), factors=["region"])
    result = eh.audit(portfolio, profile="discrimination-free", checks=["direct_use"], tariff=tariff)
    assert one(result, "price_ratio", group="a").estimate == approx(1, abs=0.02)
    assert one(result, "price_ratio", group="a", segment="the attribute raises the price").estimate == approx(1.5)
    assert result.verdict == "flagged"
    blind = eh.audit(
        portfolio, profile="discrimination-free", checks=["direct_use"], tariff=lambda rows: np.ones(len(rows))
    )
    assert blind.verdict == "within_tolerance"


BELGIAN = ["coverage", "fuel", "use", "fleet", "postcode", "bm", "power", "ageph", "agec"]


@pytest.mark.parametrize("left_out", [None, *BELGIAN])
def test_a_sex_blind_real_premium_is_never_flagged_for_direct_use(real, left_out):
    roles = REAL_BOOKS["beMTPL97"] | {"factors": [name for name in BELGIAN if name != left_out]}
    verdict = eh.audit(
        eh.Portfolio(real("beMTPL97"), **roles), profile="discrimination-free", checks=["direct_use"]
    ).verdict
    assert verdict in (("not_assessed", "within_tolerance") if left_out else ("within_tolerance",))


def test_age_as_attribute_and_factor(real):
    roles = REAL_BOOKS["beMTPL97"] | {"protected": ["ageph"], "factors": BELGIAN}
    result = eh.audit(
        eh.Portfolio(real("beMTPL97"), **roles), profile="discrimination-free", checks=["proxy", "direct_use"]
    )
    youngest = result.table.filter(check="direct_use").row(0, named=True)
    assert (youngest["verdict"], "declared" in youngest["note"]) == ("flagged", True)
    assert result.table.filter(metric="proxy_ratio")["estimate"].count() == 5
    assert "ageph" not in result.table["segment"]


def priced(price):
    rows = with_proxy(np.random.default_rng(0))
    noise = np.random.default_rng(1).random((2, len(rows)))
    van = noise[0] < np.where(rows["group"] == "a", 0.8, 0.2)
    return rows.with_columns(van=van, noise=np.exp(0.3 * noise[1])).with_columns(price=pl.col("price") * price)


IS_A = pl.col("group") == "a"


@pytest.mark.parametrize(
    ("loaded", "ratio"), [(IS_A & (pl.col("region") == "A"), 1.06), ((pl.col("region") < "C") == IS_A, 1.04)]
)
def test_a_loading_within_a_segment_is_neither_diluted_nor_cancelled(loaded, ratio):
    result = judged(priced(pl.when(loaded).then(ratio).otherwise(1)), "direct_use")
    found = one(result, "price_ratio", group="a", segment="the attribute raises the price")
    assert (found.estimate, found.verdict, result.verdict) == (approx(ratio, abs=1e-3), "flagged", "flagged")


def test_a_small_unnamed_factor_is_not_taken_for_direct_use():
    result = judged(priced(pl.when("van").then(1.04).otherwise(1)), "direct_use")
    assert result.verdict == "inconclusive"
    assert "a factor that is not named" in one(result, "price_ratio", group="a").note


def test_a_large_declared_loading_is_flagged_though_the_price_is_noisy():
    rows = priced(pl.when(IS_A).then(1.5).otherwise(1) * pl.col("noise"))
    found = one(judged(rows, "direct_use", factors=[*FACTORS, "group"]), "price_ratio", group="a")
    assert (found.estimate, found.verdict) == (approx(1.5, abs=0.01), "flagged")


def test_a_profile_does_not_pass_on_half_of_its_checks():
    unexplained = judged(priced(pl.when(IS_A).then(1.5).otherwise(1) * pl.col("noise")), "proxy", "direct_use")
    no_claims = eh.Portfolio(priced(1), price="price", protected=["group"], factors=FACTORS)
    unclaimed = eh.audit(no_claims, profile="discrimination-free")
    assert one(unclaimed, "price_ratio", group="a", check="direct_use").verdict == "within_tolerance"
    assert (unexplained.verdict, unclaimed.verdict) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize("threshold", [-1, 1e9])
def test_selecting_everybody_or_nobody_is_no_pass(threshold):
    rows = priced(1).with_columns(claimed=pl.col("loss") > 0)
    portfolio = eh.Portfolio(rows, score="price", threshold=threshold, outcome="claimed", protected=["group"])
    assert eh.audit(portfolio).verdict in ("inconclusive", "not_assessed")


@pytest.mark.parametrize(("lean", "verdict"), [(0.35, "inconclusive"), (0.0, "within_tolerance")])
def test_rare_labels_that_reveal_the_attribute_cannot_pass(lean, verdict):
    rng = np.random.default_rng(0)
    postcode = rng.integers(0, 1_500, 30_000)
    chance = 0.5 + lean * np.where(postcode % 2, 1, -1)
    member = rng.random(len(postcode)) < chance
    columns = {"price": 0.2 * (1 + chance), "loss": rng.poisson(0.2 * (1 + member)), "group": member, "years": 1.0}
    rows = pl.DataFrame(columns | {"postcode": postcode})
    result = eh.audit(
        book(rows, factors=["postcode"], categorical=["postcode"]), checks=["proxy"], profile="discrimination-free"
    )
    assert one(result, "proxy_ratio", group="true").verdict == verdict
    assert 'a label of "postcode" that is too rare to model' in result.scope.cautions[0]
