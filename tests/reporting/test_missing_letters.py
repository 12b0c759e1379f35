"""Typst is given only its own fonts here, so the machine's do not matter."""

import re
import shutil
import subprocess
from functools import partial

import pytest
import typst

import evenhand as eh
from evenhand.documents import charts
from evenhand.documents.blocks import Chart, Document, Grid, Section
from evenhand.documents.pdf import to_pdf
from evenhand.results.findings import Finding
from support import unavailable


@pytest.fixture(autouse=True)
def few_fonts(monkeypatch):
    monkeypatch.setattr(typst, "compile", partial(typst.compile, ignore_system_fonts=True))


def read(pdf):
    program = shutil.which("pdftotext") or unavailable("Poppler's pdftotext is not on PATH")
    text = subprocess.run([program, "-layout", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    return " ".join(text.split())


def report(first, second):
    ratios = [(f"chart {label}", Finding("check", "ratio", estimate=1.1)) for label in (first, second)]
    blocks = [
        Grid("Rates", ["Group", "Rate"], [[first, "low"], [second, "high"]]),
        Chart("Ratios", charts.interval_plot(ratios, "Ratio")),
    ]
    return Document(
        "Audit", "A book", None, f"{first} pays more than {second}.", [], None, [], [Section("All", blocks)]
    )


@pytest.mark.parametrize(("first", "second"), [("女性", "男性"), ("ผู้หญิง" * 3 + "ก", "ผู้หญิง" * 3 + "ข")])
def test_groups_without_a_font_are_told_apart_in_text_tables_and_charts(first, second):
    with pytest.warns(eh.EvenhandWarning, match=f'without a font for 2 words.*Install a font for "{first}"'):
        text = read(to_pdf(report(first, second)))
    for words in (
        "[word 1] pays more than [word 2].",
        "[word 1] low [word 2] high",
        "chart [word 1]",
        "chart [word 2]",
    ):
        assert words in text
    listed = text.rpartition("What each number stands for")[2]
    assert "".join(chr(int(code, 16)) for code in re.findall(r"U\+(\w+)", listed)) == first + second


def test_letters_that_a_font_has_stay_as_they_are():
    text = read(to_pdf(report("Жук", "Łódź")))
    assert "Жук pays more than Łódź." in text
    assert "[word" not in text


def test_the_command_warns_in_a_sentence(cli):
    run = cli("insure", "--quote", "비=0.6", "--quote", "not 비=0.5", "--pdf")
    assert run.status == 0
    assert run.err.startswith("Warning: The PDF was written without a font for 1 word.")
