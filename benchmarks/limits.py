"""Runs every command on a book at each limit that the docs state, and one on a book just over it. It needs Linux.

    python -m benchmarks.limits [LIMIT ...] [--command NAME ...]

The exit status is 1 if a command crashes, passes 2 GB or two minutes, or refuses a book without a stated limit of its
own, or if a book over a limit is not refused quickly.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from benchmarks import limit_books as books
from benchmarks.memory import peak_memory
from evenhand.io.readers.workbook import MOST_CELLS

MOST_GB, MOST_SECONDS, SECONDS_TO_REFUSE = 2.0, 120, 10
OWN_LIMITS = "models take up to 50|this method needs all"
"""What a command says when a book passes a lower limit that the docs state for that command."""
METHODS = (
    "wasserstein",
    "discrimination-free",
    "multicalibration",
    "reweighting",
    "kl-insensitive",
    "marginally-fair",
    "responsibility",
)


class Limit(NamedTuple):
    title: str
    write: Callable
    under: int
    over: int
    only: str | None = None
    """The one command that the limit is stated for."""


LIMITS = {
    "model_groups": Limit("50 groups in a model", books.groups, 50, 0),
    "groups": Limit("200 labels in a protected column", books.groups, 200, 201),
    "intersections": Limit("1,000 groups in an intersection", books.intersections, 1_000, 1_001),
    "attributes": Limit("12 protected columns", books.attributes, 12, 13),
    "labels": Limit("200,000 labels in a factor", books.labels, 200_000, 200_001),
    "factors": Limit("200 factors", books.factors, 200, 201),
    "columns": Limit("5,000 columns of text", books.columns, 5_000, 5_001),
    "line": Limit("A line of 1 MB", books.line, 1_000_000, 2_200_000),
    "sheet_columns": Limit("5,000 columns in a sheet", books.sheet_columns, 5_000, 5_001),
    "sheet_cells": Limit(f"{MOST_CELLS:,} cells in a sheet", books.sheet_cells, MOST_CELLS, MOST_CELLS + 1_000),
    "unpacked": Limit("A workbook of 1 GB, unpacked", books.unpacked, 999_000_000, 1_001_000_000),
    "regressors": Limit("1,000 columns in a regression", books.regressors, 999, 1_001, "regression"),
    "cells": Limit("10,000 cells in a partition", books.cells, 10_000, 10_001, "partition"),
    "events": Limit("12 events in quotes", books.events, 12, 13, "coherence"),
}


def commands(book, folder):
    """Each command's name and arguments. `quote` uses the correction that the first method saved."""

    def each(option, values):
        return [word for value in values for word in (option, value)]

    file, groups = str(book.file), each("--protected", book.protected)
    named = [*groups, *each("--factor", book.factors)]
    prices = [file, "--price", "price", "--outcome", "loss", *named]
    decisions = [file, "--score", "chance", "--threshold", "0.2", "--outcome", "claimed", *named]
    controls = each("--control", [f"{kind}={name}" for kind, name in book.controls.items()])
    extra = {"responsibility": ["--accountable", "age"]}
    return {
        "audit": ["audit", *prices],
        "audit-decisions": ["audit", *decisions],
        "regression": ["audit", file, "--price", "price", *groups, *controls, "--profile", "colorado-draft"],
        "explain": ["explain", *prices],
        "compare": ["compare", *prices, "--all"],
        **{method: ["correct", *prices, "--method", method, *extra.get(method, ())] for method in METHODS},
        "thresholds": ["correct", *decisions, "--method", "thresholds"],
        "quote": ["quote", str(folder / METHODS[0] / "correction.json"), file],
        "pool": ["pool", *prices],
        "simulate": ["simulate", *prices],
        "insure": ["insure", file, "--score", "chance", "--outcome", "claimed", "--payoff", "20,-10", *named],
        "allocate": ["allocate", file, "--need", "chance", "--places", "100", "--gain", "0.05", *named],
        "partition": ["pool", *prices, "--partition", "cell"],
        "coherence": ["insure", *each("--quote", [f"{event}=0.5" for event in book.factors])],
    }


class Run(NamedTuple):
    status: int | None
    seconds: float
    gigabytes: float
    said: str


def _command(arguments, answer):
    from evenhand.cli import run

    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as said:
        status = run(arguments)
    last = said.getvalue().rpartition("Error: ")[2] if status else ""
    answer.send(Run(status, time.process_time(), peak_memory(), " ".join(last.split())[:200]))


def measured(arguments):
    """Run a command in a process of its own, and stop it once it is well past a target."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["evenhand.cli", "evenhand.reporting", "sklearn.ensemble"])
    answers, answer = context.Pipe(duplex=False)
    process, peak = context.Process(target=_command, args=(arguments, answer), daemon=True), 0.0
    process.start()
    while not answers.poll(0.2):
        if not process.is_alive():
            return answers.recv() if answers.poll() else Run(None, 0, peak, "It crashed.")
        seconds, peak = _processor_time(process.pid), max(peak, peak_memory(process.pid))
        if peak > 2 * MOST_GB or seconds > 4 * MOST_SECONDS:
            process.kill()
            return Run(None, seconds, peak, "It was stopped.")
    return answers.recv()


def _processor_time(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def runs(limit, wanted):
    """Each command's run, and whether it met the targets."""
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        every = commands(limit.write(folder, limit.under), folder)
        names = [limit.only] if limit.only else [name for name in every if name not in ("partition", "coherence")]
        for name in names:
            if not wanted or name in wanted:
                run = measured([*every[name], "--out", str(folder / name)])
                is_answer = run.status == 0 or (run.status == 2 and re.search(OWN_LIMITS, run.said))
                yield name, run, is_answer and run.gigabytes <= MOST_GB and run.seconds <= MOST_SECONDS
        if limit.over and (not wanted or "over" in wanted):
            run = measured([*commands(limit.write(folder, limit.over), folder)[names[0]], "--out", place])
            yield (
                "over",
                run,
                run.status == 2
                and "limit" in run.said
                and run.seconds <= SECONDS_TO_REFUSE
                and run.gigabytes <= MOST_GB,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limits", nargs="*", metavar="LIMIT", help=f"any of {', '.join(LIMITS)}; all by default")
    parser.add_argument("--command", nargs="+", help="only these, as the table names them")
    options, missed = parser.parse_args(), False
    print("| Limit | Command | Processor time | Peak memory | Said |\n|---|---|--:|--:|---|")
    for limit in map(LIMITS.get, options.limits or LIMITS):
        for name, run, met in runs(limit, options.command):
            missed |= not met
            figures = f"{run.seconds:.0f} s | {run.gigabytes:.2f} GB | {run.said}"
            print(f"| {limit.title} | {name} | {figures} |{'' if met else ' MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
