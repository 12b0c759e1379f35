"""Measures the time and peak memory of large jobs, each in a process of its own. It needs Linux.

    python -m benchmarks.memory [JOB ...]

The exit status is 1 if a job passes its limit.
"""

import argparse
import math
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.books import RATED_ROLES, fully_rated

_DISTINCT_FILES = 10


def million_profiles():
    """A KL-insensitive price for each of a million distinct profiles, with Tweedie losses."""
    rng, size = np.random.default_rng(0), 1_000_000
    cost, chance = rng.lognormal(5.5, 0.4, size), rng.uniform(0.1, 0.9, size)
    group = rng.random(size) < chance
    loss = rng.gamma(rng.poisson(cost * (1 + 0.3 * group) / 2000), 2000)
    rows = pl.DataFrame({"group": group, "loss": loss, "a": cost, "b": 1.3 * cost, "pa": 1 - chance, "pb": chance})
    columns = {"best_estimate": {"false": "a", "true": "b"}, "propensity": {"false": "pa", "true": "pb"}}
    fix = eh.KLInsensitive().fit(eh.Portfolio(rows.head(50_000), outcome="loss", protected=["group"], **columns))
    assert fix.transform(rows)["fair_price"].count() == size


@contextmanager
def data_set(millions):
    """A folder of Parquet files with a million rows and 12 factors each. Beyond the tenth they are links to those."""
    with tempfile.TemporaryDirectory() as folder:
        for part in range(millions):
            file = Path(folder, f"{part}.parquet")
            if part < _DISTINCT_FILES:
                # Each policy has a twin in the other group. Otherwise the links would make every chance gap a cause.
                rows = fully_rated(np.random.default_rng(part), 500_000)
                pl.concat([rows, rows.with_columns(pl.col("group").replace({"a": "b", "b": "a"}))]).write_parquet(file)
            else:
                file.hardlink_to(Path(folder, f"{part % _DISTINCT_FILES}.parquet"))
        yield folder


def default_audit(folder):
    # Linked files hold copies, which would otherwise be taken for one policyholder's rows.
    result = eh.audit(eh.Portfolio(folder, **RATED_ROLES, id="none"))
    assert not result.not_run.keys() - {"conditional_independence"}


def peak_memory(process="self"):
    """In GB. Unlike getrusage, this does not start from the peak of the parent process."""
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(peak[1]) * 1024 / 1e9 if peak else 0.0


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, peak_memory()


def measured(job):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timed, job).result()


def profiles():
    yield "A KL-insensitive price for each of 1M distinct profiles", *measured(million_profiles), 2.0, math.inf


def audits():
    longest = math.inf
    for millions in (10, 100, 1000):
        with data_set(millions) as folder:
            seconds, peak = measured(partial(default_audit, folder))
        yield f"Default audit of {millions:,}M rows of Parquet, 12 factors", seconds, peak, 1.0, longest
        longest = 12 * seconds


JOBS = {job.__name__: job for job in (profiles, audits)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    print("| Job | Time | Peak memory | Limit |\n|---|--:|--:|--:|")
    missed = False
    for name in parser.parse_args().jobs or JOBS:
        for job, seconds, peak, limit, longest in JOBS[name]():
            met = peak <= limit and seconds <= longest
            missed |= not met
            print(f"| {job} | {seconds:.0f} s | {peak:.2f} GB | {limit:g} GB |{'' if met else ' MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
