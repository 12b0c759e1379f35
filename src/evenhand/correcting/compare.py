"""Today's price, the benchmark premiums and every correction, side by side on held-out rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from evenhand.book.portfolio import Portfolio, start_run
from evenhand.book.sample import Sample
from evenhand.correcting.correct import refuse_decisions, starting_point
from evenhand.correcting.methods.catalogue import every_correction
from evenhand.correcting.methods.prices import PriceCorrection, require_corrections
from evenhand.correcting.premiums import PREMIUMS, READS_PROTECTED, Benchmarks
from evenhand.correcting.scenarios import (
    Compared,
    Scenario,
    cross_fitted,
    descriptions,
    disagreement,
    held_out,
    measure,
    small_group_gaps,
)
from evenhand.engine.threads import one_thread
from evenhand.errors import InputError
from evenhand.models.fitting import joint_attribute
from evenhand.results.privacy import Measured, with_privacy
from evenhand.results.result import Result, Scope


@one_thread()
def compare(
    book: Portfolio,
    corrections: Mapping[str, PriceCorrection] | None = None,
    *,
    model: Any = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Result[Compared]:
    """Measure fairness, accuracy and who pays under each alternative. Each finding names its `scenario`.

    An alternative that cannot be fitted is listed in `not_run`, with its reason. It is an error if none can be.

    Args:
        corrections: The corrections to try, by name. By default every method, with its main variants.
        model: The best estimate of the loss: "glm", "boosting", a fitted model or a function.
    """
    book = start_run(book)
    refuse_decisions(book, "compare")
    require_corrections(corrections)
    joint_attribute(book)  # Without groups no method applies, and one reason says so.
    return with_privacy(lambda book: _compare(book, corrections, model, progress), book, of_everyone=["small_groups"])


def _compare(
    book: Portfolio, corrections: Mapping[str, PriceCorrection] | None, model: Any, progress: Callable[[str], object]
) -> Measured:
    sample = Sample.of(book)
    progress("Fitting the benchmark premiums")
    today = starting_point(sample)
    benchmarks, tried, not_run = [], [], {}
    try:
        benchmarks = list(_benchmarks(sample, today, model))
    except InputError as error:
        not_run["benchmark premiums"] = str(error)
    for name, correction in (dict(every_correction(model)) if corrections is None else corrections).items():
        progress(f"Fitting {name}")
        try:
            tried.append(held_out(name, correction, sample))
        except InputError as error:
            not_run[name] = str(error)
    if not benchmarks and not tried:
        raise InputError(" ".join(dict.fromkeys(not_run.values())))
    sample.forget_folds()
    scenarios = [today, *benchmarks, *tried]
    findings = [disagreement(sample, tried)] if len(tried) > 1 else []
    for scenario in scenarios:
        progress(f"Measuring {scenario.name}")
        findings += measure(sample, scenario, today, model)
    settings = {"model": model if isinstance(model, str | None) else type(model).__name__}
    details = Compared(descriptions(scenarios), small_group_gaps(findings, [each.name for each in scenarios]))
    result = Result("compare", Scope.of(book), findings, not_run=not_run, settings=settings, details=details)
    return Measured.on_sample(result, sample)


def _benchmarks(sample: Sample, today: Scenario, model: Any) -> Iterator[Scenario]:
    def fit(learn: Sample) -> Any:
        benchmarks = Benchmarks(learn, model)
        return lambda rows: list(benchmarks.premiums(rows).values())

    weight = sample["exposure"]
    for name, price in zip(PREMIUMS, cross_fitted(sample, fit), strict=True):
        priced = ~np.isnan(price)
        level = (weight[priced] @ today.price[priced]) / (weight[priced] @ price[priced])
        yield Scenario(f"{name.replace('_', ' ')} premium", price * level, name in READS_PROTECTED)
