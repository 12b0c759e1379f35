"""Books in which checks and missing inputs follow known rules, and how often a difference by group is called clear.

python -m benchmarks.label_books [RUNS]
"""

import sys

import numpy as np
import polars as pl

import evenhand as eh
from evenhand.auditing.checks.uneven_labels import CLEAR

ROLES = {"score": "score", "threshold": 1.0, "outcome": "misstated", "missing": "unknown", "id": "none"}
ROLES |= {"factors": ["age", "cover", "credit", "labs"], "protected": ["sex"]}
RULES = ("decision", "factor", "grid", "group")
"""Only the last treats like people differently."""


def looked_into(rng, people, rule):
    """Women here are older, ask for more cover and are referred more. The rule sets both checks and missing labs."""
    female = rng.random(people) < 0.4
    age, cover = rng.normal(45 + 8 * female, 10).round(), rng.lognormal(0.6 * female, 0.6).round(2)
    credit = rng.normal(size=people)
    score = 0.6 * female + 0.5 * credit + rng.normal(size=people)
    chance = {
        "decision": np.where(score >= 1, 0.9, 0.1),
        "factor": np.clip(0.02 * np.exp((age - 30) / 12), 0, 0.9),
        "grid": np.where((age > 50) & (cover > 1.5), 0.9, 0.05),
        "group": np.where(female, 0.2, 0.1),
    }[rule]
    is_checked, lacks_labs = rng.random((2, people)) < chance
    columns = {"sex": np.where(female, "F", "M"), "age": age, "cover": cover, "credit": credit.round(2), "score": score}
    columns["misstated"] = np.where(is_checked, rng.random(people) < 0.1, np.nan)
    columns["labs"] = np.where(lacks_labs, np.nan, rng.normal(size=people).round(1))
    return pl.DataFrame(columns, nan_to_null=True)


def clear_in(rows, **roles):
    """The checks that call a difference clear."""
    result = eh.audit(eh.Portfolio(rows, **ROLES | roles), checks=["checking", "missing_inputs"])
    return {finding.check for finding in result.findings if CLEAR in finding.remarks}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 40
    for rule in RULES:
        found = [clear_in(looked_into(np.random.default_rng(run), 10_000, rule)) for run in range(runs)]
        print(rule, {check: sum(check in each for each in found) / runs for check in ("checking", "missing_inputs")})
