"""A command that has the process to itself draws its charts in a second one."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from evenhand.documents import charts
from evenhand.documents.drawing import drawing_apart, to_svg
from support import OPTIONS

SCRIPT = """
import atexit, sys
from evenhand.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def test_the_report_is_the_same_and_no_writer_is_loaded_in_vain(cli, rows, tmp_path):
    rows.with_columns(rows["group"].replace("a", "Жук\n<b>")).write_parquet("book.parquet")
    # The second process must not take a user's file for a library.
    (tmp_path / "vl_convert.py").write_text("raise SystemExit(7)")
    command = ["audit", "book.parquet", *OPTIONS, "--check", "calibration", "--out"]
    run = subprocess.run([sys.executable, "-P", "-c", SCRIPT, *command, "apart"], capture_output=True, check=True)
    assert cli(*command, "within").status == 0
    apart, within = ((tmp_path / name / "report.html").read_bytes() for name in ("apart", "within"))
    assert (apart, run.stderr, b"<svg" in apart) == (within, b"", True)
    loaded = set(run.stdout.split())
    assert b"jinja2" in loaded
    assert not {b"vl_convert", b"xlsxwriter", b"typst"} & loaded


def test_the_end_of_the_second_process_is_an_error_and_no_closed_pipe():
    with drawing_apart():
        for spec in ({"mark": "no such mark"}, charts.bar_plot([("a", 1, "1")], "Size")):
            with pytest.raises(RuntimeError, match="draws the charts ended with status 1") as raised:
                to_svg(spec)
            assert raised.value.__context__ is None


def test_quote_gives_the_same_prices_and_does_not_load_scipy_in_vain(cli, tmp_path):
    samples = Path(__file__).parents[1] / "samples" / "corrections-1"
    pl.DataFrame(json.loads((samples / "prices.json").read_text())["rows"]).write_csv("new.csv")
    command = ["quote", samples / "discrimination-free.json", "new.csv", "--out"]
    run = subprocess.run([sys.executable, "-c", SCRIPT, *command, "apart"], capture_output=True, check=True)
    assert cli(*command, "within").status == 0
    assert (tmp_path / "apart" / "quotes.csv").read_bytes() == (tmp_path / "within" / "quotes.csv").read_bytes()
    assert not {b"scipy.special._ufuncs", b"scipy.sparse._base"} & set(run.stdout.split())
