from typing import Any, Literal

from evenhand.cli.output import DEFAULT_JUDGED_OUTPUT, JudgedOutput, progress
from evenhand.errors import InputError
from evenhand.wording import printable


def demo(
    book: Literal["motor", "underwriting", "race", "allocation"] = "motor",
    /,
    *,
    output: JudgedOutput = DEFAULT_JUDGED_OUTPUT,
) -> int:
    """Run a real job on a generated book whose truth is known.

    Example: `evenhand demo`

    Args:
        book: motor has a planted proxy and a planted mispriced segment, and gets a board's paper too. underwriting
            refers honest women more often than honest men, and goes on to a retrained model and New York packs. race
            infers race from names and ZIP codes, and finds a gap that weighting by each person's chances would have
            passed. allocation shares out training places under every rule.
    """
    from evenhand.allocation.allocate import allocate
    from evenhand.book import examples
    from evenhand.book.examples.race import truth_of
    from evenhand.book.portfolio import Portfolio
    from evenhand.io.settings import as_toml
    from evenhand.reporting.writing import document, render
    from evenhand.results.result import Result
    from evenhand.reviewing.audit import audit
    from evenhand.reviewing.board.review import review

    if output.fail_on and book == "allocation":
        raise InputError("--fail-on needs a verdict, and an allocation has none.")
    make, roles = {
        "motor": (examples.motor_book, examples.MOTOR_ROLES | {"currency": "€"}),
        "underwriting": (examples.applications, examples.UNDERWRITING_ROLES),
        "race": (examples.race_book, examples.RACE_ROLES),
        "allocation": (examples.job_seekers, examples.JOB_SEEKER_ROLES),
    }[book]
    with progress("Generating the book") as step:
        rows, paper = make(), None
        if book == "allocation":
            result: Result[Any] = allocate(rows, **roles)
        else:
            portfolio = Portfolio(rows, **roles).for_run()
            if book == "race":
                portfolio.caution(truth_of(rows))
            paper = review(portfolio, progress=step) if book == "motor" and output.writes_report else None
            result = paper.evidence[0] if paper else audit(portfolio, progress=step)
        files: dict[str, Any] = {"demo-book.parquet": rows.write_parquet, "demo-roles.toml": as_toml(roles)}
        conclusions: list[str] = []
        if paper:
            files |= {"paper.html": render(document(paper), [".html"])[".html"]}
            files |= {name: paper.files()[name] for name in ("correction.json", "rating_table.csv")}
            conclusions = ["paper.html has the two pages for a board, as evenhand review writes them."]
        if book == "underwriting" and output.writes_report:
            from evenhand.cli.underwriting_demo import later_steps

            more, conclusions = later_steps(rows, step)
            files |= more
    status = output.deliver("demo", result, files)
    for conclusion in conclusions if output.format == "text" else ():
        print(f"\n{printable(conclusion)}")
    return status
