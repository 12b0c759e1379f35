"""Books with ordered classes whose truth is known, and how often the fair ones are flagged.

python -m benchmarks.class_books [RUNS]
"""

import sys
from collections import Counter

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.race_books import NAMES
from evenhand.auditing.profiles.loading import load_profile
from evenhand.book.examples import invented_people
from evenhand.results.judging import judge

CLASSES = ["best", "preferred", "select", "standard", "rated", "declined"]
ROLES = {"decision": "class", "classes": CLASSES}
_EDGES = [-1.4, -0.7, 0.0, 0.9, 1.7]
_PENALISED = ["Black", "F"]


def classed(rng, people, *, penalty=0.0, older=0.0, names=False):
    """Black applicants, or women, are `older` by some deviations, and are placed worse than their risk by `penalty`."""
    rows = invented_people(rng, people).rename({"race": "group"}) if names else pl.DataFrame()
    if not names:
        rows = pl.DataFrame({"group": rng.choice(["M", "F", "X", "Y"], people, p=[0.55, 0.3, 0.1, 0.05])})
    is_hit = rows["group"].is_in(_PENALISED).to_numpy()
    age = rng.normal(older * is_hit)
    risk = 0.6 * age + 0.8 * rng.normal(size=people)
    score = risk + 0.4 * rng.normal(size=people) + penalty * is_hit
    assigned, true = (np.array(CLASSES)[np.digitize(each, _EDGES)] for each in (score, risk))
    return rows.with_columns(age=(45 + 9 * age).round(), score=score, true=true).with_columns(
        pl.Series("class", assigned)
    )


def false_flags(runs, people, profiles, checks, *, older=0.0, names=False):
    """The share of fair books that each profile flags, and that have any adjusted p-value under 5%."""
    found = Counter()
    for run in range(runs):
        rows = classed(np.random.default_rng(run), people, older=older, names=names)
        groups = NAMES if names else {"protected": ["group"]}
        book = eh.Portfolio(rows, **ROLES, true_class="true", controls=["age"], id="none", **groups)
        findings = eh.audit(book, checks=checks).findings
        for name in profiles:
            judged = judge(findings, load_profile(name))
            found[name, "flagged"] += judged.verdict == "flagged"
            found[name, "clear"] += any(f.p_adjusted is not None and f.p_adjusted < 0.05 for f in judged.judged)
    return {key: number / runs for key, number in found.items()}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 300
    raw, controlled = ["solidarity", "four-fifths", "uk", "actuarial"], ["new-york", "colorado-draft"]
    print("held", false_flags(runs, 2_000, raw, ["ordered_classes", "class_errors"]))
    print("held, unlike in age", false_flags(runs, 2_000, controlled, ["class_regression"], older=0.5))
    every = ["ordered_classes", "class_errors", "class_regression"]
    print("inferred", false_flags(runs // 5, 8_000, raw + controlled, every, names=True))
