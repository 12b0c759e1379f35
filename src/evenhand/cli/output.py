"""What every command does with its result: print it, write it, and choose the exit status."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Group, Parameter

from evenhand.errors import InputError
from evenhand.files import Content, write_files
from evenhand.wording import listing, printable

if TYPE_CHECKING:
    from evenhand.workflows.result import Result


@Parameter(name="*", group=Group("Output", sort_key=3))
@dataclass(kw_only=True)
class Output:
    out: Path | None = None
    """The folder to write into. By default evenhand-COMMAND, or none with --format json."""
    format: Literal["text", "json"] = "text"
    """What to print: a summary, or the JSON alone."""
    fail_on: Literal["flagged", "inconclusive"] | None = None
    """Exit with status 1 if the verdict is flagged; with inconclusive, unless it is within tolerance."""

    def deliver(
        self,
        command: str,
        result: "Result",
        files: Mapping[str, Content | None] | None = None,
        inputs: Sequence[Path | None] = (),
    ) -> int:
        """Write the report, the JSON and any other `files`; print; and return the exit status."""
        from rich.console import Console

        from evenhand.report.terminal import show_summary
        from evenhand.report.writing import FORMATS, document, to_json

        if self.fail_on and result.verdict is None:
            raise InputError(f"--fail-on needs a verdict, and {command} gives none.")
        folder = self.out or (None if self.format == "json" else Path(f"evenhand-{command}"))
        names = ["report.html", "result.json"]
        if folder is not None:
            with progress("Writing the report"):
                contents = {name: FORMATS[Path(name).suffix](result) for name in names} | dict(files or {})
                write_files(folder, contents, inputs=[*result.scope.paths, *filter(None, inputs)])
        if self.format == "json":
            sys.stdout.write(to_json(result))
        elif folder is not None:
            show_summary(document(result), Console())
            beside = listing([name for name in contents if contents[name]][1:])
            print(printable(f"Report: {folder / names[0]}\nBeside it: {beside}"))
        failing = {"flagged": ["flagged"], "inconclusive": ["flagged", "inconclusive", "not_assessed"], None: []}
        return int(result.verdict in failing[self.fail_on])


DEFAULT_OUTPUT = Output()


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
