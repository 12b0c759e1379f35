"""Kinds of simulated book, and how often their audits reach a verdict and hold the truth."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import evenhand as eh
from benchmarks.books import FACTORS, ROLES

MOST_FALSE_FLAGS, LEAST_COVERAGE = 0.07, 0.92


@dataclass(frozen=True)
class Case:
    """A kind of book, and the verdict that it should reach how often.

    Attributes:
        truth: Of the judged metric: a number, or a function of the rows. None if no interval is meant to hold it.
        metric: In place of the study's.
        says: Words that the summary of a flagged book should hold.
    """

    name: str
    draw: Callable
    roles: dict = field(default_factory=lambda: ROLES | {"factors": FACTORS})
    truth: float | Callable | None = 1.0
    verdict: str = "flagged"
    bounds: tuple[float, float] = (0.0, MOST_FALSE_FLAGS)
    share_of_runs: float = 1.0
    metric: str | None = None
    options: dict = field(default_factory=dict)
    says: str | None = None
    least_coverage: float = LEAST_COVERAGE


@dataclass(frozen=True)
class Study:
    profile: str
    checks: list[str]
    metric: str
    cases: list[Case]
    runs: int = 500


class Measured(NamedTuple):
    """Shares of runs by verdict; of whole-book and band intervals that cover; and of flags that say their cause."""

    verdicts: Counter
    coverage: float | None
    band_coverage: float | None
    mean_error: float | None
    said: float | None

    def meets(self, case):
        covers = all(share is None or share >= case.least_coverage for share in (self.coverage, self.band_coverage))
        return covers and case.bounds[0] <= round(self.verdicts[case.verdict], 9) <= case.bounds[1]


def measure(study, case, runs):
    verdicts, covered, errors, said = Counter(), {True: [], False: []}, [], []
    for seed in range(runs):
        rows = case.draw(np.random.default_rng(seed))
        book = eh.Portfolio(rows, **case.roles)
        result = eh.audit(book, profile=study.profile, checks=study.checks, **case.options)
        verdicts[result.verdict] += 1 / runs
        if case.says and result.verdict == "flagged":
            said.append(case.says in " ".join(eh.summary(result).document.points))
        truth = case.truth(rows) if callable(case.truth) else case.truth
        # The scan and direct use list the extremes of a search, whose intervals are not meant to cover.
        found = [f for f in result.findings if f.metric == (case.metric or study.metric) and f.low is not None]
        found = [f for f in found if f.segment is None or f.check == "multicalibration"]
        first = min((f.group for f in found), default=None)
        for finding in (f for f in found if f.group == first and truth is not None):
            is_whole = finding.segment is None
            if is_whole or not callable(case.truth):
                covered[is_whole].append(finding.low - 1e-7 <= truth <= (finding.high or np.inf) + 1e-7)
            if is_whole and finding.estimate is not None:
                errors.append(finding.estimate - truth)
    return Measured(verdicts, *(np.mean(each) if each else None for each in (*covered.values(), errors, said)))
