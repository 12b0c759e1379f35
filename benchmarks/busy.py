"""Measures the processor time of some jobs alone, and then beside eight processes that keep the cores busy.

    python -m benchmarks.busy [JOB ...]

The exit status is 1 if a job takes over twice as much beside them. Threads that spin while they wait would do that.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.books import FACTORS, ROLES, simulate

BUSY, MOST_RATIO = 8, 2.0
_SPIN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"
"""It ends with its parent, even if that is killed."""
_OPTIONS = ["--price", "price", "--outcome", "loss", "--exposure", "years", "--protected", "group"]
_OPTIONS += [word for name in FACTORS for word in ("--factor", name)]


def _in_python(call):
    """A program that prints the processor time of one call, without its imports."""
    return [
        "-c",
        "import time, sklearn.ensemble, evenhand as eh, evenhand.reporting\n"
        f"book = eh.Portfolio('small.parquet', **{ROLES!r}, factors={FACTORS!r})\n"
        f"start = time.process_time()\n{call}\nprint(time.process_time() - start)",
    ]


JOBS = {
    "audit": ("`evenhand audit`, 20,000 rows, whole process", ["-m", "evenhand", "audit", "large.parquet", *_OPTIONS]),
    "proxy": ("`proxy` with boosting in Python, 5,000 rows", _in_python("eh.checks.proxy(book, model='boosting')")),
    "boosted": (
        "Fitting a boosted correction in Python, 5,000 rows",
        _in_python("eh.DiscriminationFree(model='boosting').fit(book)"),
    ),
}


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for _ in range(BUSY):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN, str(os.getpid())]))
            stack.callback(process.kill)
        yield


def processor_time(arguments, folder):
    """With every library left to choose its own number of threads."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=True)
    return float(run.stdout) if arguments[0] == "-c" else sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    jobs, missed = [JOBS[name] for name in parser.parse_args().jobs or JOBS], False
    print("| Job | Alone | Beside them | Times as much | Limit |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("small", 5_000), ("large", 20_000)):
            simulate(np.random.default_rng(0), rows).write_parquet(Path(folder, f"{name}.parquet"))
        for title, arguments in jobs:
            # The first run may compile modules or read them from disk, which would flatter the ratio.
            alone = min(processor_time(arguments, folder) for _ in range(2))
            with busy_cores():
                beside = processor_time(arguments, folder)
            met = beside <= MOST_RATIO * alone
            missed |= not met
            figures = f"{alone:.2f} s | {beside:.2f} s | {beside / alone:.2f} | {MOST_RATIO:g}"
            print(f"| {title} | {figures} |{'' if met else ' MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
