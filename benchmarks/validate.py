"""Measures false flags, coverage and power by simulation, and prints the tables of docs/validation.md.

    python -m benchmarks.validate [STUDY ...] [--runs 500]

Run r of every case uses seed r. The exit status is 1 if a figure misses its bound.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import evenhand as eh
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

MOST_FALSE_FLAGS, LEAST_COVERAGE = 0.07, 0.92


@dataclass(frozen=True)
class Case:
    """A kind of book, the true value of the judged metric in it, and the verdict it should reach how often."""

    name: str
    draw: Callable
    roles: dict = field(default_factory=lambda: ROLES | {"factors": FACTORS})
    truth: float = 1.0
    verdict: str = "flagged"
    bounds: tuple[float, float] = (0.0, MOST_FALSE_FLAGS)
    share_of_runs: float = 1.0


@dataclass(frozen=True)
class Study:
    profile: str
    checks: list[str]
    metric: str
    cases: list[Case]


def simulated(name, policies=50_000, *, case=None, **book):
    return Case(name, partial(simulate, policies=policies, **book), **(case or {}))


def overcharged(name, least, **book):
    return simulated(name, overcharge=1.25, part_years=False, case={"truth": 0.8, "bounds": (least, 1.0)}, **book)


BY_HOLDER = {"roles": ROLES | {"factors": FACTORS, "id": "holder"}}
CROSSED = {"roles": ROLES | {"protected": ["group", "age"], "factors": ["region", "cover"]}}
LARGE = {"verdict": "within_tolerance", "bounds": (0.9, 1.0), "share_of_runs": 0.1}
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
PROXIES = partial(Study, "discrimination-free", ["proxy", "direct_use"], "proxy_ratio")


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
            simulated("200,000 policies, light tail (σ = 0.5)", 200_000, sigma=0.5),
            simulated("200,000 policies, heavy tail (σ = 2)", 200_000, sigma=2.0),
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
    "real": CLAIMS(SHUFFLED),
    "power": CLAIMS(
        [
            overcharged("25% overcharge, σ = 1", 0.85),
            overcharged("25% overcharge, σ = 1.5", 0.0, sigma=1.5),
            simulated("A fair book of 2 million policies, σ = 1", 2_000_000, case=LARGE),
        ]
    ),
    "proxy": PROXIES(
        [
            proxied(
                "The group has no effect; the price loads the factor that reveals it", effect=1.0, tariff="careless"
            ),
            proxied("The same, and that factor raises claims by 30%", effect=1.0, own=1.3, tariff="careless"),
            proxied("The same, with frequency and severity", effect=1.0, own=1.3, tariff="careless", case=COUNTED),
            proxied(
                "The same, 5,000 policies, σ = 1.5", policies=5000, effect=1.0, own=1.3, tariff="careless", sigma=1.5
            ),
            proxied("The same, a 10% group", effect=1.0, own=1.3, tariff="careless", share=0.1),
            proxied("The group claims 40% more; the price is discrimination-free", tariff="free"),
            proxied("The same, and the revealing factor raises claims by 30%", own=1.3, tariff="free"),
            proxied("The group claims 40% more; the price is unaware", case=FOUND),
            proxied("The same, 100,000 policies", policies=100_000, case=FOUND | {"bounds": (0.85, 1.0)}),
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
    "real-proxy": PROXIES(SHUFFLED),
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
}


def measure(study, case, runs):
    """The share of runs with the case's verdict, and the shares of whole-book and band intervals that cover."""
    verdicts, covered = [], {True: [], False: []}
    for seed in range(runs):
        book = eh.Portfolio(case.draw(np.random.default_rng(seed)), **case.roles)
        result = eh.audit(book, profile=study.profile, checks=study.checks)
        verdicts.append(result.verdict == case.verdict)
        first = book.attributes[0].labels[0] if book.attributes else "share"
        for finding in result.findings:
            is_subject = (finding.metric, finding.group) == (study.metric, first)
            # The scan lists the extremes of a search, whose intervals are not meant to cover.
            if is_subject and finding.check != "scan" and finding.low is not None:
                covered[finding.segment is None].append(finding.low <= case.truth <= (finding.high or np.inf))
    return np.mean(verdicts), *(np.mean(covered[whole]) if covered[whole] else None for whole in (True, False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; all by default")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    missed = False
    for name in arguments.studies or STUDIES:
        print(f"\n{name}\n\n| Book | Runs | Verdict | Share of runs | Coverage, whole book | Coverage, bands |")
        print("|---|--:|---|--:|--:|--:|")
        for case in STUDIES[name].cases:
            runs = max(1, round(arguments.runs * case.share_of_runs))
            share, *coverage = measure(STUDIES[name], case, runs)
            met = case.bounds[0] <= share <= case.bounds[1] and all(c is None or c >= LEAST_COVERAGE for c in coverage)
            missed |= not met
            figures = " | ".join("" if figure is None else f"{figure:.1%}" for figure in (share, *coverage))
            print(f"| {case.name} | {runs} | {case.verdict} | {figures} |{'' if met else ' MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
