"""Who subsidises whom: along the line from one price for all to a price for each, and under today's price."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np

from evenhand.auditing.group_sums import totals_by_level
from evenhand.book.chosen_rows import chosen_row, rows_of
from evenhand.book.portfolio import Portfolio, start_run
from evenhand.book.sample import Sample
from evenhand.correcting.methods.restating import refuse_periods
from evenhand.engine.threads import one_thread
from evenhand.engine.totals import Dimension
from evenhand.errors import InputError
from evenhand.io.plain import plain_options
from evenhand.models import fitting
from evenhand.pooling.partitions import cell_prices, fair_prices, levels_of, refinements, subsidy
from evenhand.results.details import Details
from evenhand.results.findings import Clause, Finding, Level, Metric, Segment, declare
from evenhand.results.privacy import Measured, with_privacy
from evenhand.results.result import Result, Scope
from evenhand.stats.estimates import Floats, divide

ONE_PRICE, OWN_RISK = "one price", "a price for each risk"
MOST_CELLS = 10_000
_FOLDS = 5
_DEEPEST_POOL = 3

declare(Metric("actuarially_fair_price", is_money=True))


@dataclass(frozen=True)
class Pooling(Details):
    """The `row` whose pools are listed, if any."""

    row: int | None


@one_thread()
@plain_options
def pool(
    book: Portfolio, *, partition: Sequence[str] = (), row: int | None = None, person: object = None
) -> Result[Pooling]:
    """The spectrum from solidarity to actuarial fairness, and the chance and subsidy in each group's result.

    Claims less premium is chance (claims less risk) plus subsidy (risk less premium), in money, once the loading is
    taken out. Each policy's risk is the book's `expected_loss`, or else a GLM on every factor and attribute. An error
    in that shows as subsidy, and risk that it cannot see shows as chance.

    Args:
        book: It needs an outcome.
        partition: Columns for whose cells to give the actuarially fair price.
        row: A row, counted from 1, for which to list the pools that it could belong to.
        person: In place of `row`, the value of the book's `id`.

    Returns:
        Findings for each step of the spectrum and each group. There is no verdict.

    Example:
        >>> import evenhand as eh
        >>> roles = dict(price="premium", exposure="exposure", outcome="claim_amount", protected=["sex"])
        >>> book = eh.Portfolio(eh.motor_book(2_000), factors=["vehicle", "use"], **roles)
        >>> eh.pool(book).table["check"].unique(maintain_order=True).to_list()
        ['spectrum', 'solidarity', 'partition']
    """
    book = start_run(book)
    refuse_periods(book, "Pooling")
    row = chosen_row(book, row, person)
    policy = None if row is None else rows_of(book, [row])
    return with_privacy(lambda book: _pool(book, partition, row, policy), book)


def _pool(book: Portfolio, partition: Sequence[str], row: int | None, policy: Sample | None) -> Measured:
    sample = Sample.of(book)
    if not book.has("outcome") or sample["outcome"].sum() <= 0:
        raise InputError("Pooling needs --outcome, with a total above zero.")
    risk = fitting.risk(sample)
    if not sample["exposure"] @ risk > 0:
        raise InputError("The expected loss is zero throughout, so there is no risk to pool.")
    findings = [*_spectrum(sample, risk), *_solidarity(sample, risk), *_fair_prices(book, partition)]
    findings += [] if policy is None else _pools(sample, policy)
    result = Result("pool", Scope.of(book), findings, settings={"partition": list(partition)}, details=Pooling(row))
    return Measured.on_sample(result, sample)


def step_of(factor: str) -> str:
    """The name of the scenario in which a factor is added."""
    return f"+ {factor}"


def _spectrum(sample: Sample, risk: Floats) -> Iterator[Finding]:
    book, outcome, exposure = sample.book, sample["outcome"], sample["exposure"]
    names = list(book.roles.factors)
    cells = refinements(len(sample), [sample.groups(level) for level in levels_of(book, names)])
    held_out = np.full((len(cells), 2, len(sample)), np.nan)
    for test in sample.held_out(_FOLDS):
        if outcome[~test].sum() > 0 < exposure[~test].sum():
            for depth, prices in enumerate(cell_prices(cells, outcome, exposure, ~test)):
                held_out[depth][:, test] = np.array(prices)[:, test]
    steps = [ONE_PRICE, *map(step_of, names)]
    fitted = cell_prices(cells, outcome, exposure, np.ones(len(sample), dtype=bool))
    for step, cell, (plain, credible), tried in zip(steps, cells, fitted, held_out, strict=True):
        blank = Finding("spectrum", "", scenario=step, exposure=exposure.sum(), people=sample.head_count)
        yield replace(blank, metric="cells", estimate=cell.max() + 1)
        for metric, price in zip(("deviance_without_credibility", "deviance"), tried, strict=True):
            if np.isnan(price).any():
                yield replace(blank, metric=metric, note="There are too few claims to hold any out.")
            else:
                deviance = book.outcome.deviances(outcome, price, exposure).sum() / exposure.sum()
                yield replace(blank, metric=metric, estimate=deviance)
        # With one row to a cell, nothing says how much of a cell's mean is noise, and it is taken as given.
        yield from _describe(sample, blank, plain if cell.max() + 1 == len(sample) else credible, risk)
    yield from _describe(sample, replace(blank, scenario=OWN_RISK), risk, risk)


def _describe(sample: Sample, blank: Finding, price: Floats, risk: Floats) -> Iterator[Finding]:
    exposure = sample["exposure"]
    mean, moved = np.average(price, weights=exposure), subsidy(risk, price, exposure)
    spread = np.sqrt(np.average((price - mean) ** 2, weights=exposure)) / mean
    figures = {
        "mean_price": mean,
        "price_spread": round(spread, 12),
        "subsidy": moved,
        "subsidy_share": moved / (exposure @ risk),
    }
    yield from (replace(blank, metric=metric, estimate=float(value)) for metric, value in figures.items())
    means = []
    for group, (premium,) in totals_by_level(sample, "spectrum", exposure * price, factors=False):
        if group.exposure:
            means.append(
                replace(group, metric="mean_price", scenario=blank.scenario, estimate=premium / group.exposure)
            )
    yield from means
    ends = [
        (min(found, key=_estimate), max(found, key=_estimate))
        for found in (list(each) for _, each in itertools.groupby(means, lambda f: f.attribute))
    ]
    if gaps := [(float(divide(_estimate(high), _estimate(low), np.inf)) - 1, low, high) for low, high in ends]:
        gap, low, high = max(gaps, key=lambda each: each[0])
        # The figure gives away two groups' means, so it is withheld with either.
        people = min(low.people or 0, high.people or 0)
        yield replace(blank, metric="largest_price_gap", estimate=gap, people=people, cells=low.cells + high.cells)


def _estimate(finding: Finding) -> float:
    return finding.estimate or 0.0


def _solidarity(sample: Sample, risk: Floats) -> Iterator[Finding]:
    """Loss less price is chance (loss less risk) plus subsidy (risk less price), with the loading taken out."""
    exposure = sample["exposure"]
    price = sample.rows.present if sample.book.has("price") and sample["expected"].any() else np.ones_like(risk)
    price = price * (exposure @ risk) / (exposure @ price)
    moved = subsidy(risk, price, exposure)
    blank = Finding("solidarity", "", exposure=exposure.sum(), people=sample.head_count)
    yield replace(blank, metric="subsidy", estimate=moved)
    yield replace(blank, metric="subsidy_share", estimate=moved / float(exposure @ risk))
    parts = exposure * (risk - price), sample["outcome"] - exposure * risk, exposure * price
    for grouping, (received, chance, paid) in totals_by_level(sample, "solidarity", *parts):
        yield replace(grouping, metric="subsidy", estimate=float(received))
        yield replace(grouping, metric="chance", estimate=float(chance))
        yield replace(grouping, metric="subsidy_share", estimate=float(divide(received, paid, 0.0)))


def _fair_prices(book: Portfolio, partition: Sequence[str]) -> Iterator[Finding]:
    levels = levels_of(book, [partition] if isinstance(partition, str) else partition)
    cells, codes = fair_prices(book, levels)
    if len(cells) > MOST_CELLS:
        raise InputError(
            f"The partition has {len(cells):,} cells, and the limit is {MOST_CELLS:,}. Name fewer columns."
        )
    for at, (segment, people, exposure, _, price) in enumerate(cells.iter_rows()):
        note = None if exposure else "The cell has no exposure."
        yield Finding(
            "partition",
            "actuarially_fair_price",
            segment=segment,
            estimate=price,
            exposure=exposure,
            people=people,
            note=note,
            cells=(tuple(Level(level, int(code[at])) for level, code in zip(levels, codes, strict=True)),),
        )


def _pools(sample: Sample, policy: Sample) -> Iterator[Finding]:
    """The reference classes of one policy: those alike in up to three factors, and in all."""
    levels = levels_of(sample.book, sample.book.roles.factors)
    own = {level: int(policy.groups(level)[0]) for level in levels}
    alike = {level: sample.groups(level) == code for level, code in own.items()}
    like = {
        level: Level(Dimension(f"like in {level.name}", level.holds(code).cast(nw.Int32), ("no", "yes")), 1)
        for level, code in own.items()
    }
    sizes = {*range(min(_DEEPEST_POOL if len(levels) <= 20 else 1, len(levels)) + 1), len(levels)}
    for chosen in (subset for size in sorted(sizes) for subset in itertools.combinations(levels, size)):
        members = np.logical_and.reduce([np.ones(len(sample), dtype=bool), *(alike[level] for level in chosen)])
        if exposure := sample["exposure"][members].sum():
            segment = Segment.of(*(Clause(level.name, level.labels[own[level]]) for level in chosen)) or None
            price, people = sample["outcome"][members].sum() / exposure, sample.heads_among(members)
            yield Finding(
                "pools",
                "actuarially_fair_price",
                segment=segment,
                estimate=price,
                exposure=exposure,
                people=people,
                cells=(tuple(like[level] for level in chosen),),
            )
