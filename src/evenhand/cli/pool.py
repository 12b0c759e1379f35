from pathlib import Path

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def pool(
    file: Path,
    /,
    *,
    partition: list[str] | None = None,
    row: int | None = None,
    person: str | None = None,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Show who subsidises whom, from one price for all to a price for each.

    Example: `evenhand pool book.csv --config roles.toml --partition region --row 7`

    Args:
        file: The book.
        partition: A column for whose cells to give the actuarially fair price. Repeat for more.
        row: List the pools that this row, counted from 1, could belong to.
        person: The same, for the person with this value of --id.
    """
    from evenhand.pooling.pool import pool as run_pool

    request = Request.of(file, roles, reading)
    with progress(f"Pooling {file.name}"):
        result = run_pool(request.book("pool", ("outcome",)), partition=partition or (), row=row, person=person)
    return output.deliver("pool", result, inputs=[request.config])
