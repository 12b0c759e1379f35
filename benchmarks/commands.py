"""Races whole commands against each other, and against the first version, unpacked from this checkout's history."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from benchmarks.books import RATED_ROLES, fully_rated
from benchmarks.timing import Race
from evenhand.book.examples import MOTOR_ROLES, motor_book
from evenhand.io.settings import as_toml

FIRST_VERSION = "e06a37e"
_ROOT = Path(__file__).parents[1]
_JOBS = (
    ("audit {}", 5_000, "csv", 2),
    ("audit {}", 200_000, "csv", 3),
    ("audit {}", 2_000_000, "parquet", 4),
    ("audit {}", 2_000_000, "csv", 3),
    ("correct {} --method discrimination-free", 200_000, "csv", 4),
    ("audit {} --profile uk --pdf --workbook", 200_000, "csv", 4),
    ("compare {}", 200_000, "csv", 5),
    ("compare {} --all", 200_000, "csv", 5),
    ("quote correction.json {}", 2_000_000, "csv", 3),
)
"""Each command, the rows and format of its book, and how many times as fast it must be."""


def commands():
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        archive = subprocess.check_output(["git", "archive", FIRST_VERSION, "src"], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as first:
            first.extractall(folder, filter="data")
        ours, theirs = (partial(_run, folder, source) for source in (_ROOT / "src", folder / "src"))
        _prepare(folder, ours, theirs)
        for command, rows, ending, target in _JOBS:
            words = command.format(f"{rows}.{ending}").split()
            job = f"`{command.replace(' {}', '')}`, {rows:,} rows of {'CSV' if ending == 'csv' else 'Parquet'}"
            # The first version always tried every option.
            runs = partial(ours, *words), partial(theirs, *(word for word in words if word != "--all"))
            yield Race(job, "the first version", *runs, _agree, target, repeats=3 if rows < 10_000 else 1)


def reviewing():
    """A review against the audit of the same book, in the processor time of the whole commands."""
    books = {
        "the rated book": (fully_rated(np.random.default_rng(0), 200_000), RATED_ROLES),
        "the motor demo": (motor_book(200_000), MOTOR_ROLES),
    }
    for name, (rows, roles) in books.items():
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            (folder / "roles.toml").write_text(as_toml(roles))
            rows.write_csv(folder / "book.csv")
            runs = (partial(_run, folder, _ROOT / "src", command, "book.csv") for command in ("review", "audit"))
            job = f"`review` with its PDF and workbook, 200,000 policies of {name}"
            yield Race(job, "`audit`", *runs, _agree, target=1 / 3, repeats=2, clock=_time_of_commands)


def _time_of_commands():
    used = os.times()
    return used.children_user + used.children_system


def _prepare(folder, ours, theirs):
    (folder / "roles.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in RATED_ROLES.items()))
    for rows in {rows for _, rows, _, _ in _JOBS}:
        book = fully_rated(np.random.default_rng(0), rows)
        book.write_csv(folder / f"{rows}.csv")
        book.write_parquet(folder / f"{rows}.parquet")
    # Both quote from one correction, which only the first version can write for both. That also compiles its source.
    fitted = theirs("correct", "200000.parquet", "--method", "discrimination-free")
    (fitted / "correction.json").rename(folder / "correction.json")
    ours("audit", "5000.csv")


def _run(folder, source, command, *words):
    """The folder that the command wrote into."""
    out, roles = Path(tempfile.mkdtemp(dir=folder)), ["--config", "roles.toml"] * (command != "quote")
    arguments = [sys.executable, "-m", "evenhand", command, *words, *roles, "--out", out]
    subprocess.run(arguments, cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}, check=True, capture_output=True)
    return out


def _agree(*folders):
    """The models differ between the versions, so only sums and quotes are compared."""

    def figures(folder):
        if (folder / "quotes.csv").exists():
            return pl.read_csv(folder / "quotes.csv", columns=["fair_price"]).to_series()
        findings = json.loads((folder / "result.json").read_text(encoding="utf-8"))["findings"]
        ratios = [f for f in findings if f["metric"] == "relative_actual_to_expected" and not f["segment"]]
        return next((f for f in ratios if f["scenario"] == "today"), ratios[0])["estimate"]

    assert_allclose(*map(figures, folders), rtol=1e-9)
