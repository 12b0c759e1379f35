"""Finds the header below any title or notes: it is the row that holds the columns the user named."""

from collections.abc import Sequence
from typing import NamedTuple

from evenhand.errors import InputError
from evenhand.io.text import fold, trim

HEAD_ROWS = 200
"""The header is sought in this many rows."""
MOST_COLUMNS = 5_000


class Header(NamedTuple):
    row: int
    names: tuple[str, ...]
    named: int
    """How many of the user's names it holds."""


def find_header(rows: Sequence[Sequence[str | None]], names: Sequence[str], title: str) -> Header:
    """The first row with the most of `names`. If none has any, the first row about as full as the fullest."""
    cells = [[trim(cell or "") for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in cells]
    if not any(filled):
        raise InputError(f"There is no header in the first {HEAD_ROWS} rows of {title}: they are empty.")
    wanted = {fold(name) for name in names}
    named = [len(wanted & {fold(cell) for cell in row}) for row in cells]
    if max(named):
        # A note above the table may quote the only name given, so of equals take a full row.
        row = max(range(len(cells)), key=lambda at: (named[at], filled[at] > max(filled) / 2, -at))
    else:
        row = next(at for at, number in enumerate(filled) if number > max(filled) * 0.7)
    if len(cells[row]) > MOST_COLUMNS:
        raise InputError(f"{title} has {len(cells[row]):,} columns, and the limit is {MOST_COLUMNS:,}.")
    return Header(row, tuple(cells[row]), named[row])
