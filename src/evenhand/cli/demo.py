import json
from typing import Any, Literal

from evenhand.cli.output import DEFAULT_JUDGED_OUTPUT, JudgedOutput, progress
from evenhand.errors import InputError


def demo(
    book: Literal["motor", "underwriting", "race", "allocation"] = "motor",
    /,
    *,
    output: JudgedOutput = DEFAULT_JUDGED_OUTPUT,
) -> int:
    """Run a real job on a generated book whose truth is known.

    Example: `evenhand demo`

    Args:
        book: motor has a planted proxy and a planted mispriced segment. underwriting refers honest women more often
            than honest men. race infers race from names and ZIP codes, and finds a gap that weighting by each person's
            chances would have passed. allocation shares out training places under every rule.
    """
    from evenhand.allocation.allocate import allocate
    from evenhand.book import examples
    from evenhand.book.examples.race import truth_of
    from evenhand.book.portfolio import Portfolio
    from evenhand.results.result import Result
    from evenhand.reviewing.audit import audit

    if output.fail_on and book == "allocation":
        raise InputError("--fail-on needs a verdict, and an allocation has none.")
    make, roles = {
        "motor": (examples.motor_book, examples.MOTOR_ROLES),
        "underwriting": (examples.underwriting_book, examples.UNDERWRITING_ROLES),
        "race": (examples.race_book, examples.RACE_ROLES),
        "allocation": (examples.job_seekers, examples.JOB_SEEKER_ROLES),
    }[book]
    with progress("Generating the book") as step:
        rows = make()
        if book == "allocation":
            result: Result[Any] = allocate(rows, **roles)
        else:
            portfolio = Portfolio(rows, **roles).for_run()
            if book == "race":
                portfolio.caution(truth_of(rows))
            result = audit(portfolio, progress=step)
    config = "".join(f"{role} = {json.dumps(value)}\n" for role, value in roles.items())
    return output.deliver("demo", result, {"demo-book.parquet": rows.write_parquet, "demo-roles.toml": config})
