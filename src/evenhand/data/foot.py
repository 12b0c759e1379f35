"""Totals and notes among the rows of a table. None may count as a policy, and no policy may be taken for one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw

from evenhand.data.census import Census
from evenhand.data.numbers import lenient, readings
from evenhand.data.table import LINE, Mark, Table, key
from evenhand.data.text import MISSING_WORDS, fold
from evenhand.engine.backends import collect, count_rows, count_true, summarise
from evenhand.errors import InputError

_TOTAL = r"(?:sub-? ?|grand )?(?:totals?|totaal|totale|totalt|totaux)|sum|summe|summa|somme|suma|gesamt\w*|average|mean"
_LABEL = rf"(?i)^\s*(?:{_TOTAL}|all|count)[\s:]*$"
"""A cell that says "Total" or the like and nothing else."""
_HINT = rf"(?i)^\s*(?:(?:{_TOTAL})\b|(?:all|count)[\s:]*$)|(?:total|ergebnis)\W*$"
"""A cell that may head a total, but may as well be a name, such as `Total Care`."""
SUBTOTAL = r"(?i)(?:^\s*(?:sub-?)?| )total:?\s*$"
_CAPTION = r"^\s*[^\s:0-9][^:0-9]*:(?:\s|$)"
"""The start of a note, such as `Source: policy system`."""
_BLANK = rf"(?i)^\s*(?:{'|'.join(map(re.escape, MISSING_WORDS))})\s*$"
_MOST_ROWS = 50
_SAMPLE = 10_000
_FIRST_LABELS, _FEW_LABELS = 200, 4
_MANY = 20
"""A figure does not equal the sum of this many others by chance."""


def is_subtotal_label(label: str) -> bool:
    """Whether a group's label is what a spreadsheet writes on a subtotal, such as `F Total`."""
    return bool(re.search(SUBTOTAL, fold(label)))


def is_announced(cell: str) -> bool:
    """Whether a row's first cell says that it is a total or a note."""
    return bool(re.search(_LABEL, cell) or re.search(_CAPTION, cell))


def is_footnote(cells: Sequence[str]) -> bool:
    """Whether a row is one cell of words, such as `Confidential`. A cut-off row is not."""
    first, *rest = (cell.strip() for cell in cells)
    return bool(first) and not any(rest) and not readings(first) and (" " in first or not re.search(r"\d", first))


def without_foot(table: Table, numbers: Sequence[int], groups: Sequence[int], *, is_priced: bool) -> Table:
    """The table without the totals and notes at its foot, each recorded in its notes.

    `numbers` and `groups` are the positions of the columns that a policy fills with figures and with groups.
    """
    if LINE not in table.frame.collect_schema():
        return table
    tail = collect(nw.from_native(table.frame.to_native().tail(_MOST_ROWS)))
    notes = []
    for row in tail.reverse().iter_rows(named=True):
        above = replace(table, frame=table.frame.filter(nw.col(LINE) < row[LINE]))
        kind = "a row of zeros" if is_priced and _is_zeros(row, groups) else _kind(above, row, numbers, groups)
        if kind is None:
            break
        notes.append(f"{table.position.capitalize()} {row[LINE]}, below the table, is {kind}.")
        table = above
    return replace(table, notes=(*reversed(notes), *table.notes))


def refuse_totals(table: Table, sizes: Sequence[nw.Expr], groups: Sequence[int]) -> None:
    """Stop at rows that look like totals, wherever they stand. `sizes` are figures in which a total would stand out."""
    # A total shows in the first cell or the first group, so two columns spare most rows the other tests.
    telling = {0, *groups[:1]}
    # Asked one at a time, a Parquet file can answer from its statistics.
    if not any(count_rows(table.frame.filter(_is_unusual(table, at))) for at in telling):
        return
    odd = [_is_odd(table, at) for at in telling]
    suspects = replace(table, frame=table.frame.filter(nw.any_horizontal(odd, ignore_nulls=True)))
    if not count_rows(suspects.frame):
        return
    suspects = replace(table, frame=table.scratch.keep(suspects.frame))
    filled = _filled(table, groups)
    usual = summarise(table.frame.head(_SAMPLE), usual=filled.mean())["usual"]
    is_sparse, is_bare = filled < usual - 0.5, (filled == 0) & (usual > 0)
    hinted = [nw.lit(False)]
    for at in dict.fromkeys([0, *groups]):
        if not _is_text(table, at) or not _any(suspects, hint := _matches(table, at, _HINT)):
            continue
        named, label = hint & is_bare & (usual > 1.5), _matches(table, at, _LABEL)
        # A word that also stands in a row with the usual groups is a level, such as a risk of "Average".
        if _any(suspects, label) and not _any(table, label & ~is_sparse):
            named |= label
        _refuse(suspects, named, "by its label, and it lacks groups that policies have", table.text(at))
        hinted.append(hint & is_sparse if at in groups else hint)
    is_hinted = nw.any_horizontal(hinted, ignore_nulls=True)
    if sizes and _any(suspects, is_hinted | is_bare):
        _refuse_towering(table, suspects, sizes, is_hinted, is_bare)


def refuse_grand_total(typed: Table, census: Census) -> None:
    """Stop at a row that is the sum of all the others in two figures, whatever its labels say."""
    roles = [
        role
        for role, (_, most, total) in census.extents.items()
        if role != "decision" and _is_sum(most, total - most, 1e-4)
    ]
    if len(roles) < 2:
        return
    facts = _facts(typed, [nw.col(role) for role in roles])
    halves = [nw.col(role) == most for role, (_, most, parts) in zip(roles, facts, strict=True) if parts > _MANY]
    if len(halves) > 1:
        matched = nw.sum_horizontal(half.fill_null(False).cast(nw.Int32) for half in halves)
        _refuse(typed, matched > 1, "since its figures are the sums of all other rows")


def without_announced(table: Table, inputs: Sequence[int], groups: Sequence[int]) -> tuple[Table, list[str]]:
    """Rows to quote, less those that say they are a total or a note and have none of the `groups` among the inputs.

    A row's place has no say. Also returns a warning of the rows that were kept although they may be totals.
    """
    if table.loose_lines:
        raise InputError(
            f"Line {table.loose_lines[0]} of {table.title} has fewer cells than the header. Delete it if it is a "
            "note; fill it in if it is to be quoted."
        )
    if 0 in inputs or not _is_text(table, 0):
        return table, []
    label, is_bare = _matches(table, 0, _LABEL), _filled(table, groups or inputs) == 0
    announced = table.frame.filter(_matches(table, 0, f"(?:{_LABEL})|{_CAPTION}"))
    if not count_rows(announced):
        return table, []
    found = summarise(announced, kept=(label & ~is_bare).any(), bare=is_bare.any())
    warnings = []
    if found["kept"]:
        # The word may be a level, such as a cover of "Total", so it is no ground for leaving out any row.
        warnings.append(f"Quoted, but labelled like a total: {table.first(label, table.text(0))}.")
    if not found["bare"]:
        return table, warnings
    is_total = label & (not found["kept"])
    left_out = is_bare & (is_total | _matches(table, 0, _CAPTION))
    kept = table.frame.filter(~left_out)
    kinds = nw.when(is_total).then(nw.lit("a total")).otherwise(nw.lit("a note"))
    rows = collect(table.frame.filter(left_out).select(LINE, kind=kinds).head(_MOST_ROWS + 1))
    if len(rows) > _MOST_ROWS:
        raise InputError(f"{table.title} has totals or notes in {table.first(left_out)}. Delete them.")
    last = summarise(kept, line=nw.col(LINE).max())["line"] or 0
    notes = [
        f"{table.position.capitalize()} {line}{', below the table,' * (line > last)} is {kind}."
        for line, kind in rows.iter_rows()
    ]
    return replace(table, frame=kept, notes=(*notes, *table.notes)), warnings


def _is_odd(table: Table, at: int) -> nw.Expr:
    """Whether a cell is empty or hints at a total."""
    if not _is_text(table, at):
        return _is_empty(table, at)
    return table.text(at).str.contains(f"{_HINT}|{_BLANK}").fill_null(True)


def _is_unusual(table: Table, at: int) -> nw.Expr:
    """True of every odd cell. Where labels are few, comparing with each is much quicker than matching patterns."""
    if _is_text(table, at):
        first = table.frame.head(_FIRST_LABELS).filter(~_is_odd(table, at))
        usual = collect(first.select(label=table.text(at)))["label"].unique()
        if 0 < len(usual) <= _FEW_LABELS:
            return ~nw.any_horizontal((table.text(at) == text for text in usual), ignore_nulls=True).fill_null(False)
    return _is_odd(table, at)


def _is_text(table: Table, at: int) -> bool:
    return table.dtype(at) in (nw.String, nw.Categorical, nw.Enum)


def _matches(table: Table, at: int, pattern: str) -> nw.Expr:
    return table.text(at).str.contains(pattern).fill_null(False)


def _is_empty(table: Table, at: int) -> nw.Expr:
    if _is_text(table, at):
        return table.text(at).str.contains(_BLANK).fill_null(True)
    column = nw.col(key(at))
    return (column.fill_nan(None) if table.dtype(at).is_float() else column).is_null()


def _filled(table: Table, columns: Sequence[int]) -> nw.Expr:
    """How many of some columns each row fills."""
    none = nw.col(key(0)).is_null().cast(nw.Int32) * 0
    return nw.sum_horizontal(none, *((~_is_empty(table, at)).cast(nw.Int32) for at in columns))


def _any(table: Table, where: nw.Expr) -> bool:
    # What is ordinary is among the first rows, which spares a pass over all of them.
    return any(summarise(rows, found=where.any())["found"] for rows in (table.frame.head(_SAMPLE), table.frame))


def _refuse(table: Table, where: nw.Expr, reason: str, value: nw.Expr | None = None) -> None:
    if _any(table, where):
        raise InputError(
            f"In {table.title}, what stands in {table.first(where, value)} looks like a total, {reason}. Delete "
            "totals and the notes beside them. If it is a policy, fill in its groups or change its label."
        )


def _refuse_towering(table: Table, suspects: Table, sizes: Sequence[nw.Expr], hinted: nw.Expr, bare: nw.Expr) -> None:
    """Stop at rows with a hint or with no group whose figures are beyond any policy's."""
    policies = replace(table, frame=table.frame.filter(~(hinted | bare)))
    others = replace(table, frame=suspects.frame.filter(bare))
    tests = []
    for size, (total, most, parts), (rest, *_) in zip(
        sizes, _facts(policies, sizes), _facts(others, sizes), strict=True
    ):
        if parts >= _MANY:
            # A fleet may be large and have no group, so size alone tells less of a row without a hint.
            least = 2 * most if _is_sum(rest, total) else max(10 * most, total / 2)
            tests.append((hinted & (size > 10 * most)) | (bare & (size > least)))
    if tests:
        _refuse(suspects, nw.any_horizontal(tests, ignore_nulls=True), "since its figures are far above any policy's")


def _facts(table: Table, columns: Sequence[nw.Expr]) -> list[tuple[float, float, float]]:
    """The sum of each column, its largest value, and how many of its values are above zero."""
    if not columns:
        return []
    values = table.frame.select(**{key(at): column for at, column in enumerate(columns)})
    each = [nw.col(key(at)) for at in range(len(columns))]
    wanted = [fact for column in each for fact in (column.sum(), column.max(), count_true(values, column > 0))]
    found = [value or 0 for value in summarise(values, **{key(at): fact for at, fact in enumerate(wanted)}).values()]
    return list(zip(found[::3], found[1::3], found[2::3], strict=True))


def _is_sum(value: float, total: float, tolerance: float = 0.002) -> bool:
    """Whether a figure is a sum, given that it or its parts may be rounded."""
    return abs(value - total) <= tolerance * abs(value) + 0.5 * (abs(value) >= 100)


def _kind(above: Table, row: dict[str, Any], numbers: Sequence[int], groups: Sequence[int]) -> str | None:
    """What a last row is, if it is not a policy."""
    cells = {name: _shown(value) for name, value in row.items() if name != LINE}
    filled = {name: cell for name, cell in cells.items() if cell}
    labels = {key(at): filled[key(at)] for at in groups if key(at) in filled}
    if not filled or any(_occurs(above, name, cell) for name, cell in labels.items()):
        return None
    name, first = next(iter(filled.items()))
    has_group = any(not re.search(_LABEL, cell) and not readings(cell) for cell in labels.values())
    is_named = re.search(_LABEL, first) and not has_group and not _occurs(above, name, first)
    if is_named and (groups or len(filled) < len(cells)):
        return "a total"
    if len(filled) == 1 and len(cells) > 2 and is_footnote([first]):
        return "a note"
    figures = {key(at): readings(cells[key(at)]) for at in numbers}
    is_hinted = any(re.search(_HINT, cell) for cell in filled.values())
    return "a total" if _adds_up(above, row[LINE], figures, is_hinted=is_hinted) else None


def _is_zeros(row: dict[str, Any], groups: Sequence[int]) -> bool:
    """Whether a row lacks its first group and holds only zeros, as a total does that was saved uncalculated."""
    cells = [cell for name, value in row.items() if name != LINE and (cell := _shown(value))]
    if len(cells) < 2 or not groups or _shown(row[key(groups[0])]):
        return False
    return all(set(readings(cell).values()) == {0} for cell in cells)


def _shown(value: object) -> str:
    return "" if value is None or fold(str(value)) in MISSING_WORDS else str(value).strip()


def _occurs(above: Table, name: str, cell: str) -> bool:
    column = nw.col(name)
    if above.frame.collect_schema()[name].is_numeric():
        same = column == float(cell)
    else:
        same = column.cast(nw.String).str.strip_chars().str.to_lowercase() == cell.lower()
    return _any(above, same)


def _adds_up(above: Table, line: int, figures: Mapping[str, Mapping[Mark, float]], *, is_hinted: bool) -> bool:
    """Whether a row with no known group holds the sums of columns. One that only looks like it is refused."""
    towering, summed = False, set()
    for name, candidates in figures.items():
        for value, column in _each_reading(above, name, candidates):
            [(total, most, parts)] = _facts(above, [column])
            if parts >= 3 and _is_sum(value, total):
                summed.add(name)
                # Among few rows, one figure of a policy may be the sum of the others by chance.
                if is_hinted or parts >= _MANY or len(summed) >= min(2, sum(map(bool, figures.values()))):
                    return True
            towering |= parts >= _MANY and value > max(10 * most, total / 2)
    if towering or summed:
        raise InputError(
            f"{above.position.capitalize()} {line} of {above.title} looks like a total, since it has no known "
            "group and a far larger figure than any other, but its figures are not all sums of the rows above. "
            "Delete it if it is a total; fill in its group if it is a policy."
        )
    return False


def _each_reading(above: Table, name: str, candidates: Mapping[Mark, float]) -> list[tuple[float, nw.Expr]]:
    """A cell's value under each decimal mark, with its column read in the same way."""
    if above.frame.collect_schema()[name].is_numeric():
        return [(value, nw.col(name).cast(nw.Float64).fill_nan(None)) for value in set(candidates.values())]
    return [(value, lenient(nw.col(name), mark)) for mark, value in candidates.items()]
