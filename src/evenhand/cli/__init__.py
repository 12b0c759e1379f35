"""The `evenhand` command. Each command imports the library only when it runs, so that help is instant."""

import io
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from evenhand.cli.allocate import allocate
from evenhand.cli.audit import audit
from evenhand.cli.compare import compare
from evenhand.cli.correct import correct
from evenhand.cli.demo import demo
from evenhand.cli.explain import explain
from evenhand.cli.insure import insure
from evenhand.cli.pool import pool
from evenhand.cli.profiles import profiles
from evenhand.cli.quote import quote
from evenhand.cli.simulate import simulate
from evenhand.errors import EvenhandError
from evenhand.wording import printable, quoted

app = App(
    name="evenhand",
    help="Tell whether insurance prices and decisions are fair, in which sense, and how sure that is.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_int_as_exit_code_else_zero",
)
COMMANDS: tuple[Callable[..., int | None], ...] = (
    demo,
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


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        return int(app(list(arguments), exit_on_error=False, print_error=False))
    except (EvenhandError, CycloptsError) as error:
        print(f"Error: {printable(_explained(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Earlier results are as they were.", file=sys.stderr)
        return 130


def _explained(error: Exception) -> str:
    if isinstance(error, UnusedCliTokensError):
        extra = quoted(error.unused_tokens or (), most=5)
        return f"No option takes {extra}. Repeat an option for each of its values, as in --factor age --factor region."
    return str(error)


def main() -> None:
    # Ending by an exception, as Ctrl-C does, lets drafts and working copies be removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.exit(run(sys.argv[1:]))
