from pathlib import Path
from typing import Literal

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def compare(
    file: Path,
    /,
    *,
    model: Literal["glm", "boosting"] | None = None,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Put today's price, five benchmark premiums and every correction side by side, on held-out rows.

    Example: `evenhand compare book.csv --config roles.toml`

    Args:
        file: The book.
        model: The model of the losses. By default a GLM.
    """
    from evenhand.correcting.compare import compare as run_comparison

    request = Request.of(file, roles, reading)
    with progress(f"Reading {file.name}") as step:
        book = request.book("compare", ("outcome",), ("protected",), ("factors", "accountable", "responsibility"))
        result = run_comparison(book, model=model, progress=step)
    return output.deliver("compare", result, inputs=[request.config])
