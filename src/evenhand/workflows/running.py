"""Runs checks in step, so that all of them share each pass over the book."""

from collections.abc import Callable, Sequence

from evenhand.checks.registry import Check, Reports
from evenhand.data.portfolio import Portfolio
from evenhand.engine.planner import Steps, together
from evenhand.engine.totals import Dimension
from evenhand.findings import Finding
from evenhand.workflows.cell_table import dimensions_of, head_count
from evenhand.workflows.privacy import people_of


def run_checks(
    checks: Sequence[Check], book: Portfolio, progress: Callable[[str], object]
) -> tuple[list[Finding], dict[str, str]]:
    """The findings of some checks, and the reason for each that could not run."""
    progress("Summing the book")
    found = dict(zip(checks, book.planner.run(_in_step(checks, book)), strict=True))
    done = {}
    for number, check in enumerate(sorted(checks, key=lambda check: check.goes_last), 1):
        progress(f"Check {number} of {len(checks)}: {check.name}")
        done[check] = check.findings(book, found[check])
    findings = [finding for check in checks for finding in done[check]]
    return findings, {check.name: reason for check in checks if (reason := check.obstacle(book))}


def _in_step(checks: Sequence[Check], book: Portfolio) -> Steps[list[list[Finding] | None]]:
    """A follow-up pass also counts the people in the cells of all the findings, which privacy would need one for."""
    reported: list[Dimension] = []

    def steps_of(check: Check) -> Steps[list[Finding] | None]:
        found = yield from check.in_step(book)
        reported.extend(dimensions_of(found or []))
        return found

    steps = together(map(steps_of, checks))
    while True:
        try:
            needs = list(next(steps))
        except StopIteration as end:
            return list(end.value)
        if foretold := [dimension for need in needs if isinstance(need, Reports) for dimension in need.dimensions]:
            reported += foretold
            needs.append(head_count(book, people_of(book), reported))
        yield needs
