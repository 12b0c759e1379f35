import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import evenhand as eh
from evenhand.reporting.writing import document
from support import audit, one, small, unavailable

HOSTILE = '<script>alert(1)</script><img src="x.png">{{ 7*7 }}'


@pytest.fixture
def browse(tmp_path):
    """Opens a result's report in Chromium, and returns the page, its requests and its complaints."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("Chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))

        def browse(result):
            url = eh.write_report(result, tmp_path / "report.html").as_uri()
            page.goto(url)
            return page, [request for request in requests if request != url], complaints

        yield browse


def test_the_report_shows_its_charts_offline_and_labels_stay_text(browse, rows):
    hostile = rows.with_columns(pl.col("group").replace({"a": HOSTILE, "b": "constructor"}).alias("<b>"))
    page, requests, complaints = browse(audit(hostile, protected=["<b>"], factors=["region"], accountable=["cover"]))
    charts = page.locator("figure svg").all()
    assert len(charts) >= 6
    for chart in charts:
        assert chart.bounding_box()["width"] > 300
        assert chart.locator(".mark-symbol path").count() >= 1
    assert (requests, complaints) == ([], [])
    assert page.locator("script, img, b").count() == 0
    assert HOSTILE in page.locator(".headline").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_fits_a_phone_folds_its_detail_and_prints_whole(browse, rows):
    page, _, _ = browse(audit(rows, "calibration", "balance", factors=["region"]))
    page.set_viewport_size({"width": 375, "height": 700})
    for link in page.locator("nav a").all():
        assert page.locator(f"{link.get_attribute('href')} h2").inner_text() == link.inner_text()
    tables = page.locator("table")
    assert not tables.last.is_visible()
    page.emulate_media(media="print")
    assert tables.evaluate_all("all => all.every(table => table.checkVisibility())")
    page.emulate_media(media="screen")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_sentences_carry_the_figures_of_their_findings(rows):
    result = audit(rows, "calibration")
    found, report = one(result, "relative_actual_to_expected", group="a"), document(result)
    assert report.points[0].startswith(
        f"People whose group is a pay {1 / found.estimate - 1:.0%} more than the rest for the same losses "
        f"(95% interval: {1 / found.high - 1:.0%} to {1 / found.low - 1:.0%} more). Flagged"
    )
    assert f"{round(found.at_stake, -3):,.0f} of premium" in report.headline


def test_small_cells_are_withheld_from_the_report_but_not_the_table(tmp_path):
    rows = small([100.0] * 60 + [7777.0] * 3, [0, 90] * 30 + [0] * 3, ["a"] * 30 + ["b"] * 30 + ["c"] * 3)
    result = audit(rows, "calibration", "independence", profile="solidarity")
    page = re.sub("<[^>]*>", "", eh.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8"))
    assert one(result, "mean_price", group="c").estimate == 7777
    assert "withheld" in page
    assert not re.search(r"7,777|77\.77|7,677", page)


@pytest.mark.parametrize("change", [{"loss": 0.0}, {"group": pl.lit("a")}, {"price": 0.0}, {"loss": -pl.col("loss")}])
def test_a_book_with_nothing_to_judge_still_has_a_report(rows, tmp_path, change):
    result = audit(rows.head(400).with_columns(**change), factors=["region"], accountable=["cover"])
    page = eh.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.verdict == "not_assessed"
    assert "Nothing that it judges could be measured" in page
    assert not re.search(r"\b(nan|None|inf)\b", re.sub("<[^>]*>", " ", page))


def test_reports_never_say_fair_or_compliant(rows, tmp_path):
    page = eh.write_report(audit(rows), tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(fair|compliant)\b", page, re.IGNORECASE)
