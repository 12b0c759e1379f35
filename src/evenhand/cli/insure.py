from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions, assignment, numbers
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress
from evenhand.cli.people_file import KeepNames, people_file
from evenhand.errors import InputError


def insure(
    file: Path | None = None,
    /,
    *,
    payoff: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    do_nothing: Annotated[str, Parameter(allow_leading_hyphen=True)] = "0,0",
    loading: float = 0.0,
    risk_aversion: float | None = None,
    quote: list[str] | None = None,
    keep_names: KeepNames = False,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Price the insurance that makes a decision's payoff certain under a forecast, and test the forecaster.

    Example: `evenhand insure forecasts.csv --score chance --outcome happened --payoff 20,-10`

    Args:
        file: The forecasts. Not needed to test quotes alone.
        payoff: What an action pays if the event happens, and if not: amounts or columns. Repeat for more actions.
        do_nothing: The same for doing nothing, which each person takes if no action is better.
        loading: What the forecaster adds to the fair premium, as a share of it.
        risk_aversion: A person's constant absolute risk aversion, per unit of payoff.
        quote: A probability to test for coherence with the others: "A and not B=0.2". Repeat for each.
    """
    from evenhand.pooling.insure import insure as run_insurance

    pairs = [assignment(text, "--quote", '"not A=0.5"') for text in quote or ()]
    quotes = {event: numbers(price, "--quote", '"not A=0.5"')[0] for event, price in pairs}
    if len(quotes) < len(pairs):
        raise InputError("An event is quoted twice. To test two prices for it, put brackets around one.")
    if file is None:
        if not quotes:
            raise InputError("Give a file of forecasts, or some --quote to test.")
        return output.deliver("insure", run_insurance(None, quotes=quotes))
    request, payoffs = Request.of(file, roles, reading), [_payoff(text) for text in payoff or ()]
    with progress(f"Insuring {file.name}"):
        book = request.book("insure", ("score",), whole=True)
        result = run_insurance(
            book, payoffs, do_nothing=_payoff(do_nothing), loading=loading, risk_aversion=risk_aversion, quotes=quotes
        )
    files = {"insurance.csv": people_file(file, book, result, keep_names=keep_names)}
    return output.deliver("insure", result, files, [request.config])


def _payoff(text: str) -> list[float | str]:
    """Whatever is not a number names a column."""

    def read(part: str) -> float | str:
        try:
            return float(part)
        except ValueError:
            return part.strip()

    return [read(part) for part in text.split(",")]
