"""Totals and notes below a table, which must never be counted as policies."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw

from evenhand.data.numbers import MARKS, lenient, readings
from evenhand.data.table import LINE, Table, key
from evenhand.data.text import MISSING_WORDS, fold
from evenhand.engine.backends import collect, summarise
from evenhand.errors import InputError

_TOTAL = r"(?:sub-? ?)?(?:totals?|totaal|totale|totalt|totaux)|sum|summe|summa|somme|suma|gesamt\w*|average|mean"
_TOTALS_LABEL = re.compile(rf"(?:{_TOTAL})\b.*|.*\b(?:total|subtotal|ergebnis)\W*|all|count")
_MOST_ROWS = 50


def is_totals_label(cell: str) -> bool:
    return bool(_TOTALS_LABEL.fullmatch(fold(cell)))


def is_subtotal_label(label: str) -> bool:
    """Whether a group's label is what a spreadsheet writes on a subtotal, such as `F Total`."""
    return bool(re.fullmatch(r"(?:.* |sub-?)?total:?", fold(label)))


def is_footnote(cells: Sequence[str]) -> bool:
    """Whether a row is words and nothing else, such as `Source: policy system`. A cut-off row is not."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    has_number = any(readings(cell) for cell in filled)
    return not has_number and bool(cells[0].strip()) and (" " in filled[0] or not re.search(r"\d", filled[0]))


def without_foot(table: Table, numbers: Sequence[int], labels: Sequence[int]) -> Table:
    """The table without the totals and notes at its foot, each recorded in its notes.

    `numbers` and `labels` are the positions of the columns that a policy fills with figures and with groups.
    """
    if LINE not in table.frame.collect_schema():
        return table
    tail = collect(nw.from_native(table.frame.to_native().tail(_MOST_ROWS)))
    notes = []
    for row in tail.reverse().iter_rows(named=True):
        above = replace(table, frame=table.frame.filter(nw.col(LINE) < row[LINE]))
        kind = _kind(above, row, numbers, labels)
        if kind is None:
            break
        notes.append(f"{table.position.capitalize()} {row[LINE]}, below the table, is {kind}.")
        table = above
    return replace(table, notes=(*reversed(notes), *table.notes))


def _kind(above: Table, row: dict[str, Any], numbers: Sequence[int], labels: Sequence[int]) -> str | None:
    """What a last row is, if it is not a policy."""
    cells = {name: _shown(value) for name, value in row.items() if name != LINE}
    filled = {name: cell for name, cell in cells.items() if cell}
    is_named = any(is_totals_label(cell) and not _occurs(above, name, cell) for name, cell in filled.items())
    groups = [key(at) for at in labels if key(at) in filled]
    if not filled or any(_occurs(above, name, filled[name]) for name in groups):
        return None
    if is_named and (labels or len(filled) < len(cells)):
        return "a total"
    if len(filled) == 1 and len(cells) > 2 and is_footnote(list(filled.values())):
        return "a note"
    figures = {key(at): readings(cells[key(at)]) for at in numbers}
    return "a total" if _adds_up(above, row[LINE], figures) else None


def _shown(value: object) -> str:
    return "" if value is None or fold(str(value)) in MISSING_WORDS else str(value).strip()


def _occurs(above: Table, name: str, cell: str) -> bool:
    column = nw.col(name)
    if above.frame.collect_schema()[name].is_numeric():
        same = column == float(cell)
    else:
        same = column.cast(nw.String).str.strip_chars().str.to_lowercase() == cell.lower()
    # An ordinary label is among the first rows, which spares a pass over all of them.
    return any(summarise(rows, found=same.any())["found"] for rows in (above.frame.head(1000), above.frame))


def _adds_up(above: Table, line: int, figures: dict[str, list[float]]) -> bool:
    """Whether a row with no known group holds the sum of a column. One that only looks like it is refused."""
    towering = False
    for name, candidates in figures.items():
        for value, column in _each_reading(above, name, candidates):
            body = summarise(above.frame, total=column.sum(), most=column.max(), parts=(column > 0).sum())
            if body["parts"] and body["parts"] >= 3:
                if abs(value - body["total"]) <= 0.002 * abs(value) + 0.5 * (abs(value) >= 100):
                    return True
                towering |= body["parts"] >= 20 and value > max(10 * body["most"], body["total"] / 2)
    if towering:
        raise InputError(
            f"{above.position.capitalize()} {line} of {above.title} looks like a total, since it has no known "
            "group and far larger figures than any other, but it is not the sum of the rows above. Delete it "
            "if it is a total; fill in its group if it is a policy."
        )
    return False


def _each_reading(above: Table, name: str, candidates: list[float]) -> list[tuple[float, nw.Expr]]:
    if above.frame.collect_schema()[name].is_numeric():
        return [(value, nw.col(name).cast(nw.Float64).fill_nan(None)) for value in candidates]
    return [(value, lenient(nw.col(name), mark)) for value in candidates for mark in MARKS]
