"""The report on who subsidises whom."""

from collections.abc import Iterator, Sequence

from evenhand.auditing.appendix import data_section, method_section, omissions, subject
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Paragraph, Section
from evenhand.documents.evidence import MOST_ROWS, table
from evenhand.documents.numbers import figure, share, whole
from evenhand.documents.sentences import who
from evenhand.pooling.pool import ONE_PRICE, Pooling, step_of
from evenhand.results.findings import Finding
from evenhand.results.result import Result
from evenhand.wording import amount, count, percent

_FITTED = "Risk is a GLM fitted here, and its errors show as subsidy. Give --expected-loss to use your own."
_METHOD = (
    "Each policy's risk is the given expected loss, or else a GLM on every factor and attribute. Any error in it "
    "shows as subsidy, and risk that it cannot see shows as chance. Prices are brought to the level of the risk, so a "
    "loading is no subsidy. Cell prices take Bühlmann-Straub credibility, and their deviance is from five folds."
)


def pool_document(result: Result[Pooling]) -> Document:
    findings = result.findings

    def of(check: str, metric: str) -> list[Finding]:
        return [f for f in findings if (f.check, f.metric) == (check, metric)]

    steps = {(f.scenario or "", f.metric): f.estimate for f in findings if f.check == "spectrum" and not f.attribute}
    (total, *flows), shares = of("solidarity", "subsidy"), of("solidarity", "subsidy_share")
    price = "today's price" if result.scope.has_price else "one price for all"
    headline = f"Figures for {price} are withheld, since the book has so few people."
    if total.estimate is not None and shares[0].estimate is not None:
        headline = (
            f"Under {price}, {amount(round(total.estimate, 6))} passes from those who pay more than their risk to "
            f"those who pay less: {percent(shares[0].estimate)} of the expected claims."
        )
    largest = sorted((f for f in flows if round(f.estimate or 0, 6)), key=lambda f: -abs(f.estimate or 0))
    pools = [f for f in of("pools", "actuarially_fair_price") if f.estimate is not None]
    return Document(
        title="Who subsidises whom",
        subject=subject(result.scope),
        verdict=None,
        headline=headline,
        points=[
            *_range_of_pools(result, pools),
            *_turn(steps, result.scope.roles.get("factors", ())),
            *map(_flow, largest[:4]),
        ],
        overview=_spectrum(steps),
        caveats=[*([_FITTED] if "expected_loss" not in result.scope.roles else []), *omissions(result)],
        sections=[
            Section("From one price to a price for each", list(_spectrum_chart(steps))),
            Section("Subsidy and chance", list(_solidarity(flows, of("solidarity", "chance"), shares[1:], largest))),
            Section(
                "The actuarially fair price",
                list(table("Each cell's mean outcome", of("partition", "actuarially_fair_price"))),
            ),
            Section("One policy's pools", list(_cheapest_and_dearest(pools))),
            data_section(result),
            method_section(result, _METHOD),
        ],
    )


def _flow(finding: Finding) -> str:
    verb = "receive" if (finding.estimate or 0) > 0 else "pay"
    return f"People with {finding.segment or who(finding)} {verb} a subsidy of {amount(abs(finding.estimate or 0))}."


def _range_of_pools(result: Result[Pooling], pools: Sequence[Finding]) -> Iterator[str]:
    if prices := [finding.estimate or 0 for finding in pools]:
        yield (
            f"Row {result.details.row:,} could be put in {count(len(prices), 'pool')}, and would pay from "
            f"{amount(min(prices))} to {amount(max(prices))}. Its own risk is in part a choice of pool."
        )


def _cheapest_and_dearest(pools: Sequence[Finding]) -> Iterator[Block]:
    ranked, half = sorted(pools, key=lambda finding: finding.estimate or 0), MOST_ROWS // 2
    if len(ranked) <= MOST_ROWS:
        return table("Its price in each", ranked)
    return table(f"Its price in the {half} cheapest and the {half} dearest", ranked[:half] + ranked[-half:])


def _turn(steps: dict[tuple[str, str], float | None], factors: Sequence[str]) -> Iterator[str]:
    plain = {
        step: value for (step, metric), value in steps.items() if metric == "deviance_without_credibility" and value
    }
    if len(plain) > 1:
        best = min(plain, key=plain.__getitem__)
        place = next((f"once {name} is added" for name in factors if step_of(name) == best), "at one price for all")
        finer = "" if best == list(plain)[-1] else " Finer cells fit noise."
        yield f"Plain cell means predict held-out claims best {place}.{finer}"


def _spectrum(steps: dict[tuple[str, str], float | None]) -> Grid:
    shares = {"price_spread": "Spread", "largest_price_gap": "Group gap", "subsidy_share": "Subsidy"}
    shown = [metric for metric in shares if (ONE_PRICE, metric) in steps]
    rows: list[list[Cell]] = [
        [
            step,
            whole(steps.get((step, "cells"))),
            *(figure(steps.get((step, metric))) for metric in ("deviance_without_credibility", "deviance")),
            *(share(steps.get((step, m))) for m in shown),
        ]
        for step in dict.fromkeys(step for step, _ in steps)
    ]
    note = (
        "Deviance is of cell means on held-out rows, plain and with credibility. The spread is the prices' standard "
        "deviation over their mean."
    )
    return Grid(
        "Adding the factors one by one",
        ("Price", "Cells", "Deviance", "With credibility", *map(shares.__getitem__, shown)),
        rows,
        [note],
    )


def _spectrum_chart(steps: dict[tuple[str, str], float | None]) -> Iterator[Block]:
    bars = [
        (step, value, percent(value))
        for (step, metric), value in steps.items()
        if metric == "subsidy_share" and value is not None
    ]
    if bars:
        yield Chart(
            "The share of premium that is subsidy, as factors are added.", charts.bar_plot(bars, "Subsidy", "~%")
        )


def _solidarity(
    flows: Sequence[Finding], chances: Sequence[Finding], shares: Sequence[Finding], largest: Sequence[Finding]
) -> Iterator[Block]:
    yield Paragraph(
        "A group's claims less its premium have two parts. Subsidy is its risk less its premium, and recurs every "
        "year. Chance is its claims less its risk, which is what insurance is for. Positive amounts are received."
    )
    if largest:
        bars = [
            (f.segment or who(f), f.estimate or 0, whole(f.estimate).text)
            for f in sorted(largest[:16], key=lambda f: f.estimate or 0)
        ]
        yield Chart(
            "The largest subsidies. Segments of different factors overlap.",
            charts.bar_plot(bars, "← pays · receives →"),
        )
    rows: list[list[Cell]] = [
        [
            flow.segment or who(flow),
            whole(flow.exposure),
            whole(flow.estimate),
            share(part.estimate, signed=True),
            whole(chance.estimate),
        ]
        for flow, chance, part in zip(flows, chances, shares, strict=True)
    ]
    if rows:
        yield Grid("By group and segment", ("", "Exposure", "Subsidy", "As a share of premium", "Chance"), rows)
