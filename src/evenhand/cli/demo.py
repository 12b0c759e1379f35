import json
from typing import Literal

from evenhand.cli.output import DEFAULT_JUDGED_OUTPUT, JudgedOutput, progress
from evenhand.errors import InputError


def demo(
    book: Literal["motor", "underwriting", "allocation"] = "motor", /, *, output: JudgedOutput = DEFAULT_JUDGED_OUTPUT
) -> int:
    """Run a real job on a generated book whose truth is known.

    Example: `evenhand demo`

    Args:
        book: motor has a planted proxy and a planted mispriced segment. underwriting refers honest women more often
            than honest men. allocation shares out training places under every rule.
    """
    from evenhand.allocation.allocate import allocate
    from evenhand.book import examples
    from evenhand.book.portfolio import Portfolio
    from evenhand.reviewing.audit import audit

    if output.fail_on and book == "allocation":
        raise InputError("--fail-on needs a verdict, and an allocation has none.")
    make, roles = {
        "motor": (examples.motor_book, examples.MOTOR_ROLES),
        "underwriting": (examples.underwriting_book, examples.UNDERWRITING_ROLES),
        "allocation": (examples.job_seekers, examples.JOB_SEEKER_ROLES),
    }[book]
    with progress("Generating the book") as step:
        rows = make()
        result = allocate(rows, **roles) if book == "allocation" else audit(Portfolio(rows, **roles), progress=step)
    config = "".join(f"{role} = {json.dumps(value)}\n" for role, value in roles.items())
    return output.deliver("demo", result, {"demo-book.parquet": rows.write_parquet, "demo-roles.toml": config})
