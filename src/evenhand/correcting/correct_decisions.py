"""Fits thresholds, measures them on held-out rows, and audits the new decisions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.auditing.checks import error_rates, selection
from evenhand.auditing.checks.parts.revealing_tables import revealing_tables
from evenhand.auditing.checks.registry import resolve
from evenhand.auditing.profiles.fairness_tree import Choice, named_choice
from evenhand.auditing.profiles.loading import load_profile
from evenhand.auditing.running import judged, run_checks
from evenhand.book.portfolio import Portfolio
from evenhand.book.rows import Rows
from evenhand.book.sample import Sample
from evenhand.correcting.methods.ladder import Ladder
from evenhand.correcting.methods.thresholds import Thresholds
from evenhand.correcting.scenarios import CHECK, TODAY, cross_fitted
from evenhand.models.fitting import joint_attribute
from evenhand.results.details import Details
from evenhand.results.findings import Finding
from evenhand.results.privacy import Measured
from evenhand.stats.confusion import RATES
from evenhand.stats.estimates import CRITICAL_Z, Floats, divide

ONE_THRESHOLD = "one threshold"
SHOWN = ("selection_rate", "false_positive_rate", "true_positive_rate", "positive_predictive_value")
_TOLERANCES = (1.0, 1.05, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 1e9)


@dataclass(frozen=True)
class Deciding:
    """What a result says of one way to decide."""

    needs_protected: bool


@dataclass(frozen=True)
class Thresholded(Details):
    """A correction of decisions.

    Attributes:
        thresholds: Each group's least score to be selected. None if nobody is.
        decided_otherwise: The share of the book on which the saved thresholds and the held-out fits disagree.
        gap: The highest rate over the lowest on the fitted book, if that is bounded.
        too_small: The groups that are left at the common threshold.
    """

    scenarios: dict[str, Deciding]
    needs: list[str]
    thresholds: dict[str, float | None]
    people_compared: dict[str, int]
    decided_otherwise: float
    budget: float
    gap: float | None
    too_small: Sequence[str]
    parity: Choice


def correct_decisions(book: Portfolio, correction: Thresholds, progress: Callable[[str], object]) -> Measured:
    progress("Fitting the thresholds")
    cutoffs, sample = correction.fit(book).fitted, Sample.of(book)

    progress("Deciding held-out rows")
    decisions = {TODAY: sample["decision"]} if book.has("decision") else {}
    decisions |= (
        {} if correction.blind else {ONE_THRESHOLD: _held_out(replace(correction, blind=True).fit(book), sample)}
    )
    decisions[correction.method] = _held_out(correction, sample)
    books = {name: _deciding(sample, decided) for name, decided in decisions.items()}
    first = next(iter(decisions.values()))
    is_telling = any(revealing_tables(each).whole for each in books.values())
    compared = [
        replace(finding, check=CHECK, scenario=name)
        for name, decided in decisions.items()
        for finding in (*_overall(sample, decided, first, is_telling=is_telling), *_by_group(books[name]))
    ]
    checks = [resolve(check) for check in (selection, error_rates)]
    findings, not_run = run_checks(checks, books[correction.method], progress)
    labels = cutoffs.groups.labels if cutoffs.groups else ["everyone"]
    attribute, ladder = joint_attribute(book), Ladder.of(book)
    counts = ladder.head_counts.tolist()
    people = {label: n for label, n in zip(attribute.labels, counts, strict=True) if label not in cutoffs.too_small}
    budget = correction.budget_for(book)
    differs = correction.decide(sample.rows) != decisions[correction.method]
    details = Thresholded(
        scenarios={name: Deciding(name == correction.method and not correction.blind) for name in decisions},
        needs=list(correction.inputs),
        thresholds=dict(zip(labels, cutoffs.thresholds, strict=True)),
        people_compared=people,
        decided_otherwise=float(np.average(differs, weights=sample["exposure"])),
        budget=budget,
        gap=cutoffs.gap,
        too_small=cutoffs.too_small,
        parity=named_choice(correction.parity),
    )
    profile = load_profile("solidarity" if correction.parity == "selection_rate" else "actuarial")
    settings = {"method": correction.method, **correction.settings}
    result = judged(
        "correct",
        book,
        findings,
        profile,
        details.parity,
        not_run=not_run,
        settings=settings,
        details=details,
    )
    frontier = _frontier(ladder, correction, budget, min(people.values())) if len(people) >= 2 else ()
    compared += [replace(finding, reveals_few=is_telling) for finding in frontier]
    return Measured.on_sample(replace(result, findings=(*result.findings, *compared)), sample)


def _held_out(fitted: Thresholds, sample: Sample) -> Floats:
    """Each row's decision by the same method, fitted without it."""

    def selected(rows: Sample) -> float:
        return float(np.average(fitted.decide(rows.rows), weights=rows["exposure"]))

    spare = fitted.budget_for(sample.book) - selected(sample)

    def fit(learn: Sample) -> Callable[[Rows], Any]:
        # The same thresholds select a little more of one part than of another. Where scores are coarse, a budget
        # that ignored that would push a part's fit a whole step from the one that is saved.
        budget = np.clip(selected(learn) + spare, 1e-9, 1)
        return replace(fitted, budget=float(budget)).fit(learn.as_book(learn.frame)).decide

    return np.asarray(cross_fitted(sample, fit), dtype=np.float64)


def _deciding(sample: Sample, decided: Any) -> Portfolio:
    frame = sample.frame.with_columns(decision=pl.Series(decided))
    return sample.as_book(frame, decision="decision", threshold=None, top_k=None)


def _by_group(book: Portfolio) -> list[Finding]:
    return [f for f in (*selection(book), *error_rates(book)) if (f.measure.ratio_of or f.metric) in SHOWN]


def _overall(sample: Sample, decided: Any, first: Any, *, is_telling: bool) -> Iterator[Finding]:
    """The rates of the whole book. With `is_telling`, its table less those of the groups is that of a few people."""
    weight, checked, outcome = sample["exposure"], sample.checked_weight, sample["outcome"]
    blank = Finding(CHECK, "", exposure=weight.sum(), people=sample.head_count)
    cell = (3 * decided + np.nan_to_num(outcome, nan=2)).astype(int)
    for name in SHOWN:
        by_cell = np.bincount(cell, checked if RATES[name].decisions else weight, 6)
        hits, misses = (by_cell[list(cells)].sum() for cells in RATES[name][:2])
        note = None if hits + misses else f"There are no {RATES[name].among}."
        yield replace(
            blank,
            metric=name,
            estimate=float(divide(hits, hits + misses)),
            note=note,
            reveals_few=is_telling and name != "selection_rate",
        )
    # The same people are decided twice, so the change in recall is a paired comparison.
    positives = checked * (outcome == 1)
    change = float(divide(positives @ (decided - first), positives.sum()))
    spread = np.bincount(sample.units, positives * (decided - first - change))
    margin = float(divide(CRITICAL_Z * np.sqrt(spread @ spread), positives.sum()))
    yield replace(
        blank,
        metric="recall_change",
        estimate=change,
        low=change - margin,
        high=change + margin,
        reveals_few=is_telling,
    )


def _frontier(ladder: Ladder, correction: Thresholds, budget: float, fewest: int) -> Iterator[Finding]:
    """The recall that each tolerance allows on the fitted book, and the gap that it leaves.

    The gap may be that of the smallest group compared, so it carries that head count, `fewest`.
    """
    options = {
        f"tolerance {limit:g}" if limit < 1e9 else "no parity": {"tolerance": limit, "blind": False}
        for limit in _TOLERANCES
    }
    for scenario, changes in (options | {ONE_THRESHOLD: {"blind": True}}).items():
        steps, outcome, _ = replace(correction, **changes).choose(ladder, budget)
        recall = ladder.recall(steps)
        note = None if np.isfinite(outcome.gap) else "One group's rate is zero."
        yield Finding("frontier", "largest_ratio", scenario=scenario, estimate=outcome.gap, note=note, people=fewest)
        yield Finding("frontier", "true_positive_rate", scenario=scenario, estimate=recall)
