"""The examples in the manual and in each command's help run, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from benchmarks.books import REAL_BOOKS, simulate
from evenhand.book.examples import invented_people
from evenhand.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """The page's commands, but for those that name a cluster."""
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("evenhand ") and "--spark" not in line]


@pytest.fixture
def run(cli, real):
    """Runs a command in a folder that has the files which the manual speaks of, and its config file."""
    rng = np.random.default_rng(0)
    rows = simulate(rng, 3_000, frequency=0.3).rename({"price": "premium", "loss": "claims", "group": "sex"})
    rows = rows.with_columns(pl.col("sex").replace({"a": "F", "b": "M"}), tract=pl.col("holder") % 40)
    rows = rows.with_columns(p_black=pl.col("tract") / 50, income=pl.col("age") * 500, chance=rng.random(len(rows)))
    rows = rows.with_columns(risk=pl.col("chance"), happened=pl.col("chance") > rng.random(len(rows)))
    for name in ("book", "renewals", "people", "forecasts"):
        rows.write_csv(f"{name}.csv")
    people = invented_people(rng, len(rows)).select(last="surname", first="first_name", zip="zip_code")
    rows.with_columns(people).write_csv("named.csv")
    eh.underwriting_book(100).write_csv("applicants.csv")
    Path("roles.toml").write_text(examples(ROOT / "docs/audit.md", "toml")[0])
    Path("australia.toml").write_text(
        "".join(f"{k} = {json.dumps(v)}\n" for k, v in REAL_BOOKS["ausprivauto0405"].items())
    )
    fix = eh.Wasserstein().fit(eh.Portfolio(rows, price="premium", protected=["sex"]))
    fix.save("evenhand-correct/correction.json")

    def call(line):
        words = shlex.split(line.partition(" > ")[0], comments=True)[1:]
        for name in (word for word in words if re.fullmatch(r"\w+\.parquet", word)):
            pl.read_parquet(real(name.removesuffix(".parquet"))).sample(6_000, seed=0).write_parquet(name)
        done = cli(*words)
        assert done.status == 0, f"{line}\n{done.err}"
        return done.out

    return call


@pytest.mark.parametrize("page", sorted(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, run, request):
    request.getfixturevalue("short_demo" if page.name == "underwriting.md" else "first_step_of_demo")
    assert all(run(line) for line in commands(page))


def test_each_commands_example_runs(run):
    shown = [re.search(r"Example: `(.*)`", command.__doc__)[1] for command in COMMANDS]
    assert [line.split()[1] for line in shown] == [command.__name__ for command in COMMANDS]
    in_the_manual = {line for page in PAGES for line in commands(page)}
    assert all(run(line) for line in shown if line not in in_the_manual)


@pytest.mark.parametrize("page", sorted(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
