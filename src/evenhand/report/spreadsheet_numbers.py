"""A report's figures as a spreadsheet holds them: a number, and a format that shows it as the report does."""

import math
import re

from evenhand.report.document import Cell, Grid, Number

_FIGURE = r"[+−-]?\d[\d,]*(?:\.\d+)?%?"
_WITH_UNIT = re.compile(rf"({_FIGURE})( points| ★)?")
_INTERVAL = re.compile(rf"({_FIGURE}) (?:to ({_FIGURE})|or more)")


def stored(number: Number) -> tuple[float, str] | None:
    """The value and its number format, or nothing for words such as "withheld"."""
    value = number.value
    if not (match := _WITH_UNIT.fullmatch(number.text)):
        if value is None or not math.isfinite(value) or not number.text:
            return None
        return value, '[<0.001]"<0.001";0.000' if number.text == "<0.001" else "General"
    figure, unit = match.groups()
    digits, scale = figure.rstrip("%").replace(",", "").replace("−", "-"), 100 if "%" in figure else 1
    decimals = len(digits.partition(".")[2])
    # An effect kept in logs is printed as a percentage. A cell must hold the quantity that it shows.
    if value is None or not math.isclose(value * scale, float(digits), abs_tol=0.51 * 10**-decimals):
        value = float(digits) / scale
    form = "#,##" * ("," in figure) + f"{0:.{decimals}f}" + "%" * (scale == 100) + (f'"{unit}"' if unit else "")
    return value, f"+{form};-{form};{form}" if figure.startswith("+") else form


def with_interval_ends(grid: Grid) -> Grid:
    """The table with each column of intervals as two, since a cell holds one number."""
    split = {at for row in grid.rows for at, cell in enumerate(row) if len(_ends(cell)) == 2}
    header = [
        title + end for at, title in enumerate(grid.header) for end in ((", from", ", to") if at in split else ("",))
    ]
    rows = [
        [part for at, cell in enumerate(row) for part in ([*_ends(cell), ""][:2] if at in split else [cell])]
        for row in grid.rows
    ]
    return Grid(grid.caption, header, rows, grid.notes)


def _ends(cell: Cell) -> list[Cell]:
    if isinstance(cell, Number) and (match := _INTERVAL.fullmatch(cell.text)):
        return [Number(None, match[1]), Number(None, match[2] or "or more")]
    return [cell]
