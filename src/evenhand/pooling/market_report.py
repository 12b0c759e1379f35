"""The report on a simulated market. Its assumptions come first."""

from collections.abc import Iterator, Mapping
from typing import Any

from evenhand.auditing.appendix import data_section, method_section, omissions, subject
from evenhand.correcting.scenarios import TODAY
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Section
from evenhand.documents.numbers import figure, share
from evenhand.documents.sentences import who
from evenhand.pooling.market import SWITCHING, Demand
from evenhand.pooling.simulate import Market
from evenhand.results.result import Result
from evenhand.wording import count, exact, listing, percent

_METHOD = (
    "Each round scales a tariff to cover, with today's loading, the expected losses of those who bought in the last "
    "round. Then everyone chooses again. People are taken to know their risk as well as the model does, and no better. "
    "Those who pay more today than an assumption allows leave gradually, as the price rises by up to that multiple."
)
_EVERYONE = "Whole book"


def market_document(result: Result[Market]) -> Document:
    tariffs, assumptions, rounds = result.details.scenarios, result.details.assumptions, result.settings["rounds"]
    figures = {(f.scenario, f.reference, f.segment, who(f), f.metric): f.estimate for f in result.findings}
    groups = list(dict.fromkeys(key[3] for key in figures))[:9]

    def value(tariff: str, assumption: str, metric: str, group: str = _EVERYONE, number: int = rounds) -> float | None:
        return figures[tariff, assumption, f"round {number}", group, metric]

    def holds(tariff: str) -> Iterator[str]:
        if tariff == TODAY:
            yield "Today's book is the starting point: all bought at today's tariff, and it keeps them."
        elif kept := {name: share for name in assumptions if (share := value(tariff, name, "take_up")) is not None}:
            worst = min(kept, key=kept.__getitem__)
            span = (
                f"{percent(kept[worst])} ({worst}) to {percent(max(kept.values()))}"
                if percent(kept[worst]) != percent(max(kept.values()))
                else percent(kept[worst])
            )
            yield f"Under {tariff}, {span} of the book is still insured here after {count(rounds, 'round')}."

    def blocks(name: str) -> Iterator[Block]:
        lines = {
            t: [charts.Point(n, value(t, name, "take_up", number=n) or 0) for n in range(1, rounds + 1)]
            for t in tariffs
        }
        if value(tariffs[0], name, "take_up") is not None:
            yield Chart("The share of the book that is insured here.", charts.line_plot(lines, "Round", "Take-up"))
        shares = ("take_up", "loss_ratio", "insured_share_of_losses", "priced_out")
        rows: list[list[Cell]] = [
            [
                t,
                g,
                *(figure(value(t, name, m, g)) for m in ("mean_price", "expected_loss")),
                *(share(value(t, name, m, g)) for m in shares),
            ]
            for t in tariffs
            for g in groups
        ]
        header = (
            "Tariff",
            "Group",
            "Mean price",
            "Expected loss",
            "Take-up",
            "Loss ratio",
            "Losses insured",
            "Priced out",
        )
        yield Grid(f"In round {rounds}", header, rows)

    overview: list[list[Cell]] = [
        [name, *(share(value(t, name, "take_up"), decimals=0) for t in tariffs)] for name in assumptions
    ]
    return Document(
        title="Simulated market",
        subject=subject(result.scope),
        verdict=None,
        headline=f"This is a scenario, and no forecast. {' '.join(_assumed(assumptions, result.settings))}",
        points=[sentence for tariff in tariffs for sentence in holds(tariff)],
        overview=Grid(f"The share still insured here in round {rounds}", ("Assumption", *tariffs), overview),
        caveats=[*(result.details.warnings or ()), *omissions(result)],
        sections=[
            *(Section(f"Assuming: {name}", list(blocks(name))) for name in assumptions),
            data_section(result),
            method_section(result, _METHOD),
        ],
    )


def _assumed(assumptions: Mapping[str, Demand], settings: Mapping[str, Any]) -> Iterator[str]:
    each = assumptions.values()
    if worths := [exact(a.worth) for a in each if a.worth]:
        yield f"Worth: people buy up to {listing(worths, last='or')} times the price of their own risk."
    if slopes := [f"{a.elasticity:.2g}%" for a in each if a.elasticity is not None]:
        yield f"Elasticity: {listing(slopes, last='or')} leave for each 1% above today's price and any rival's."
    if any(a.worth is None and a.elasticity is None for a in each):
        yield "Compulsory: nobody may go uninsured."
    if rivals := [a for a in each if a.rival]:
        margin = ""
        if any(a.elasticity is None for a in rivals):
            margin = f", and wins those who would pay {SWITCHING - 1:.0%} more here"
        yield f"Rival: it charges each their own risk{margin}."
    if settings["prevention"]:
        saving, cost = percent(settings["prevention"]), exact(settings["effort_cost"] / 2)
        yield f"Full effort prevents {saving} of losses, and costs {cost}."
