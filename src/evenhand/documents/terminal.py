"""A document's summary on one screen."""

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from evenhand.documents.blocks import Badge, Cell, Document, Grid
from evenhand.wording import printable

_COLOURS = {"flagged": "red", "within_tolerance": "green", "inconclusive": "yellow", "not_assessed": "default"}
_MOST_POINTS = 3


def show_summary(document: Document, console: Console) -> None:
    title = _text(f"{document.title}: {document.subject}")
    if document.verdict:
        title = Text.assemble(_text(Badge(document.verdict)), "   ", title)
    console.print(title, _text(document.headline), "", sep="\n")
    points = Table.grid(padding=(0, 1))
    for point in document.points[:_MOST_POINTS]:
        points.add_row("-", _text(point))
    if len(document.points) > _MOST_POINTS:
        points.add_row("-", "More is in the report.")
    parts: list[RenderableType] = [points] if document.points else []
    if document.overview:
        parts.append(_table(document.overview))
    for part in parts:
        console.print(part)
        console.print()
    for caveat in document.caveats:
        console.print(_text(caveat))


def _text(cell: Cell) -> Text:
    """A `Text` is printed as it is, where a plain string would be read as markup."""
    return Text(printable(str(cell)), style=f"bold {_COLOURS[cell.verdict]}" if isinstance(cell, Badge) else "")


def _table(grid: Grid) -> Table:
    # Columns of prose would wrap, and push the summary off the screen.
    kept = [at for at in range(len(grid.header)) if at == 0 or not all(isinstance(r[at], str) for r in grid.rows)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for at in kept:
        table.add_column(_text(grid.header[at]), justify="right" if grid.is_numeric(at) else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(_text(row[at]) for at in kept))
    return table
