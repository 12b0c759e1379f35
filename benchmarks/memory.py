"""Measures the time and peak memory of large jobs, each in a process of its own.

    python -m benchmarks.memory [JOB ...]

The exit status is 1 if a job passes its limit.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl

import evenhand as eh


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


JOBS = {"profiles": (million_profiles, 2.0)}


def measured(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    print("| Job | Time | Peak memory | Limit |\n|---|--:|--:|--:|")
    missed = False
    for name in parser.parse_args().jobs or JOBS:
        job, limit = JOBS[name]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, peak = process.submit(measured, job).result()
        missed |= peak > limit
        print(f"| {job.__doc__[:-1]} | {seconds:.0f} s | {peak:.2f} GB | {limit:g} GB |{' MISSED' * (peak > limit)}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
