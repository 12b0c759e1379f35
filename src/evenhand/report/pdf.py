"""A document as a PDF. It reaches a fixed Typst template as JSON, so no text of the user's is ever Typst source."""

import json
from importlib import resources
from importlib.util import find_spec

from evenhand.errors import missing_extra
from evenhand.report.charts import to_svg
from evenhand.report.document import (
    Badge,
    Block,
    Bullets,
    Cell,
    Chart,
    Document,
    Form,
    Grid,
    Number,
    Paragraph,
    legible,
)


def require_typst() -> None:
    if find_spec("typst") is None:
        raise missing_extra("Writing a PDF", "pdf")


def to_pdf(document: Document) -> bytes:
    require_typst()
    import typst

    data = {
        "title": legible(document.title),
        "subject": legible(document.subject),
        "verdict": _cell(Badge(document.verdict)) if document.verdict else None,
        "headline": legible(document.headline),
        "summary": _section("What was found", *document.summary),
        "sections": [_section(section.title, *section.blocks) for section in document.sections if section.blocks],
    }
    template = resources.files("evenhand.report").joinpath("templates/report.typ").read_bytes()
    return typst.compile(template, format="pdf", sys_inputs={"report": json.dumps(data)})


def _section(title: str, *blocks: Block) -> dict[str, object]:
    return {"title": legible(title), "blocks": [{"kind": type(block).__name__, **_block(block)} for block in blocks]}


def _block(block: Block) -> dict[str, object]:
    match block:
        case Paragraph():
            return {"text": legible(block.text)}
        case Bullets():
            return {"items": [*map(legible, block.items)]}
        case Form():
            return {"fields": [*map(legible, block.fields)]}
        case Chart():
            return {"caption": legible(block.caption), "svg": to_svg(block.spec)}
        case Grid():
            columns = [
                {"title": legible(title), "numeric": block.is_numeric(at), "cells": [_cell(r[at]) for r in block.rows]}
                for at, title in enumerate(block.header)
            ]
            return {"caption": legible(block.caption), "columns": columns, "notes": [*map(legible, block.notes)]}


def _cell(cell: Cell) -> dict[str, object]:
    verdict = cell.verdict if isinstance(cell, Badge) else None
    return {"text": legible(str(cell)), "verdict": verdict, "unbroken": isinstance(cell, Badge | Number)}
