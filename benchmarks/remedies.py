"""How level a remedy leaves the rates of new people, and how often a fair model is left alone.

python -m benchmarks.remedies [RUNS]
"""

import sys
import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import evenhand as eh
from benchmarks.remedy_books import ROLES, applicants, ratio

NUMBERS = ["signal", "mixed", "proxy"]
ROWS, TOLERANCE = 20_000, 1.1
CASES = [
    (2, "selection_rate", 1),
    (2, "false_positive_rate", 1),
    (2, "true_positive_rate", 1),
    (4, "false_positive_rate", 1),
    (2, "false_positive_rate", 0),
]
"""The groups, the parity and the bias."""


def retrained(estimator):
    def remedy(book, parity, new):
        result = eh.retrain(book, estimator, parity=parity, tolerance=TOLERANCE)
        details = result.details
        return result.model.predict(new.select(NUMBERS).to_pandas()), details.meets_tolerance, details.already_fair

    return remedy


def blind(book, parity, new):
    fix = eh.Thresholds(parity=parity, tolerance=TOLERANCE, blind=True).fit(book)
    return fix.transform(new)["fair_decision"].to_numpy(), fix.fitted.gap <= TOLERANCE, fix.fitted.rule is None


def main(runs):
    warnings.simplefilter("ignore", eh.EvenhandWarning)
    trees = LGBMClassifier(n_estimators=30, num_leaves=12, n_jobs=1, verbose=-1)
    remedies = {"logistic": retrained(LogisticRegression()), "LightGBM": retrained(trees), "blind rule": blind}
    print("| Groups | Parity | Remedy | Ratio today | Median after | Largest after | Met | Left alone | Recall |")
    print("|--:|---|---|--:|--:|--:|--:|--:|--:|")
    for groups, parity, bias in CASES:
        new = applicants(np.random.default_rng(runs), 100_000, groups, bias)
        for name, remedy in remedies.items():
            found = []
            for seed in range(runs):
                rows = applicants(np.random.default_rng(seed), ROWS, groups, bias)
                selected, *states = remedy(eh.Portfolio(rows, **ROLES | {"factors": NUMBERS}), parity, new)
                found.append([ratio(new, selected, parity), *states, selected[new["misstated"].to_numpy()].mean()])
            after, met, left, recall = np.transpose(found)
            ratios = f"{ratio(new, new['referred'], parity):.2f} | {np.median(after):.2f} | {after.max():.2f}"
            shares = f"{met.mean():.0%} | {left.mean():.0%} | {recall.mean():.1%}"
            print(f"| {groups} | {parity}{'' if bias else ', no bias'} | {name} | {ratios} | {shares} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
