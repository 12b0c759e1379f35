from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evenhand.cli.options import NO_READING, NO_ROLES, ReadingOptions, Request, RoleOptions, TariffOption
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress


def compare(
    file: Path,
    /,
    *,
    everything: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    tariff: TariffOption = None,
    model: Literal["glm", "boosting"] | None = None,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Put today's price, your challengers and a correction for each stance side by side.

    Example: `evenhand compare book.csv --config roles.toml`

    Args:
        file: The book.
        everything: Add every other correction, and five benchmark premiums.
        model: The model of the losses. By default a GLM.
    """
    from evenhand.correcting.compare import compare as run_comparison

    request = Request.of(file, roles, reading)
    tariff = request.tariff(tariff)
    with progress(f"Reading {file.name}") as step:
        # A rating table names its own factors, and challengers can be compared without any.
        factors = [] if tariff else [("factors", "accountable", "responsibility", "challengers")]
        book = request.book("compare", ("outcome",), ("protected",), *factors)
        result = run_comparison(book, everything=everything, model=model, tariff=tariff, progress=step)
    return output.deliver("compare", result, inputs=[request.config, tariff])
