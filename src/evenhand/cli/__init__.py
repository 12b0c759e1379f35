"""The `evenhand` command. Each command imports the library only when it runs, so that help is instant."""

import io
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from evenhand.cli.allocate import allocate
from evenhand.cli.audit import audit
from evenhand.cli.compare import compare
from evenhand.cli.correct import correct
from evenhand.cli.demo import demo
from evenhand.cli.explain import explain
from evenhand.cli.insure import insure
from evenhand.cli.pool import pool
from evenhand.cli.process import own_process
from evenhand.cli.profiles import profiles
from evenhand.cli.quote import quote
from evenhand.cli.review import review
from evenhand.cli.simulate import simulate
from evenhand.errors import EvenhandError
from evenhand.wording import printable, quoted

BAD_INPUT, UNFORESEEN, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141
_BY_SIGNAL = 128
"""A shell reports a signal as this plus its number."""

app = App(
    name="evenhand",
    help="Tell whether insurance prices and decisions are fair, in which sense, and how sure that is.",
    default_parameter=Parameter(negative=()),
)
COMMANDS: tuple[Callable[..., int | None], ...] = (
    demo,
    review,
    audit,
    explain,
    compare,
    correct,
    quote,
    pool,
    simulate,
    insure,
    allocate,
    profiles,
)
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)


def run(arguments: Sequence[str], *, owns_process: bool = False) -> int:
    """Run a command, and return its exit status. Only a verdict gives 1, which Python would give any crash."""
    try:
        command, given, _ = app.parse_args(list(arguments), exit_on_error=False, print_error=False)
        given.apply_defaults()
        output = given.arguments.get("output")
        with own_process(output, quotes=command is quote) if owns_process else nullcontext():
            return command(*given.args, **given.kwargs) or 0
    except (EvenhandError, CycloptsError) as error:
        return _ending(BAD_INPUT, f"Error: {printable(_explained(error))}")
    except KeyboardInterrupt:
        return _ending(INTERRUPTED, "Interrupted. Earlier results are as they were.")
    except BaseException as error:  # A panic in Polars is no Exception.
        if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code > _BY_SIGNAL:
            raise
        # Rich turns a closed pipe into an exit with status 1.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            return PIPE_CLOSED
        cause = "ran out of memory" if isinstance(error, MemoryError) else "met an error that it did not foresee"
        trace = printable(traceback.format_exc())
        return _ending(UNFORESEEN, f"{trace}\nError: Evenhand {cause}. This is no verdict on the data.")


def _ending(status: int, message: str) -> int:
    # A log that cannot be written must not change the status.
    with suppress(OSError):
        print(message, file=sys.stderr)
    return status


def _explained(error: Exception) -> str:
    if isinstance(error, UnusedCliTokensError):
        extra = quoted(error.unused_tokens or (), most=5)
        return f"No option takes {extra}. Repeat an option for each of its values, as in --factor age --factor region."
    return str(error)


def main() -> None:
    # Ending by an exception, as Ctrl-C does, lets drafts be removed. Under nohup, a closed terminal stays ignored.
    for ending in [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, frame: sys.exit(_BY_SIGNAL + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.exit(run(sys.argv[1:], owns_process=True))
