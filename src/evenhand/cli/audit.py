from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evenhand.cli.options import NO_READING, NO_ROLES, Flag, ReadingOptions, Request, RoleOptions, TariffOption
from evenhand.cli.output import DEFAULT_JUDGED_OUTPUT, JudgedOutput, progress
from evenhand.cli.tree import NO_TREE, TreeOptions


def audit(
    file: Path,
    /,
    *,
    profile: str | None = None,
    checks: Annotated[list[str] | None, Parameter(name="--check")] = None,
    model: Literal["glm", "boosting"] | None = None,
    tariff: TariffOption = None,
    alternatives: Flag = None,
    baseline: Path | None = None,
    tree: TreeOptions = NO_TREE,
    roles: RoleOptions = NO_ROLES,
    reading: ReadingOptions = NO_READING,
    output: JudgedOutput = DEFAULT_JUDGED_OUTPUT,
) -> int:
    """Measure how a book's prices or decisions treat its groups, and judge that by a profile.

    Example: `evenhand audit book.csv --price premium --outcome claims --exposure years --protected sex --factor age`

    Args:
        file: CSV, TSV, Parquet (a file, folder or pattern), a workbook or a SAS data set.
        profile: The profile that gives the verdict, by name or as a TOML file. By default actuarial.
        checks: A check to run. Repeat for more. By default, all that the roles allow. --profile sets aside those
            of the config file.
        model: The model of the losses, for the proxy check. By default a GLM.
        alternatives: Search for a less discriminatory alternative. Some profiles always do.
        baseline: The result.json of an earlier audit, to say what has changed. Numbers are cut into its bands,
            and the audit counts as one more look at the book. "start" makes this the first look of a series.
    """
    from evenhand.reviewing.audit import audit as run_audit

    request = Request.of(file, roles, reading)
    parity, tariff = tree.choice(request.settings), request.tariff(tariff)
    with progress(f"Reading {file.name}") as step:
        book = request.book_to_audit("audit")
        result = run_audit(
            book,
            profile=profile or request.settings.get("profile", "actuarial"),
            checks=checks or (None if profile else request.settings.get("checks")),
            parity=parity,
            model=model,
            tariff=tariff,
            alternatives=bool(alternatives),
            justifications=request.settings.get("justifications"),
            baseline=baseline,
            progress=step,
        )
    return output.deliver("audit", result, inputs=[request.config, baseline, tariff])
