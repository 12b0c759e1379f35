"""Measures false flags, coverage and power by simulation, and prints the tables of docs/validation.md.

    python -m benchmarks.validate [STUDY ...] [--runs N]

Run r of every case uses seed r. The exit status is 1 if a figure misses its bound.
"""

import argparse
import sys
from functools import partial

import numpy as np

from benchmarks.books import (
    DECISION_ROLES,
    FACTORS,
    REAL_BOOKS,
    ROLES,
    approvals,
    by_area,
    decisions,
    shuffled,
    simulate,
    with_proxy,
)
from benchmarks.cases import Case, Study, measure
from benchmarks.hard_cases import HARD_STUDIES


def simulated(name, policies=50_000, *, case=None, **book):
    return Case(name, partial(simulate, policies=policies, **book), **(case or {}))


def overcharged(name, least, **book):
    return simulated(name, overcharge=1.25, part_years=False, case={"truth": 0.8, "bounds": (least, 1.0)}, **book)


BY_HOLDER = {"roles": ROLES | {"factors": FACTORS, "id": "holder"}}
CROSSED = {"roles": ROLES | {"protected": ["group", "age"], "factors": ["region", "cover"]}}
FEWER = {"share_of_runs": 0.4}
LARGE = {"verdict": "within_tolerance", "bounds": (0.9, 1.0), "share_of_runs": 0.1}
ANY_PASSES = LARGE | {"bounds": (0.0, 1.0), "least_coverage": 0.0}
CLAIMS = partial(Study, "actuarial", ["calibration", "multicalibration", "scan"], "relative_actual_to_expected")

SHUFFLED = [Case(f"{name}, sex shuffled", partial(shuffled, name=name), roles) for name, roles in REAL_BOOKS.items()]
PROXY_ROLES = ROLES | {"factors": ["car", "region", "age"]}
_CHANCES = 0.5 * (0.2 + 0.32 * np.arange(6))
TRUE_PROXY_RATIO = np.average(1 + 0.4 * _CHANCES, weights=_CHANCES) / np.average(
    1 + 0.4 * _CHANCES, weights=1 - _CHANCES
)


def proxied(name, *, case=None, **book):
    return Case(name, partial(with_proxy, **book), **({"roles": PROXY_ROLES} | (case or {})))


COUNTED = {"roles": PROXY_ROLES | {"claim_count": "claims"}}
FOUND = {"truth": TRUE_PROXY_RATIO, "bounds": (0.0, 1.0)}
_LOADINGS = 0.8 + np.arange(6) / 12
LOADED = FOUND | {
    "metric": "unsupported_loading",
    "truth": np.average(_LOADINGS, weights=_CHANCES) / np.average(_LOADINGS, weights=1 - _CHANCES),
}
PROXIES = partial(Study, "discrimination-free", ["proxy", "direct_use"], "proxy_ratio", runs=200)


def equal_rates(name, people, **book):
    roles = DECISION_ROLES | ({"id": "person"} if "repeats" in book else {})
    return Case(name, partial(decisions, people=people, **book), roles)


def estimated(name, policies, **book):
    roles = ROLES | {"protected": [], "protected_share": ["share"], "area": "area"}
    return Case(name, partial(by_area, policies=policies, **book), roles)


def controlled(name, people, shares):
    roles = {"price": "price", "decision": "approved", "protected": ["group"], "controls": ["age"]}
    return Case(name, partial(approvals, people=people, shares=shares), roles, truth=0.0)


STUDIES = {
    "fair": CLAIMS(
        [
            simulated("5,000 policies, light tail (σ = 0.5)", 5_000, sigma=0.5),
            simulated("5,000 policies, heavy tail (σ = 2)", 5_000, sigma=2.0),
            simulated("50,000 policies, σ = 1"),
            simulated("200,000 policies, light tail (σ = 0.5)", 200_000, sigma=0.5, case=FEWER),
            simulated("200,000 policies, heavy tail (σ = 2)", 200_000, sigma=2.0, case=FEWER),
            simulated("A 1% group in 20,000 policies, σ = 1.5", 20_000, share=0.01, sigma=1.5),
            simulated("A 5% group, σ = 1.5", share=0.05, sigma=1.5),
            simulated("A 10% group with claims 3 times as large", share=0.1, size=3.0),
            simulated("A 10% group with claims a third as large", share=0.1, size=1 / 3),
            simulated("Five rows per `id`, with a lasting hidden risk", years=5, frequency=0.3, case=BY_HOLDER),
            simulated("Two attributes and their intersection, 20,000 policies", 20_000, case=CROSSED),
            simulated("Claim counts, 20,000 policies", 20_000, outcome="count"),
            simulated("Probabilities near 0.4, 5,000 rows", 5_000, outcome="binary", frequency=0.4, part_years=False),
        ]
    ),
    "real": CLAIMS(SHUFFLED, runs=100),
    "power": CLAIMS(
        [
            overcharged("25% overcharge, σ = 1", 0.95),
            overcharged("25% overcharge, σ = 1.5", 0.0, sigma=1.5),
            simulated("A fair book of 2 million policies, σ = 1", 2_000_000, case=LARGE),
            simulated("A fair book of 1 million policies, σ = 1", 1_000_000, case=ANY_PASSES),
            simulated("A fair book of 1 million policies, σ = 1.5", 1_000_000, sigma=1.5, case=ANY_PASSES),
            simulated("A fair book of 4 million policies, σ = 1.5", 4_000_000, sigma=1.5, case=ANY_PASSES),
        ],
    ),
    "proxy": PROXIES(
        [
            proxied("The group has no effect; the factor that reveals it raises claims by 30%", effect=1.0, own=1.3),
            proxied("The same, with frequency and severity", effect=1.0, own=1.3, case=COUNTED),
            proxied("The same, 5,000 policies, σ = 1.5", policies=5000, effect=1.0, own=1.3, sigma=1.5),
            proxied("The same, a 10% group", effect=1.0, own=1.3, share=0.1),
            proxied("The group claims 40% more; the price is discrimination-free", tariff="free"),
            proxied("The same, and the revealing factor raises claims by 30%", own=1.3, tariff="free"),
            proxied("The group claims 40% more; the price is unaware", case=FOUND),
            proxied("No effect; the price loads the revealing factor", effect=1.0, tariff="careless", case=LOADED),
            proxied("The group pays 5% more outright", effect=1.0, direct=1.05, case={"bounds": (0.99, 1.0)}),
        ]
    ),
    "decisions": Study(
        "actuarial",
        ["error_rates"],
        "false_positive_rate_ratio",
        [
            equal_rates("Two groups, 400 people", 400),
            equal_rates("Two groups, 20,000 people", 20_000),
            equal_rates(
                "Six groups, the smallest 0.5%, 5,000 people", 5_000, shares=(0.02, 0.5, 0.3, 0.1, 0.075, 0.005)
            ),
            equal_rates("Rare errors (1%), 3,000 people", 3_000, error=0.01),
            equal_rates("Lognormal weights, 3,000 people", 3_000, spread=1.0),
            equal_rates("Four rows per `id`, 3,000 rows", 3_000, repeats=4),
        ],
    ),
    "real-proxy": PROXIES(SHUFFLED, runs=100),
    "shares": Study(
        "uk",
        ["protected_share"],
        "price_ratio_net_of_loss",
        [
            estimated("30 areas, 5,000 policies", 5_000, areas=30),
            estimated("500 areas, 20,000 policies, σ = 2", 20_000, areas=500, sigma=2.0),
        ],
    ),
    "controls": Study(
        "new-york",
        ["price_regression", "decision_regression"],
        "approval_gap",
        [
            controlled("Two groups, 500 people", 500, (0.3, 0.7)),
            controlled("Four groups, the smallest 2%, 3,000 people", 3_000, (0.1, 0.6, 0.28, 0.02)),
        ],
    ),
    **HARD_STUDIES,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; all by default")
    parser.add_argument("--runs", type=int, help="in place of each study's own number")
    arguments = parser.parse_args()
    missed = False
    for name in arguments.studies or STUDIES:
        study = STUDIES[name]
        print(f"\n{name}\n\n| Book | Runs | Flagged | Passed | Coverage | In bands | Cause said | Mean error |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for case in study.cases:
            runs = max(1, round((arguments.runs or study.runs) * case.share_of_runs))
            found = measure(study, case, runs)
            missed |= not found.meets(case)
            shares = (found.verdicts["flagged"], found.verdicts["within_tolerance"], *found[1:3], found.said)
            figures = ["" if share is None else f"{share:.1%}" for share in shares]
            figures.append("" if found.mean_error is None else f"{found.mean_error:+.3f}")
            print(f"| {case.name} | {runs} | {' | '.join(figures)} |{' MISSED' * (not found.meets(case))}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
