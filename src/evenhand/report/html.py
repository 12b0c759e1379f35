"""A document as one HTML file that needs no script, font or network."""

import jinja2
from markupsafe import Markup

from evenhand.report.charts import to_svg
from evenhand.report.document import Badge, Document
from evenhand.wording import printable


def to_html(document: Document, template: str = "report.html") -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Vega escapes the text in its own output.
    pages.filters["svg"] = lambda spec: Markup(to_svg(spec))
    pages.filters["kind"] = lambda block: type(block).__name__
    return printable(pages.get_template(template).render(document=document, Badge=Badge))
