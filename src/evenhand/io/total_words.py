"""The words by which a cell says that its row is a total or a note."""

import re
from collections.abc import Sequence

from evenhand.io.numbers import readings
from evenhand.io.text import fold

_TOTAL = r"(?:sub-? ?|grand )?(?:totals?|totaal|totale|totalt|totaux)|sum|summe|summa|somme|suma|gesamt\w*|average|mean"
LABEL = rf"(?i)^\s*(?:{_TOTAL}|all|count)[\s:]*$"
"""A cell that says "Total" or the like and nothing else."""
HINT = rf"(?i)^\s*(?:(?:{_TOTAL})\b|(?:all|count)[\s:]*$)|(?:total|ergebnis)\W*$"
"""A cell that may head a total, but may as well be a name, such as `Total Care`."""
SUBTOTAL = r"(?i)(?:^\s*(?:sub-?)?| )total:?\s*$"
CAPTION = r"^\s*[^\s:0-9][^:0-9]*:(?:\s|$)"
"""The start of a note, such as `Source: policy system`."""


def is_subtotal_label(label: str) -> bool:
    """Whether a group's label is what a spreadsheet writes on a subtotal, such as `F Total`."""
    return bool(re.search(SUBTOTAL, fold(label)))


def is_announced(cell: str) -> bool:
    """Whether a row's first cell says that it is a total or a note."""
    return bool(re.search(LABEL, cell) or re.search(CAPTION, cell))


def is_footnote(cells: Sequence[str]) -> bool:
    """Whether a row is one cell of words, such as `Confidential`. A cut-off row is not."""
    first, *rest = (cell.strip() for cell in cells)
    return bool(first) and not any(rest) and not readings(first) and (" " in first or not re.search(r"\d", first))
