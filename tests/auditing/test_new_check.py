import runpy
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.auditing.checks.registry import CHECKS
from support import audit, small

PROFILE = """
holds = "groups stay equally long"
limit = [{ checks = ["stay"], metric = "stay_ratio", within = 1.1, source = "Our own" }]
"""


@pytest.fixture
def example_check():
    runpy.run_path(str(Path(__file__).with_name("example_check.py")))
    yield
    del CHECKS["stay"]


def test_a_check_with_its_wording_and_its_chart_is_one_file(example_check, tmp_path):
    (tmp_path / "ours.toml").write_text(PROFILE)
    rows = small(100.0, 0.0, ["a"] * 20 + ["b"] * 20, years=[1.0] * 20 + [0.25] * 20)
    eh.write_report(audit(rows, outcome=None, profile=tmp_path / "ours.toml"), tmp_path / "report.html")
    summary, section = (tmp_path / "report.html").read_text(encoding="utf-8").rsplit("Who stays longest?", 1)
    assert "People whose group is a stay 1.60 times as long as everyone." in summary  # 1 over a mean of 0.625.
    assert "Ratio to the whole book" in section.split("<svg")[1].split("</svg>")[0]
