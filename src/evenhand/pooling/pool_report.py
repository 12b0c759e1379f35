"""The report on who subsidises whom."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.auditing.appendix import data_section, method_section, omissions, subject
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Paragraph, Section
from evenhand.documents.evidence import MOST_ROWS, table
from evenhand.documents.numbers import figure, money, share, whole
from evenhand.documents.sentences import column, people, place, sum_of, who
from evenhand.documents.words import clauses, words
from evenhand.pooling.pool import ONE_PRICE, Pooling, step_of
from evenhand.results.findings import Finding
from evenhand.results.result import Result
from evenhand.wording import capital, count, percent

LEAST_TO_PRICE = 100
"""A cell of fewer people is too thin to price, and stays out of the summary."""
_MOST_TOLD, _MOST_BARS = 4, 16
_FITTED = (
    "Each policy's risk is estimated here from the claims, so chance and a few large claims can show as subsidy. These "
    "figures have no intervals: an audit says whether a gap between groups is beyond chance. Give --expected-loss to "
    "use your own."
)
_METHOD = (
    "Each policy's risk is the given expected loss, or else a GLM on every factor and attribute. Any error in it "
    "shows as subsidy, and risk that it cannot see shows as chance. Prices are brought to the level of the risk, so a "
    "loading is no subsidy. Cell prices take Bühlmann-Straub credibility, and their deviance is from five folds."
)

Steps = dict[str, dict[str, float | None]]
"""The figures of each price, from one for all to one for each, by metric."""


class _Flow(NamedTuple):
    """What one group or segment receives, that as a share of its premium, and its luck."""

    subsidy: Finding
    part: Finding
    chance: Finding

    @property
    def received(self) -> float:
        return round(self.subsidy.estimate or 0, 6)

    @property
    def title(self) -> str:
        return place(self.subsidy) or who(self.subsidy)

    @property
    def people(self) -> str:
        segment = self.subsidy.segment
        return words().people_where(clauses(segment)) if segment else people(self.subsidy)

    @property
    def sentence(self) -> str:
        verb, size = "receive" if self.received > 0 else "pay", percent(abs(self.part.estimate or 0))
        return f"{self.people} {verb} a subsidy of {sum_of(abs(self.received))}, or {size} of their net premium"


def pool_document(result: Result[Pooling]) -> Document:
    def of(check: str, metric: str) -> list[Finding]:
        return [f for f in result.findings if (f.check, f.metric) == (check, metric)]

    (total, *subsidies), (part, *parts) = of("solidarity", "subsidy"), of("solidarity", "subsidy_share")
    flows = [_Flow(*each) for each in zip(subsidies, parts, of("solidarity", "chance"), strict=True)]
    largest = sorted((f for f in flows if f.received and not is_thin(f.subsidy)), key=lambda f: -abs(f.received))
    pools = [f for f in of("pools", "actuarially_fair_price") if f.estimate is not None]
    steps = _steps(result)
    priced = {
        name: step for name, step in steps.items() if (total.people or 0) >= LEAST_TO_PRICE * (step.get("cells") or 0)
    }
    groups, segments = ([f for f in largest if bool(f.subsidy.segment) == wanted] for wanted in (False, True))
    return Document(
        title="Who subsidises whom",
        subject=subject(result.scope),
        verdict=None,
        headline=_headline(result, total, part, groups or segments),
        points=[
            *_range_of_pools(result, pools),
            *(f"{capital(flow.sentence)}." for flow in segments[:_MOST_TOLD]),
            *_how_fine(steps, priced),
        ],
        overview=_overview([*groups[:_MOST_TOLD], *segments[:_MOST_TOLD]]),
        caveats=[*([_FITTED] if "expected_loss" not in result.scope.roles else []), *omissions(result)],
        sections=[
            Section("Subsidy and chance", list(_solidarity(flows, largest))),
            Section("From one price to a price for each", list(_spectrum(steps, priced))),
            Section(
                "The actuarially fair price",
                list(table("Each cell's mean outcome", of("partition", "actuarially_fair_price"))),
            ),
            Section("One policy's pools", list(_cheapest_and_dearest(pools))),
            data_section(result),
            method_section(result, _METHOD),
        ],
    )


def is_thin(finding: Finding) -> bool:
    return (finding.people or 0) < LEAST_TO_PRICE


def _headline(result: Result[Pooling], total: Finding, part: Finding, largest: Sequence[_Flow]) -> str:
    price = "today's price" if result.scope.has_price else "one price for all"
    if total.estimate is None or part.estimate is None:
        return f"Figures for {price} are withheld, since the book has so few people."
    overall = (
        f"{sum_of(round(total.estimate, 6))} passes from those who pay more than their risk to those who pay less: "
        f"{percent(part.estimate)} of the expected claims."
    )
    payer, receiver = (next((f for f in largest if sign * f.received > 0), None) for sign in (-1, 1))
    if not payer:
        return f"Under {price}, {overall}"
    other = f", and {receiver.people} receive {sum_of(receiver.received)}" if receiver else ""
    return f"Under {price}, {payer.sentence}{other}. Over all policies, {overall}"


def _overview(flows: Sequence[_Flow]) -> Grid | None:
    rows = [(flow.title, money(flow.subsidy.estimate), share(flow.part.estimate, signed=True)) for flow in flows]
    note = (
        "Positive amounts are received. Net premiums are without their loading. Groups and segments overlap, so the "
        f"rows do not add up. Those of under {LEAST_TO_PRICE} people are too thin to price, and are left out."
    )
    return (
        Grid("The largest subsidies", ("Who", "Subsidy", "As a share of net premium"), rows, [note]) if rows else None
    )


def _range_of_pools(result: Result[Pooling], pools: Sequence[Finding]) -> Iterator[str]:
    if prices := [finding.estimate or 0 for finding in pools if not is_thin(finding)]:
        yield (
            f"Row {result.details.row:,} could be put in {count(len(prices), 'pool')} of {LEAST_TO_PRICE} people or "
            f"more, and would pay from {sum_of(min(prices))} to {sum_of(max(prices))}. Its own risk is in part a "
            "choice of pool."
        )


def _cheapest_and_dearest(pools: Sequence[Finding]) -> Iterator[Block]:
    ranked, half = sorted(pools, key=lambda finding: finding.estimate or 0), MOST_ROWS // 2
    if len(ranked) <= MOST_ROWS:
        return table("Its price in each", ranked)
    return table(f"Its price in the {half} cheapest and the {half} dearest", ranked[:half] + ranked[-half:])


def _steps(result: Result[Pooling]) -> Steps:
    names = {step_of(name): f"With {column(name)} too" for name in result.scope.roles.get("factors", ())}
    names |= {ONE_PRICE: "One price for all"}
    steps: Steps = {}
    for f in result.findings:
        if f.check == "spectrum" and f.scenario and not f.attribute:
            steps.setdefault(names.get(f.scenario, capital(f.scenario)), {})[f.metric] = f.estimate
    return steps


def _how_fine(steps: Steps, priced: Steps) -> Iterator[str]:
    """How many factors the book can price cell by cell."""
    errors = [step["deviance_without_credibility"] for step in priced.values() if "cells" in step]
    if len(known := [error for error in errors if error]) == len(errors) > 1:
        best = known.index(min(known))
        price = f"cells of the first {count(best, 'factor')}" if best > 1 else "cells of the first factor"
        finer = "" if best == len(known) - 1 else " Finer cells fit noise."
        yield f"Of plain averages, claims are foretold best by {price if best else 'one price for all'}.{finer}"
    if thin := len(steps) - len(priced):
        yield f"The last {count(thin, 'factor') if thin > 1 else 'factor'} would leave cells too thin to price."


def _spectrum(steps: Steps, priced: Steps) -> Iterator[Block]:
    yield Paragraph(
        "One price for all holds the most subsidy. Each factor that is added cuts the book into finer cells with a "
        f"price each. Steps whose cells have under {LEAST_TO_PRICE} people on average are only in the appendix."
    )
    bars = [(name, part, percent(part)) for name, step in priced.items() if (part := step["subsidy_share"]) is not None]
    if bars:
        yield Chart(
            "The share of premium that is subsidy, as factors are added.", charts.bar_plot(bars, "Subsidy", "~%")
        )
    shares = {"price_spread": "Spread", "largest_price_gap": "Group gap", "subsidy_share": "Subsidy"}
    shown = {metric: title for metric, title in shares.items() if any(metric in step for step in steps.values())}
    rows: list[list[Cell]] = [
        [
            name if name in priced else f"{name} (too thin)",
            whole(step.get("cells")),
            *(figure(step.get(metric)) for metric in ("deviance_without_credibility", "deviance")),
            *(share(step.get(metric)) for metric in shown),
        ]
        for name, step in steps.items()
    ]
    note = (
        "Deviance is the error of cell means on held-out rows, plain and with credibility. The spread is the prices' "
        "standard deviation over their mean. Where cells are too thin, these figures are mostly noise."
    )
    header = ("Price", "Cells", "Deviance", "With credibility", *shown.values())
    yield Grid("Adding the factors one by one", header, rows, [note], is_aside=True)


def _solidarity(flows: Sequence[_Flow], largest: Sequence[_Flow]) -> Iterator[Block]:
    yield Paragraph(
        "A group's claims less its premium have two parts. Subsidy is its risk less its premium, and recurs every "
        "year. Chance is its claims less its risk, which is what insurance is for. Positive amounts are received."
    )
    if largest:
        bars = [
            (f.title, f.received, sum_of(f.received)) for f in sorted(largest[:_MOST_BARS], key=lambda f: f.received)
        ]
        caption = "The largest subsidies. Segments of different factors overlap."
        yield Chart(caption, charts.bar_plot(bars, "← pays · receives →"))
    rows: list[list[Cell]] = [
        [
            flow.title,
            whole(flow.subsidy.exposure),
            money(flow.subsidy.estimate),
            share(flow.part.estimate, signed=True),
            money(flow.chance.estimate),
        ]
        for flow in flows
    ]
    if rows:
        yield Grid("By group and segment", ("", "Exposure", "Subsidy", "As a share of net premium", "Chance"), rows)
