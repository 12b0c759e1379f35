"""How long spinning threads take is measured in `benchmarks.busy`. These tests count the threads."""

import os
import subprocess
import sys
import threading

import polars as pl
import pytest
import sklearn  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

import evenhand as eh
from evenhand.engine.threads import one_thread
from support import book


def threads():
    return {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()}


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        yield {("blas", 2), ("openmp", 2)}


def test_the_pools_get_their_threads_back_after_an_error(two_threads):
    with one_thread():
        assert threads() == {("blas", 1), ("openmp", 1)}
    with pytest.raises(ZeroDivisionError):
        one_thread()(divmod)(1, 0)
    assert threads() == two_threads


def test_jobs_that_overlap_in_threads_leave_the_process_as_it_was(two_threads):
    entered, first_is_done = threading.Event(), threading.Event()
    second = threading.Thread(target=one_thread()(lambda: (entered.set(), first_is_done.wait())))
    with one_thread():
        second.start()
        entered.wait()
    first_is_done.set()
    second.join()
    assert threads() == two_threads


FRESH = """
import os, numpy, evenhand as eh
from threadpoolctl import threadpool_info
from benchmarks.books import FACTORS, ROLES, simulate

def running():
    return len(os.listdir("/proc/self/task"))

book = eh.Portfolio(simulate(numpy.random.default_rng(0), 1_000, frequency=0.3), **ROLES, factors=FACTORS)
eh.checks.proxy(book, model="boosting")
assert running() < 100, running()
assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"} == {100}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It looks into /proc.")
def test_a_library_that_is_first_imported_in_a_job_starts_no_threads():
    """OpenMP starts its threads when they are first needed, and keeps them."""
    pools = {"OMP_NUM_THREADS": "100", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", FRESH], env=os.environ | pools | paths, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_any_check_runs_on_one_thread(two_threads, rows, monkeypatch):
    portfolio, seen, collect = book(rows), set(), pl.LazyFrame.collect_batches

    def watched(query, **options):
        seen.update(threads())
        return collect(query, **options)

    monkeypatch.setattr(pl.LazyFrame, "collect_batches", watched)
    eh.checks.balance(portfolio)
    assert seen == {("blas", 1), ("openmp", 1)}
    assert threads() == two_threads
