import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import evenhand as eh
from benchmarks.books import REAL_BOOKS, with_proxy
from benchmarks.validate import TRUE_PROXY_RATIO
from support import audit, one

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


@pytest.mark.parametrize("options", [{"effect": 1.0, "own": 2.0}, {"tariff": "free"}])
def test_correlation_alone_is_not_flagged(options):
    result = judged(with_proxy(np.random.default_rng(0), 50_000, **options), "proxy")
    assert one(result, "predictability", group="a").estimate > 0.75
    assert result.verdict != "flagged"


def test_a_revealing_factor_that_is_loaded_beyond_its_cost_is_flagged_and_is_no_proxy():
    result = judged(with_proxy(np.random.default_rng(0), 50_000, effect=1.0, tariff="careless"), "proxy")
    chances, loadings = 0.2 + 0.32 * np.arange(6), 0.8 + np.arange(6) / 12
    found = one(result, "unsupported_loading", group="a")
    assert found.verdict == "flagged"
    assert found.low < np.average(loadings, weights=chances) / np.average(loadings, weights=2 - chances) < found.high
    assert one(result, "unsupported_loading_share", group="a", segment="car").estimate > 0.95
    assert one(result, "proxy_ratio", group="a").verdict != "flagged"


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


BELGIAN = ["coverage", "fuel", "use", "fleet", "postcode", "bm", "power", "ageph", "agec"]


def test_age_as_attribute_and_factor(real):
    roles = REAL_BOOKS["beMTPL97"] | {"protected": ["ageph"], "factors": BELGIAN}
    result = eh.audit(
        eh.Portfolio(real("beMTPL97"), **roles), profile="discrimination-free", checks=["proxy", "direct_use"]
    )
    youngest = result.table.filter(check="direct_use").row(0, named=True)
    assert (youngest["verdict"], "declared" in youngest["note"]) == ("flagged", True)
    assert result.table.filter(metric="proxy_ratio")["estimate"].count() == 5
    assert "ageph" not in result.table["segment"]


def priced(price, **options):
    rows = with_proxy(np.random.default_rng(0), **options)
    noise = np.exp(0.3 * np.random.default_rng(1).random(len(rows)))
    return rows.with_columns(noise=noise).with_columns(price=pl.col("price") * price)


def test_a_profile_does_not_pass_on_half_of_its_checks():
    unexplained = judged(priced(pl.col("noise"), effect=1.0), "proxy", "direct_use")
    no_claims = eh.Portfolio(priced(1), price="price", protected=["group"], factors=FACTORS)
    unclaimed = eh.audit(no_claims, profile="discrimination-free")
    assert one(unclaimed, "price_ratio", group="a", check="direct_use").verdict == "within_tolerance"
    assert (unexplained.verdict, unclaimed.verdict) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize("threshold", [-1, 1e9])
def test_selecting_everybody_or_nobody_is_no_pass(threshold):
    rows = priced(1).with_columns(claimed=pl.col("loss") > 0)
    portfolio = eh.Portfolio(rows, score="price", threshold=threshold, outcome="claimed", protected=["group"])
    assert eh.audit(portfolio).verdict in ("inconclusive", "not_assessed")


def test_an_unnamed_risk_that_is_priced_at_its_cost_is_not_taken_for_a_proxy():
    rng = np.random.default_rng(0)
    rows = with_proxy(rng, 60_000, effect=1.0)
    van = np.where(rng.random(len(rows)) < np.where(rows["group"] == "a", 0.7, 0.2), 2.0, 1.0)
    result = judged(rows.with_columns(pl.col("price", "loss") * van), "proxy", "direct_use")
    assert result.verdict == "inconclusive"
    assert one(result, "proxy_ratio", group="a").estimate == approx(1, abs=0.03)
    assert "do not give the price" in one(result, "proxy_ratio", group="a").note
