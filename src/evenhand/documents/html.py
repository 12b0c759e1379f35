"""A document as one HTML file that needs no script, font or network."""

import jinja2

from evenhand.documents.blocks import Badge, Document
from evenhand.wording import printable


def to_html(document: Document, template: str = "report.html") -> str:
    return page(template, document=document, Badge=Badge)


def page(template: str, **content: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("evenhand.documents"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["kind"] = lambda block: type(block).__name__
    return printable(pages.get_template(template).render(**content))
