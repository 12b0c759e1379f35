"""The studies of books with postcodes, discounts, storms, repeated rows, sums insured and partly checked outcomes."""

from functools import partial

import numpy as np

from benchmarks import checked_books, dependence, repeats, share_books
from benchmarks.cases import Case, Study
from benchmarks.tariff_books import LOADED_ROLES, POSTCODE_ROLES, by_postcode, true_ratio, unisex, with_loading

RUNS = 200
NEVER_PASSES = {"verdict": "within_tolerance", "bounds": (0.0, 0.0)}
_PROXY, _LOADING = partial(true_ratio, price="unaware", base="free"), partial(true_ratio, price="price", base="unaware")
_CLAIMS_MORE = {"effects": (1.4, 1.0)}


def postcodes(name, book, **case):
    return Case(name, partial(by_postcode, **book), **({"roles": POSTCODE_ROLES, "least_coverage": 0.9} | case))


def territories(number):
    size, name = {"postcodes": number}, f"{number:,} postcodes"
    yield postcodes(f"{name}: the group claims 40% more", size | _CLAIMS_MORE, truth=_PROXY, bounds=(0.9, 1.0))
    yield postcodes(f"{name}: no effect, and risk follows the group's share", size | {"link": 0.7})
    redlined = {"truth": _LOADING, "metric": "unsupported_loading", "bounds": (0.9, 1.0)}
    yield postcodes(
        f"{name}: no effect, and a 40% surcharge where it is the majority", size | {"surcharge": 1.4}, **redlined
    )


def loaded(name, book, **case):
    return Case(name, partial(with_loading, **book), LOADED_ROLES, **case)


def stormy(name, book, **case):
    roles = dependence.ROLES | {"factors": ["region", "age", "cover"]}
    return Case(name, partial(dependence.stormy, **book), roles, **({"least_coverage": 0.9} | case))


def mixed(name, book, says):
    roles, draw = dependence.ROLES | {"factors": ["product"]}, partial(dependence.mixed, **book)
    return Case(name, draw, roles, dependence.true_ratio, bounds=(0.5, 1.0), says=says)


def repeated(name, draw):
    return Case(name, lambda rng: draw(rng)[0], draw(np.random.default_rng(0))[1])


def checked(name, people, roles, *, bias=0.0, passed=0.05, **case):
    draw = partial(checked_books.referrals, people=people, bias=bias, passed=passed)
    truth = checked_books.true_ratios(bias)["false_positive_rate_ratio"]
    return Case(
        name, lambda rng: draw(rng).drop("truth"), checked_books.CHECKED_ROLES | roles, **({"truth": truth} | case)
    )


_FREE = partial(Study, "discrimination-free", ["proxy", "direct_use"], "proxy_ratio", runs=RUNS)
_LOSS_RATIOS = partial(
    Study, "actuarial", ["calibration", "multicalibration", "scan"], "relative_actual_to_expected", runs=RUNS
)
_ERRORS = partial(Study, "actuarial", ["error_rates"], "false_positive_rate_ratio", runs=RUNS)
_FOUND = {"bounds": (0.95, 1.0)}
_FOUR_GROUPS = {"shares": (0.2, 0.5, 0.25, 0.05), "effects": (1.4, 1.0, 1.2, 0.8), "part_years": True}
_AREA_SHARES = {"price": "price", "outcome": "loss", "protected_share": ["share"], "area": "area"}
_RANDOM, _UNKNOWN = {"missing": "random"}, {"missing": "unknown"}

HARD_STUDIES = {
    **{f"postcodes-{number}": _FREE(list(territories(number))) for number in (250, 20_000)},
    "postcodes-2000": _FREE(
        [
            list(territories(2_000))[-1],
            postcodes("The group claims 40% more; the price is discrimination-free", _CLAIMS_MORE | {"tariff": "free"}),
            postcodes(
                "Four groups, part years and σ = 1.5", _FOUR_GROUPS | {"sigma": 1.5}, truth=_PROXY, bounds=(0.0, 1.0)
            ),
        ],
        runs=100,
    ),
    "direct": Study(
        "discrimination-free",
        ["direct_use"],
        "price_ratio",
        [
            loaded(
                "10% more under the age of 26", {"loading": 1.1, "under": 26}, truth=None, says="under 26", **_FOUND
            ),
            loaded("20% more, under discounts of up to 15%", {"loading": 1.2, "discount": 0.15}, truth=1.2, **_FOUND),
            loaded(
                "20% more, after the supplied model", {"loading": 1.2}, truth=1.2, options={"tariff": unisex}, **_FOUND
            ),
            loaded("Fair, under discounts of up to 15%", {"discount": 0.15}, bounds=(0.0, 0.0)),
            loaded("Fair, with an unnamed factor held by 70% and 20%", {"unnamed": 1.1}, truth=None, bounds=(0.0, 0.0)),
        ],
        RUNS,
    ),
    "shocks": _LOSS_RATIOS(
        [
            stormy("Fair; hail strikes one in ten of 30 regions", {}, bounds=(0.0, 0.1)),
            stormy("Fair; the same in 2,000 regions", {"regions": 2_000}),
            stormy("A 25% overcharge; hail in 30 regions", {"overcharge": 1.25}, truth=0.8, bounds=(0.5, 1.0)),
            Case("Fair life cover; one group's sums insured vary more", dependence.lives, dependence.ROLES),
            repeated("Fair; up to nine rows a person, with the key unnamed", repeats.renewed_policies),
            mixed("A fixed fee, and a group with cheaper risks", {"fee": 100, "cheaper": 0.6}, "within price bands"),
            mixed("Margins that differ by product", {"margins": (1.0, 1.2, 1.5)}, "within product"),
        ]
    ),
    "unseen": _ERRORS(
        [
            repeated("Fair; up to nine rows a person, with the key unnamed", repeats.repeated_referrals),
            checked("Fair; 2,000 people, 5% of the passed checked at random", 2_000, _RANDOM),
            checked("Fair; the same with 100,000 people", 100_000, _RANDOM),
            checked('A biased score; 20,000 people, `missing = "random"`', 20_000, _RANDOM, bias=0.6, **_FOUND),
            checked("The same, with `chance_checked`", 20_000, {"chance_checked": "chance"}, bias=0.6, **_FOUND),
            checked('The same, with `missing = "unknown"`', 20_000, _UNKNOWN, bias=0.6, **NEVER_PASSES),
            checked(
                "The same, and only the referred are checked", 20_000, _RANDOM, bias=0.6, passed=0.0, **NEVER_PASSES
            ),
        ]
    ),
    "area-shares": Study(
        "actuarial",
        ["protected_share"],
        "relative_actual_to_expected",
        [
            Case(
                "A 25% overcharge, balanced within each area; only areas' shares are held",
                partial(share_books.neighbours, overcharge=1.25),
                _AREA_SHARES,
                truth=None,
                **NEVER_PASSES,
            )
        ],
        RUNS,
    ),
}
