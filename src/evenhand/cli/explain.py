from pathlib import Path

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def explain(
    file: Path,
    /,
    *,
    row: int | None = None,
    person: str | None = None,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Show which factors drive a gap between groups, or one person's price, score or decision.

    Example: `evenhand explain book.csv --price premium --protected sex --factor age --factor region`

    Args:
        file: The book.
        row: Explain this row, counted from 1 below the header.
        person: Explain the person with this value of --id.
    """
    from evenhand.explaining.explain import explain as run_explanation

    request = Request.of(file, roles, reading)
    with progress(f"Explaining {file.name}"):
        book = request.book("explain", ("price", "earned", "score", "decision"), ("factors", "accountable"))
        result = run_explanation(book, row=row, person=person)
    return output.deliver("explain", result, inputs=[request.config])
