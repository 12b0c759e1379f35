"""Results as files."""

import json
import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evenhand.documents.blocks import Document
from evenhand.documents.html import to_html
from evenhand.documents.pdf import to_pdf
from evenhand.errors import InputError, require
from evenhand.files import Content, write_files
from evenhand.report.allocation import allocation_document
from evenhand.report.audit import audit_document
from evenhand.report.comparison import comparison_document
from evenhand.report.corrections import correction_document
from evenhand.report.explanation import explanation_document
from evenhand.report.insurance import insurance_document
from evenhand.report.market import market_document
from evenhand.report.pool import pool_document
from evenhand.report.thresholds import thresholds_document
from evenhand.wording import listing
from evenhand.workflows.result import Result

FORMATS = (".html", ".pdf", ".xlsx", ".json")
_DOCUMENTS: dict[str, Callable[[Result], Document]] = {
    "audit": audit_document,
    "correct": correction_document,
    "compare": comparison_document,
    "explain": explanation_document,
    "allocate": allocation_document,
    "pool": pool_document,
    "simulate": market_document,
    "insure": insurance_document,
}


def document(result: Result) -> Document:
    """The report of a result, in no format yet."""
    require(isinstance(result, Result), "The result", "what a job such as eh.audit returns", result)
    result = result.circulated
    if result.settings.get("method") == "thresholds":
        return thresholds_document(result)
    return _DOCUMENTS[result.command](result)


def to_json(result: Result, *, small_cells: bool = False) -> str:
    return json.dumps(result.to_dict(small_cells=small_cells), indent=1, allow_nan=False, default=str) + "\n"


def render(result: Result, suffixes: Collection[str], *, small_cells: bool = False) -> dict[str, Content]:
    """The content of a file for each of some `FORMATS`. Only the JSON can hold small cells."""
    if set(suffixes) == {".json"}:
        return {".json": to_json(result, small_cells=small_cells)}
    report = document(result)
    contents: dict[str, Content] = {}
    # Typst works without Python's lock, as Vega does in another process, so a second thread gets on meanwhile.
    with ThreadPoolExecutor(1) as beside:
        drawn = beside.submit(lambda: [chart.svg for chart in report.charts])
        later = {suffix: beside.submit(write, report) for suffix, write in _BESIDE.items() if suffix in suffixes}
        if ".json" in suffixes:
            contents[".json"] = to_json(result, small_cells=small_cells)
        drawn.result()
        if ".pdf" in suffixes:
            contents[".pdf"] = to_pdf(report)
        return contents | {suffix: written.result() for suffix, written in later.items()}


def _to_workbook(report: Document) -> bytes:
    from evenhand.documents.workbook import to_workbook

    return to_workbook(report)


_BESIDE: dict[str, Callable[[Document], Content]] = {".html": to_html, ".xlsx": _to_workbook}


def write_report(result: Result, path: str | os.PathLike[str], *, small_cells: bool = False) -> Path:
    """Write a result as `.html`, `.pdf`, `.xlsx` or `.json`, by the ending of `path`.

    The file is written whole or not at all. A PDF needs the `pdf` extra. With `small_cells`, the JSON holds the
    figures of under 10 people too.
    """
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f'A report\'s name must end in {listing(FORMATS, last="or")}, and "{path.name}" does not.')
    (content,) = render(result, [path.suffix.lower()], small_cells=small_cells).values()
    write_files(path.parent, {path.name: content}, inputs=result.scope.paths)
    return path
