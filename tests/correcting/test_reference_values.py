"""Small cases worked out by other means: by hand, by linear programme or by a general optimiser."""

import itertools

import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from evenhand.stats.fairness import demographic_unfairness, proxy_discrimination

COLUMNS = {"exposure": "w", "protected": ["d"], "factors": ["x"]}
GIVEN = {"best_estimate": {"0": "mu0", "1": "mu1"}, "propensity": {"0": "e0", "1": "e1"}}


def cells(costs, exposures):
    """A row for each cell x and group d, with the true best estimate and propensity as columns."""
    rows = [
        {
            "x": x,
            "d": d,
            "w": w[d],
            "loss": w[d] * mu[d],
            "mu0": mu[0],
            "mu1": mu[1],
            "e0": w[0] / sum(w),
            "e1": w[1] / sum(w),
        }
        for x, (mu, w) in enumerate(zip(costs, exposures, strict=True))
        for d in (0, 1)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def prices(rows, correction, **roles):
    return correction.fit(eh.Portfolio(rows, **roles)).transform(rows)["fair_price"].to_numpy()


def free(rows, **options):
    return prices(rows, eh.DiscriminationFree(**options), outcome="loss", **COLUMNS, **GIVEN)


def premiums(rows):
    return eh.benchmark_premiums(eh.Portfolio(rows, outcome="loss", **COLUMNS, **GIVEN))


def indices(rows, price):
    price, weight = np.asarray(price), rows["w"].to_numpy().astype(float)
    proxy = proxy_discrimination(price, rows.select("mu0", "mu1").to_numpy().astype(float), weight)[0]
    return proxy, demographic_unfairness(price, lambda values: np.bincount(rows["d"].to_numpy(), values), weight)


SMOKERS = cells([(4 / 24, 32 / 133), (48 / 301, 28 / 131)], [(24, 133), (301, 131)])
THREE_CELLS = cells([(100, 120), (150, 200), (300, 330)], [(30, 10), (20, 20), (5, 15)])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"revenue": "none"}, (0.19980554, 0.18379410)),
        ({"repair": "uniform"}, (0.20189634, 0.18588490)),
        ({"repair": "proportional"}, (0.20202690, 0.18583745)),
        ({"repair": "kl"}, (0.20240299, 0.18570076)),
    ],
)
def test_l1_smokers(options, expected):
    assert free(SMOKERS, **options)[::2] == approx(expected)
    assert premiums(SMOKERS)["unaware"][::2].to_list() == approx([0.22929936, 0.17592593])


# From the Swiss Association of Actuaries' course notebook, by Jürg Schelldorfer with Mario Wüthrich's code: the least,
# first quartile, median, mean, third quartile and greatest price over the ages, for non-smokers and smokers.
PUBLISHED = {
    ("aware", 0): [0.1579, 0.1879, 0.2030, 0.2006, 0.2148, 0.2276],
    ("aware", 1): [0.1729, 0.2053, 0.2215, 0.2177, 0.2319, 0.2441],
    ("unaware", 0): [0.1536, 0.1829, 0.1936, 0.1903, 0.2004, 0.2090],
    ("unaware", 1): [0.1840, 0.2181, 0.2352, 0.2427, 0.2807, 0.2954],
}


def test_l2_health():
    def cost(a, s, d):
        pregnancy = 0.5 * np.exp(-40 + 38.5 * d * (20 <= a <= 40))
        return pregnancy + 0.9 * np.exp(-2 + 0.004 * a + 0.1 * s + 0.2 * d) + 0.1 * np.exp(-2 + 0.01 * a)

    risks, mix = list(itertools.product(range(15, 81), (0, 1))), {0: (0.49, 0.21), 1: (0.06, 0.24)}
    exposures = [np.exp(-((a - 45) ** 2) / 800) * np.array(mix[s]) for a, s in risks]
    rows = cells([(cost(a, s, 0), cost(a, s, 1)) for a, s in risks], exposures)
    found = premiums(rows)
    assert found.select("unaware", "aware").row(2 * risks.index((30, 1))) == approx((0.28617735, 0.23536844))
    assert indices(rows, found["unaware"]) == approx((0.39972156, 0.12141651))
    assert indices(rows, found["aware"]) == approx((0, 0.03376215))
    for (premium, smoker), published in PUBLISHED.items():
        by_age = found[premium].to_numpy()[2 * smoker :: 4]
        least, first, median, third, most = np.quantile(by_age, [0, 0.25, 0.5, 0.75, 1])
        assert [least, first, median, by_age.mean(), third, most] == approx(published, abs=5e-5)
    fix = eh.DiscriminationFree(repair="kl").fit(eh.Portfolio(rows, outcome="loss", **COLUMNS, **GIVEN))
    assert fix.fitted.rule.weights[1] == approx(0.45498230)


def test_p1_uniform_factor():
    grid = (np.arange(1000) + 0.5) / 1000
    rows = cells([(0.5 + x, 1.5 + x) for x in grid], [(1 - x, x) for x in grid])
    found = premiums(rows)
    assert indices(rows, found["unaware"]) == approx((1 / 4, 1 / 3), abs=1e-5)
    assert indices(rows, found["aware"]) == approx((0, 1 / 3), abs=1e-5)


def test_w1_weights_and_ties():
    rows = pl.DataFrame(
        {"d": list("AAABBB"), "p": [100, 100, 200, 150, 250, 400], "w": [1, 0.5, 0.5, 1, 1, 1]}, strict=False
    )
    found = prices(rows, eh.Wasserstein(), price="p", exposure="w", protected=["d"])
    assert found == approx([173.333333, 173.333333, 320, 130, 190, 310])


def test_s1_the_five_premiums():
    found = premiums(THREE_CELLS)
    assert found["unaware"][::2].to_list() == approx([105, 175, 322.5])
    assert found["aware"][::2].to_list() == approx([109, 172.5, 313.5])
    assert found["hyperaware"][::2].to_list() == approx([125, 182, 268.5])
    assert found["corrective"].to_list() == approx([130.333333, 109, 211.5, 152.5, 313.5, 253.5])
    assert found.select("proxy_vulnerability", "risk_spread", "parity_cost").row(0) == approx((-4, 20, 30.333333))
    assert indices(THREE_CELLS, found["unaware"]) == approx((0.00291164, 0.13372111), abs=5e-9)
    assert indices(THREE_CELLS, found["aware"])[1] == approx(0.13271801)
    assert indices(THREE_CELLS, free(THREE_CELLS))[0] == approx(4.357108e-5)
    assert free(THREE_CELLS, repair="kl")[0] == approx(100 + 20 * 0.48529412)
    assert prices(THREE_CELLS, eh.Wasserstein(blind=True), outcome="loss", **COLUMNS, **GIVEN)[::2] == approx(
        [125, 182, 268.5]
    )


def test_s1_through_the_proxy_check():
    rows = THREE_CELLS.with_columns(price=1.3 * premiums(THREE_CELLS)["unaware"])
    result = eh.audit(eh.Portfolio(rows, price="price", outcome="loss", **COLUMNS, **GIVEN), checks=["proxy"])
    found = dict(
        result.table.filter(pl.col("group").ne_missing("0"), pl.col("segment").is_null())
        .select("metric", "estimate")
        .rows()
    )
    # Group 1 pays 9,387.5 unaware and 9,242.5 aware; group 0 pays 8,262.5 and 8,287.5.
    assert found["proxy_ratio"] == approx((9387.5 / 9242.5) / (8262.5 / 8287.5))
    assert found["proxy_effect"] == approx(1.3 * (9387.5 - 9242.5 * 17650 / 17530))
    assert (found["proxy_discrimination"], found["demographic_unfairness"]) == approx(
        (0.00291164, 0.13372111), abs=5e-9
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shape": "isotonic", "rounds": 10}, [130, 130, 330, 90, 260, 350]),
        ({"shape": "isotonic", "rounds": 10, "blind": True}, [105, 166.666667, 343.333333] * 2),
        ({"rounds": 1, "bands": 3, "credibility": 20}, [104, 188.666667, 307.777778, 99.2, 199.555556, 309.333333]),
    ],
)
def test_m1_multicalibration(options, expected):
    rows = pl.DataFrame(
        {
            "d": list("AAABBB"),
            "p": [100, 200, 300] * 2,
            "w": [10, 20, 10, 30, 10, 20],
            "y": [1500, 2400, 3300, 2700, 2600, 7000],
        }
    )
    found = prices(
        rows, eh.Multicalibration(revenue="none", **options), price="p", outcome="y", exposure="w", protected=["d"]
    )
    assert found == approx(expected)


def test_a_repair_without_a_solution_is_refused():
    crossing = cells([(1, 100), (100, 1)], [(1, 9), (9, 1)])
    with pytest.raises(eh.InputError, match="KL repair has no solution"):
        free(crossing, repair="kl")
    with pytest.raises(eh.InputError, match="negative price"):
        free(cells([(1, 2), (1, 500), (500, 1)], [(5, 5), (9, 1), (1, 9)]), repair="uniform")
