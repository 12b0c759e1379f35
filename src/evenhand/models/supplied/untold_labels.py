"""Finds by trial how a model reads labels that it does not tell. It takes any that it does not know as missing."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
import polars as pl

from evenhand.book.rows import Rows
from evenhand.book.sample import Sample
from evenhand.errors import InputError
from evenhand.models.supplied.book_types import BookColumn
from evenhand.models.supplied.column_types import Cell, ColumnType, is_missing
from evenhand.models.supplied.supplied_model import SuppliedModel
from evenhand.wording import as_label, listing, quoted

_TRIAL_ROWS, _ROWS_OF_LABEL = 5_000, 100
_MOST_TRIALS = 64
_RESPELLINGS = (str, str.lower, str.upper, str.title, str.capitalize)


def as_it_reads(supplied: SuppliedModel, sample: Sample, columns: Sequence[BookColumn]) -> SuppliedModel:
    """The model with the labels in some `columns` in the type and the spelling that move its predictions."""
    rows, types = sample.where(sample["draw"] < _TRIAL_ROWS / len(sample)).rows, supplied.types
    names, trials = [column.name for column in columns], []
    choices = itertools.product(*(_likely_types(column, types[column.name]) for column in columns))
    for chosen in itertools.islice(choices, _MOST_TRIALS):
        way = supplied.but(columns=types | dict(zip(names, chosen, strict=True)))
        with suppress(InputError):
            trials.append((way, _unread(way, rows, names)))
            if not trials[-1][1]:
                break
    if not trials:
        return supplied  # Its failure is reported when it is called on the book.
    way, unknown = min(trials, key=lambda trial: len(trial[1]))[0], {}
    for column in columns:
        way, unknown[column.name] = _respelt(way, column)
    unread = _unread(way, rows, names)
    said = (
        f"The model predicts alike whatever the book holds in {quoted(unread, last='or')}. Either it does not use "
        "that, or it was fitted on other labels and takes the book's as missing."
    )
    if set(unread) - set(sample.book.roles.factors):
        raise InputError(
            f"{said} Code the book as for the fit. If it is so coded, give a function that calls the model."
        )
    return way.noting(
        *([said] if unread else []), *_about_unknown([c for c in columns if c.name not in unread], unknown)
    )


def _likely_types(column: BookColumn, held: ColumnType) -> list[ColumnType]:
    """Each lists the book's labels as all that there are, so that a quote with another is stopped."""
    plain = msgspec.structs.replace(held, category=None, values=(), strangers=())
    codes = [cell for cell in column.counts if cell is not None]
    if held.holds in ("integer", "float"):
        numbers = held.values or tuple(float(cell) for cell in codes if not is_missing(as_label(cell)))
        as_text = msgspec.structs.replace(plain, holds="text", dtype="object", values=tuple(map(as_label, codes)))
        return [msgspec.structs.replace(held, values=numbers, strangers=()), as_text]
    ways = [msgspec.structs.replace(held, strangers=())]
    if held.holds == "text" and all(str(value).isdigit() for value in held.values):
        numbers = tuple(dict.fromkeys(map(int, held.values)))
        ways.append(msgspec.structs.replace(plain, holds="integer", dtype="int64", values=numbers))
    return ways


def _unread(supplied: SuppliedModel, rows: Rows, names: Sequence[str]) -> list[str]:
    """The columns that can be shuffled without changing any prediction."""
    given = {name: rows.columns[name] for name in supplied.columns}
    before, order = supplied.outputs(rows), np.random.default_rng(0).permutation(rows.size)
    return [
        name
        for name in names
        if given[name].n_unique() > 1
        and np.array_equal(supplied.outputs(Rows(rows.size, given | {name: given[name].gather(order)})), before)
    ]


def _respelt(supplied: SuppliedModel, column: BookColumn) -> tuple[SuppliedModel, set[Cell]]:
    """The model with each label in a case that it knows, if there is one, and the cells that it takes as missing."""
    name, unknown = column.name, _taken_as_missing(supplied, column)
    for respelling in _RESPELLINGS if supplied.types[name].holds == "text" else ():
        new = {cell: respelling(as_label(cell).strip()) for cell in unknown}
        if new := {cell: text for cell, text in new.items() if text != cell}:
            still = _taken_as_missing(_spelling(supplied, name, new), column)
            supplied = _spelling(supplied, name, {cell: text for cell, text in new.items() if cell not in still})
            unknown -= set(new) - still
    return supplied, unknown


def _spelling(supplied: SuppliedModel, name: str, new: dict[Cell, str]) -> SuppliedModel:
    """The book's own spelling still finds each, since labels are matched whatever their case and padding."""
    held = supplied.types[name]
    values = tuple(dict.fromkeys(new.get(str(value), value) for value in held.values))
    return supplied.but(columns=supplied.types | {name: msgspec.structs.replace(held, values=values)})


def _taken_as_missing(supplied: SuppliedModel, column: BookColumn) -> set[Cell]:
    """The cells whose rows get the same predictions when they are emptied."""
    name, frame = column.name, pl.DataFrame({each: column.sample.rows.columns[each] for each in supplied.columns})
    some = frame.drop_nulls(name).filter(pl.int_range(pl.len()).over(name) < _ROWS_OF_LABEL)
    both = pl.concat([some, some.with_columns(pl.lit(None, some[name].dtype).alias(name))])
    filled, emptied = np.split(supplied.outputs(Rows(len(both), both.to_dict())), 2)
    unmoved = set(some[name]) - set(some[name].filter((filled != emptied).any(axis=1)))
    return {cell for cell in unmoved if not is_missing(as_label(cell))}


def _about_unknown(columns: Sequence[BookColumn], unknown: dict[str, set[Cell]]) -> list[str]:
    """A tree sends what is missing the way of most rows, so the commonest label may well be among them."""
    labels = {each.name: [as_label(cell) for cell in each.counts if cell in unknown[each.name]] for each in columns}
    found = [f'{quoted(own, most=5)} in "{name}"' for name, own in labels.items() if own]
    said = f"The model takes {listing(found)} just as it takes a label that it never saw. Check those against its fit."
    return [said] if found else []
