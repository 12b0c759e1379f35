import json

from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def demo(*, output: Output = DEFAULT_OUTPUT) -> int:
    """Audit a generated motor book that has one planted proxy and one planted mispriced segment.

    Example: `evenhand demo`
    """
    from evenhand.data.examples import MOTOR_ROLES, motor_book
    from evenhand.data.portfolio import Portfolio
    from evenhand.workflows.audit import audit

    with progress("Generating the book") as step:
        rows = motor_book()
        result = audit(Portfolio(rows, **MOTOR_ROLES), progress=step)
    config = "".join(f"{role} = {json.dumps(value)}\n" for role, value in MOTOR_ROLES.items())
    return output.deliver("demo", result, {"demo-book.parquet": rows.write_parquet, "demo-roles.toml": config})
