"""Bias, coverage and false flags where race is inferred: `python -m benchmarks.inferred_race [STUDY] [--runs N]`.

Each run draws people from the Census tables, and audits their prices and their referrals from names and ZIP codes.
"""

import argparse
import sys
import warnings
from collections import defaultdict

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.race_books import NAMES, UNEVEN, drawn, truths
from evenhand.auditing.checks.parts.unblurring import FIRST_NAMES_DIFFER
from evenhand.book.race.inference import COLUMNS, RACES
from evenhand.errors import EvenhandWarning

PEOPLE, MOST_BIAS, LEAST_COVERAGE, MOST_FALSE_FLAGS = 50_000, 0.1, 0.92, 0.05
METRICS = {
    "price_ratio": ("independence", "solidarity"),
    "selection_rate_ratio": ("selection", "solidarity"),
    "relative_actual_to_expected": ("calibration", "actuarial"),
    "false_positive_rate_ratio": ("error_rates", "actuarial"),
}
JOBS = (
    ({"price": "price", "outcome": "loss"}, ["independence", "calibration"]),
    ({"decision": "referred", "outcome": "misstated"}, ["selection", "error_rates"]),
)
MECHANISMS = {"Race": {"race": 1}, "Territory": {"territory": 1}, "Both": {"race": 1, "territory": 1}}
LACKING = {
    "a fifth have no name": {"lacking": {"share": 0.2}},
    "those gather in Black areas": {"lacking": {"among": "areas"}},
    "those are commoner among Black people": {"lacking": {"among": "Black"}},
    "a fifth have no first name": {"lacking": {"columns": ["first_name"]}},
    "a fifth have no ZIP code": {"lacking": {"columns": ["zip_code"]}},
    "a twentieth are firms named in one word": {"lacking": {"share": 0.05}, "firm": "Zenithco"},
    "a fifth are firms named in listed words": {"lacking": {"among": "areas"}, "firm": "Green Valley Market"},
    "own shares, and a twentieth had no name": {"lacking": {"share": 0.05}, "areas": 1_000, "own_shares": True},
}
"""Such rows pay and claim three times as much, and are referred more often."""
STUDIES = {
    "gaps": MECHANISMS | {f"{name}, uneven take-up": each | {"take_up": UNEVEN} for name, each in MECHANISMS.items()},
    "harder": {
        "Both, in 60 ZIP codes": MECHANISMS["Both"] | {"areas": 60},
        "Both, take-up varies by ZIP code": MECHANISMS["Both"] | {"areas": 1_000, "local": 0.5},
        "Age, which first names carry": {"age": 0.5},
        "Race, 5,000 people": {"race": 1, "people": 5_000},
    },
    "fair": {
        "Census mix": {},
        "Uneven take-up, and one claim to twenty policies": {"take_up": UNEVEN, "frequency": 0.05},
        "60 ZIP codes": {"areas": 60},
        "5,000 people": {"people": 5_000},
    },
    "lacking": {f"Both; {name}": MECHANISMS["Both"] | options for name, options in LACKING.items()},
    "lacking-fair": {f"Fair; {name}": options for name, options in LACKING.items()},
    "income": {
        "Fair; first names carry a little income": {"income": 0.1},
        "Fair; first names carry some": {"income": 0.3},
        "Fair; first names carry much": {"income": 1},
    },
}
RUNS = {"gaps": 100, "harder": 60, "fair": 200, "lacking": 40, "lacking-fair": 60, "income": 100}


def _as_held(rows, firm, own_shares):
    """The book as its insurer holds it, with the roles that give race. Firms and own shares have no first names."""
    if not (firm or own_shares):
        return rows, NAMES | {"reference": {"race": "White"}}
    names = {"surname": "surname", "zip_code": "zip_code"}
    if firm:
        return rows.with_columns(pl.col("surname").fill_null(firm)), names | {"reference": {"race": "White"}}
    with warnings.catch_warnings(action="ignore", category=EvenhandWarning):
        rows = eh.infer_race(rows, **names)
    shares = dict(zip(RACES, COLUMNS, strict=True))
    return rows, {"protected_share": shares, "area": "zip_code", "reference": {"estimated group": "White"}}


def run(seed, *, firm=None, own_shares=False, **options):
    """The truth and the finding for each group and metric, and the verdict of each stance on each job."""
    rows = drawn(np.random.default_rng(seed), **{"people": PEOPLE} | options)
    held_rows, of_race = _as_held(rows, firm, own_shares)
    found, verdicts = [], []
    for roles, checks in JOBS:
        held = ["age"] if "age" in options else []
        book = eh.Portfolio(held_rows, **roles, **of_race, factors=held, id="none")
        result = eh.audit(book, checks=checks)
        verdicts += [result.stances[name].verdict for name in ("actuarial", "solidarity")]
        # Own shares do not say who had no name, so many others are left out too, and the figures are those of the rest.
        left_out = book.attributes[0].inferred.left_out if own_shares else None
        compared = rows.filter(~pl.Series(book.every_row(left_out.marks))) if left_out else rows
        true = {group: truths(compared, group) for group in RACES[1:]}
        for metric, (check, stance) in METRICS.items():
            judged = result.stances[stance].findings
            own = {f.group: f for f in judged if (f.check, f.metric, f.segment) == (check, metric, None)}
            found += [(group, metric, true[group][metric], finding) for group, finding in own.items()]
    return found, verdicts


def measured(options, runs):
    by_subject, verdicts = defaultdict(list), []
    for seed in range(runs):
        found, of_run = run(seed, **options)
        verdicts.append(of_run)
        for group, metric, truth, finding in found:
            by_subject[group, metric].append((truth, finding))
    return by_subject, np.array(verdicts)


def bias(pairs):
    """The mean error as a share of the mean gap."""
    truth, estimate = np.array([(truth, f.estimate) for truth, f in pairs if f.estimate is not None]).mean(axis=0)
    return (estimate - truth) / (truth - 1)


def coverage(pairs):
    return np.mean([f.low <= truth <= (f.high or np.inf) for truth, f in pairs if f.low is not None])


def report(study, runs):
    """Prints a table, and says whether every bound is met."""
    has_gaps, is_met = study in ("gaps", "harder", "lacking"), True
    columns = ["Price", "Selection", "Loss ratio", "False positives"] if has_gaps else ["Flagged", "Worst stance"]
    columns += ["Coverage, Black", "Coverage, all", "Least of any metric", "First names differ", "Too weak"]
    print(f"\n{study}\n\n| Book | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, options in STUDIES[study].items():
        found, verdicts = measured(options, runs)
        of_metric = [[pair for (_, own), pairs in found.items() if own == m for pair in pairs] for m in METRICS]
        every, black = (
            [pair for pairs in of_metric for pair in pairs],
            [pair for metric in METRICS for pair in found["Black", metric]],
        )
        least, flagged = min(map(coverage, of_metric)), (verdicts == "flagged").mean(axis=0)
        errors = [bias(found["Black", metric]) for metric in METRICS] if has_gaps else []
        differ = np.mean([FIRST_NAMES_DIFFER in f.remarks for _, f in black])
        shares = [coverage(black), coverage(every), least, differ, np.mean([f.is_too_weak for _, f in every])]
        shares = shares if has_gaps else [flagged.mean(), flagged.max(), *shares]
        meets = least >= LEAST_COVERAGE and (
            np.abs(errors).max() <= MOST_BIAS if has_gaps else flagged.max() <= MOST_FALSE_FLAGS
        )
        is_met &= bool(meets) or study == "income"
        figures = [*(f"{each:+.1%}" for each in errors), *(f"{each:.1%}" for each in shares)]
        print(f"| {name} | {' | '.join(figures)} |{' MISSED' * (not meets and study != 'income')}", flush=True)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; all by default")
    parser.add_argument("--runs", type=int, help="in place of each study's own number")
    arguments = parser.parse_args()
    return int(not all([report(study, arguments.runs or RUNS[study]) for study in arguments.studies or STUDIES]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
