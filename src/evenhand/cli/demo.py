import json
from typing import Literal

from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def demo(book: Literal["motor", "underwriting"] = "motor", /, *, output: Output = DEFAULT_OUTPUT) -> int:
    """Run a real job on a generated book whose truth is known.

    Example: `evenhand demo`

    Args:
        book: motor has a planted proxy and a planted mispriced segment. underwriting refers honest women more often
            than honest men.
    """
    from evenhand.data import examples
    from evenhand.data.portfolio import Portfolio
    from evenhand.workflows.audit import audit

    with progress("Generating the book") as step:
        if book == "motor":
            rows, roles = examples.motor_book(), examples.MOTOR_ROLES
        else:
            rows, roles = examples.underwriting_book(), examples.UNDERWRITING_ROLES
        result = audit(Portfolio(rows, **roles), progress=step)
    config = "".join(f"{role} = {json.dumps(value)}\n" for role, value in roles.items())
    return output.deliver("demo", result, {"demo-book.parquet": rows.write_parquet, "demo-roles.toml": config})
