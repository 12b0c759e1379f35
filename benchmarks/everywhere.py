"""Times every job beside the reading of its input, and prints the tables of docs/performance.md. It needs Linux.

    python -m benchmarks.everywhere [TABLE ...] [--job NAME ...] [--rows NUMBER]

Each table varies one thing. The exit status is 1 if a job fails, or if ten times the rows take over ten times as long.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

import evenhand as eh
from benchmarks.home_books import SHAPES, home_book
from evenhand.book.examples import invented_people
from evenhand.io.settings import as_toml

PRICES = {"price": "price", "outcome": "loss", "exposure": "years"}
DECISIONS = {"score": "chance", "threshold": 0.1, "adverse": True, "outcome": "claimed"}
SIZES, MOST_IN_WORKBOOK = (5_000, 200_000, 2_000_000), 1_000_000


class Job(NamedTuple):
    """`call` takes the book, or with no `roles` the source and the shape's roles. `words` are the command's."""

    call: Callable
    words: str | None = None
    roles: dict | None = PRICES


def _correcting(method, correction):
    return Job(lambda book: eh.correct(book, correction()), f"correct BOOK --method {method}")


def _classifier():
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_pipeline(encoder, HistGradientBoostingClassifier(max_iter=20))


def _quote(source, roles):
    return eh.load("correction.json").transform(source)


def _allocate(source, roles):
    return eh.allocate(source, need="chance", gain=0.05, places=100, protected=roles["protected"])


def _infer_race(source, roles):
    return eh.infer_race("people.parquet", surname="surname", first_name="first_name", zip_code="zip_code")


def _elasticity(source, roles):
    return eh.fit_elasticity(source, lapse="claimed", offered="price", benchmark="factor3")


def _time_insured(book):
    return eh.group_ratio(book, "years_ratio", "years")


def _by_age(rows):
    return 200 + 2.0 * rows["factor2"]


JOBS = {
    "Portfolio": Job(lambda book: book),
    "audit": Job(eh.audit, "audit BOOK"),
    "audit of decisions": Job(eh.audit, "audit BOOK", DECISIONS),
    "review": Job(eh.review, "review BOOK"),
    "explain": Job(eh.explain, "explain BOOK"),
    "compare": Job(eh.compare, "compare BOOK"),
    "discrimination-free": _correcting("discrimination-free", eh.DiscriminationFree),
    "wasserstein": _correcting("wasserstein", eh.Wasserstein),
    "multicalibration": _correcting("multicalibration", eh.Multicalibration),
    "reweighting": _correcting("reweighting", eh.Reweighting),
    "kl-insensitive": _correcting("kl-insensitive", eh.KLInsensitive),
    "marginally-fair": _correcting("marginally-fair", eh.MarginallyFair),
    "responsibility": _correcting("responsibility", eh.Responsibility)._replace(
        roles=PRICES | {"accountable": ["factor1"]}
    ),
    "thresholds": _correcting("thresholds", eh.Thresholds)._replace(roles=DECISIONS),
    "retrain": Job(lambda book: eh.retrain(book, _classifier()), roles=DECISIONS),
    "quote": Job(_quote, "quote correction.json BOOK", None),
    "pool": Job(eh.pool, "pool BOOK"),
    "simulate": Job(eh.simulate, "simulate BOOK"),
    "insure": Job(lambda book: eh.insure(book, [(20, -10)]), "insure BOOK --payoff 20,-10", DECISIONS),
    "allocate": Job(_allocate, "allocate BOOK --need chance --gain 0.05 --places 100 --protected sex", None),
    "benchmark_premiums": Job(eh.benchmark_premiums),
    "actuarially_fair_price": Job(lambda book: eh.actuarially_fair_price(book, ["factor1", "factor4"])),
    "infer_race": Job(_infer_race, roles=None),
    "fit_elasticity": Job(_elasticity, roles=None),
    "group_ratio": Job(lambda book: eh.audit(book, checks=[_time_insured])),
    "sample_rows": Job(eh.sample_rows),
    "label_weights": Job(eh.label_weights, roles=DECISIONS),
    "local_surrogate": Job(lambda book: eh.local_surrogate(book, _by_age, row=1), roles={}),
    "shap_values": Job(lambda book: eh.shap_values(book, _by_age, rows=[1]), roles={}),
}
READERS = {
    "parquet": pl.read_parquet,
    "csv": pl.read_csv,
    "xlsx": lambda path: CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python(),
    "pandas": pl.from_pandas,
}


class Case(NamedTuple):
    rows: int = 200_000
    shape: str = "plain"
    form: str = "parquet"
    from_shell: bool = False


@functools.cache
def _folder(place, rows, shape):
    """It has the book as Parquet."""
    folder = Path(place, f"{shape}-{rows}")
    folder.mkdir()
    home_book(np.random.default_rng(0), rows, SHAPES[shape]).write_parquet(folder / "book.parquet")
    return folder


def _prepared(place, case, job):
    folder = _folder(place, case.rows, case.shape)
    book = folder / f"book.{'parquet' if case.form == 'pandas' else case.form}"
    if not book.exists():
        write = pl.DataFrame.write_csv if case.form == "csv" else pl.DataFrame.write_excel
        write(pl.read_parquet(folder / "book.parquet"), book)
    if job == "infer_race" and not (folder / "people.parquet").exists():
        invented_people(np.random.default_rng(0), case.rows).write_parquet(folder / "people.parquet")
    if job == "quote" and not (folder / "correction.json").exists():
        fitted = eh.DiscriminationFree().fit(eh.Portfolio(book, **PRICES, **SHAPES[case.shape].roles))
        fitted.save(folder / "correction.json")
    return book


def _in_python(book, case, name):
    """In a process that has imported the libraries. With no job, it is the time of reading the input."""
    os.chdir(book.parent)
    warnings.simplefilter("ignore", eh.EvenhandWarning)
    source = pl.read_parquet(book).to_pandas() if case.form == "pandas" else book
    job, roles, start = JOBS.get(name), SHAPES[case.shape].roles, time.perf_counter()
    if job is None:
        READERS[case.form](source)
    elif job.roles is None:
        job.call(source, roles)
    else:
        job.call(eh.Portfolio(source, **job.roles, **roles))
    return time.perf_counter() - start


def _in_shell(book, case, name):
    if job := JOBS.get(name):
        words = ["-m", "evenhand", *job.words.replace("BOOK", book.name).split(), "--out", name]
        if job.roles is not None:
            (book.parent / "roles.toml").write_text(as_toml(job.roles | SHAPES[case.shape].roles))
            words += ["--config", "roles.toml"]
    else:
        words = ["-c", f"import polars; polars.read_{case.form}('{book.name}')"]
    start = time.perf_counter()
    subprocess.run([sys.executable, *words], cwd=book.parent, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


@functools.cache
def seconds(place, case, job=None):
    """None if the job has no such form, or the format cannot hold the book."""
    if (case.from_shell and job and not JOBS[job].words) or (case.form == "xlsx" and case.rows > MOST_IN_WORKBOOK):
        return None
    book = _prepared(place, case, job)
    if case.from_shell:
        return _in_shell(book, case, job)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["evenhand.reporting", "pandas", "sklearn.ensemble"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_in_python, book, case, job).result()


def small_jobs():
    """The functions that take no book, each ready to call. Their time does not grow with the rows."""
    from sklearn.linear_model import PoissonRegressor
    from sklearn.tree import DecisionTreeRegressor

    rows = home_book(np.random.default_rng(0), SIZES[0], SHAPES["plain"])
    book, figures = eh.Portfolio(rows, **PRICES, **SHAPES["plain"].roles), rows.select("factor2", "years").to_numpy()
    result = eh.audit(book)
    eh.DiscriminationFree().fit(book).save("correction.json")
    glm, tree = (model.fit(figures, rows["price"]) for model in (PoissonRegressor(), DecisionTreeRegressor()))
    risk = [0, 100, 400, 0, 150, 600], [0.18, 0.09, 0.03, 0.35, 0.21, 0.14], [*"FFFMMM"]
    loaded = {"reference": {"F": 0.5, "M": 0.5}, "alpha": 0.8, "loading": 0.25}
    return {
        "summary": lambda: eh.summary(result),
        "charts": lambda: eh.charts(result),
        "trends": lambda: eh.trends(result),
        "write_report": lambda: eh.write_report(result, "report.html"),
        "load": lambda: eh.load("correction.json"),
        "relativities": lambda: eh.relativities(glm),
        "tree_path": lambda: eh.tree_path(tree, figures[:1]),
        "insensitive_premium": lambda: eh.insensitive_premium(*risk, **loaded),
        "marginally_fair_premium": lambda: eh.marginally_fair_premium(*risk, **loaded),
        "coherence": lambda: eh.coherence({"A": 0.6, "not A": 0.5}),
        "fairness_tree": lambda: eh.fairness_tree("punitive", concern="innocent"),
        "profiles": eh.profiles,
        "motor_book": eh.motor_book,
        "underwriting_book": eh.underwriting_book,
        "applications": eh.applications,
        "job_seekers": eh.job_seekers,
    }


def print_small(place):
    print("\n| Seconds | First call | Second call |\n|---|--:|--:|")
    with contextlib.chdir(place):
        for name, job in small_jobs().items():
            first, second = timeit.repeat(job, repeat=2, number=1)
            print(f"| {name} | {first:.2g} | {second:.2g} |", flush=True)


def tables(rows):
    """For each, its jobs and the case of each column."""
    formats = {"Parquet": "parquet", "CSV": "csv", "Workbook": "xlsx", "pandas": "pandas"}
    return {
        "sizes": (JOBS, {f"{size:,} rows": Case(size) for size in SIZES}),
        "shapes": (JOBS, {shape.title: Case(rows, name) for name, shape in SHAPES.items()}),
        "shell": (
            [name for name, job in JOBS.items() if job.words],
            {f"{size:,} rows": Case(size, form="csv", from_shell=True) for size in SIZES},
        ),
        # Once a book is open, its format makes no difference to any job.
        "formats": (
            ["Portfolio", "audit", "quote", "allocate"],
            {f"{title}, {size:,}": Case(size, form=form) for title, form in formats.items() for size in SIZES},
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables(0))}, small; all by default"
    )
    parser.add_argument("--job", nargs="+", choices=JOBS, metavar="NAME", help="only these")
    parser.add_argument("--rows", type=int, default=200_000, help="of the books of other shapes")
    given, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as place:
        for name in given.tables or [*tables(0), "small"]:
            if name == "small":
                print_small(place)
                continue
            jobs, cases = tables(given.rows)[name]
            print(f"\n| Seconds | {' | '.join(cases)} |\n|---{'|--:' * len(cases)}|")
            for job in [None, *(job for job in jobs if job in (given.job or jobs))]:
                times = [seconds(place, case, job) for case in cases.values()]
                is_steep = name in ("sizes", "shell") and job is not None and times[2] > 10 * times[1]
                missed |= is_steep
                cells = " | ".join(
                    "" if each is None else f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in times
                )
                print(f"| {job or 'Reading the input'} | {cells} |{' MISSED' * is_steep}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
