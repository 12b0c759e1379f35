from pathlib import Path
from typing import Literal

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def explain(
    file: Path,
    /,
    *,
    row: int | None = None,
    person: str | None = None,
    notice: Literal["declined", "referred", "rated-up"] | None = None,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Rank the factors, and show which drive a gap between groups, or one person's price, score or decision.

    Example: `evenhand explain book.csv --price premium --protected sex --factor age --factor region`

    Args:
        file: The book.
        row: Explain this row, counted from 1 below the header.
        person: Explain the person with this value of --id.
        notice: What happened to that person. Writes what they would be sent, as notice.txt and notice.html.
    """
    from evenhand.explaining.explain import explain as run_explanation

    request = Request.of(file, roles, reading)
    with progress(f"Explaining {file.name}"):
        book = request.book("explain", ("price", "earned", "score", "decision"), ("factors", "accountable"))
        result = run_explanation(book, row=row, person=person, notice=notice)
    letter = result.details.notice
    files = {"notice.txt": letter.text, "notice.html": letter.html} if letter else {}
    return output.deliver("explain", result, files, [request.config])
