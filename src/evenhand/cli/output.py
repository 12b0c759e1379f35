"""What every command does with its result: print it, write it, and choose the exit status."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Group, Parameter

from evenhand.cli.folder import write_run
from evenhand.documents.extras import require_typst
from evenhand.errors import EvenhandWarning
from evenhand.io.files import Content
from evenhand.wording import listing, printable

if TYPE_CHECKING:
    from evenhand.results.result import Result


_GROUP = Group("Output", sort_key=3)


@Parameter(name="*", group=_GROUP)
@dataclass(kw_only=True)
class Output:
    out: Path | None = None
    """The folder to write into. By default evenhand-COMMAND, or none with --format json alone."""
    format: Literal["text", "json"] = "text"
    """What to print: a summary, or the JSON alone."""
    pdf: bool = False
    """Also write report.pdf. Needs the pdf extra."""
    workbook: bool = False
    """Also write report.xlsx, for Excel."""
    small_cells: bool = False
    """Write cells of under 10 people to result.json too. Do not circulate that file."""

    def __post_init__(self) -> None:
        # Found out now, a missing library does not cost a long run.
        if self.pdf:
            require_typst()

    @property
    def writes_report(self) -> bool:
        return self.format == "text" or self.out is not None or self.pdf or self.workbook

    def deliver(
        self,
        command: str,
        result: "Result",
        files: Mapping[str, Content | None] | None = None,
        inputs: Sequence[Path | None] = (),
    ) -> int:
        """Write the report, the JSON and any other `files`; print; and return the exit status."""
        from rich.console import Console

        from evenhand.documents.terminal import show_summary
        from evenhand.reporting.writing import document, drawing_ahead, render, to_json

        folder = self.out or Path(f"evenhand-{command}")
        if not self.writes_report:
            data = to_json(result, small_cells=self.small_cells)
        else:
            wanted = {".html": True, ".pdf": self.pdf, ".xlsx": self.workbook}
            with printing_warnings(), progress("Writing the report"), drawing_ahead(report := document(result)):
                data = to_json(result, small_cells=self.small_cells)
                rendered = render(report, [suffix for suffix in wanted if wanted[suffix]])
                contents: dict[str, Content | None] = {f"report{suffix}": each for suffix, each in rendered.items()}
                if report.pages and self.pdf:
                    contents["paper.pdf"] = render(report.without_appendices(), [".pdf"])[".pdf"]
                contents |= {"result.json": data, **(files or {})}
                write_run(command, folder, contents, [*result.scope.paths, *filter(None, inputs)])
        if self.format == "json":
            sys.stdout.write(data)
        else:
            show_summary(report, Console())
            page, *beside = (name for name in contents if contents[name])
            print(printable(f"Report: {folder / page}\nBeside it: {listing(beside)}"))
        return self.status(result)

    def status(self, result: "Result") -> int:
        return 0


@Parameter(name="*", group=_GROUP)
@dataclass(kw_only=True)
class JudgedOutput(Output):
    """For the commands that reach a verdict."""

    fail_on: Literal["flagged", "inconclusive"] | None = None
    """Exit with status 1 if the verdict is flagged; with inconclusive, unless it is within tolerance."""

    def status(self, result: "Result") -> int:
        if self.fail_on == "flagged":
            return int(result.verdict == "flagged")
        return int(self.fail_on == "inconclusive" and result.verdict != "within_tolerance")


DEFAULT_OUTPUT, DEFAULT_JUDGED_OUTPUT = Output(), JudgedOutput()


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Print warnings as sentences, without the line of source that Python would add."""
    with warnings.catch_warnings(record=True, action="always", category=EvenhandWarning) as caught:
        yield
    for warning in caught:
        print(printable(f"Warning: {warning.message}"), file=sys.stderr)


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], None]]:
    """Show the current step on standard error: as a spinner on a terminal, and in a log once a run is long."""
    from rich.console import Console
    from rich.text import Text

    console, start = Console(stderr=True), time.monotonic()

    def step(name: str) -> None:
        status.update(Text(printable(name)))
        if not console.is_terminal and (elapsed := time.monotonic() - start) > 10:
            print(f"{elapsed:.0f} s: {printable(name)}", file=sys.stderr)

    with console.status(Text(printable(first))) as status:
        yield step
