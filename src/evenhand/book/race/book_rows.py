"""Gives a book's rows the chances and weights of race, in place of their names."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from evenhand.book.columns import Labels
from evenhand.book.grouping import Grouping
from evenhand.book.inferred import (
    ALIKE,
    AREA_SHARES,
    CHANCE,
    FROM_SURNAMES,
    RUN,
    WEIGHT,
    Inferred,
    area_sums,
    blind_spot_of,
    columns_of,
    names_of,
)
from evenhand.book.race.census import Census
from evenhand.book.race.inference import RACES, Inference, Positions
from evenhand.book.race.matches import Matches
from evenhand.book.roles import RACE, Roles
from evenhand.engine.backends import Frame, Scratch, with_arrays
from evenhand.engine.planner import Planner
from evenhand.engine.query import Fetch, Query, View
from evenhand.engine.totals import Dimension, combined_code
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.unmixing import Codes, Unmixing, take_up, tilted
from evenhand.wording import listing, quoted

_POSITIONS = [f"{part}_at" for part in Positions._fields]
_MOST_FOR_TAKE_UP = 1_000_000
_AGE_OR_SEX = re.compile(r"(?i)(?<![a-z])(?:age|sex|gender|dob|birth|yob)|(?-i:[a-z](?:Age|Sex|Gender))")
_MOST_CELLS, _MOST_BANDS = 2_000, 100
_SIZE = len(RACES)


def with_race(rows: Frame, size: int, grouping: Grouping, scratch: Scratch) -> tuple[Frame, Inferred]:
    """`rows` are so many of Polars', with a column for each part that race is inferred from."""
    roles = grouping.roles
    inference = Inference(roles.race_from, Census(roles.census))
    rows, matches = _located(rows, inference, roles, scratch)
    multipliers = _take_up(rows, size, inference) if roles.surname else np.ones(_SIZE)
    kinds = {WEIGHT: True, FROM_SURNAMES: False} if roles.first_name else {WEIGHT: True}

    def read(columns: Sequence[Any]) -> tuple[Codes, list[Floats]]:
        at = Positions(*columns)
        found = (inference.probabilities(at, first_name=first, adult_prior=True) for first in kinds.values())
        return at.area.astype(np.intp), [tilted(each, multipliers) for each in found]

    mixes = tilted(inference.area_mixes, multipliers)
    unmixings = [Unmixing.fit(each, mixes) for each in area_sums(rows.select(_POSITIONS), len(mixes), _SIZE, read)]

    def columns(positions: Sequence[Any]) -> list[Any]:
        area, chances = read(positions)
        weights = [unmixing.weigher()(area, each) for unmixing, each in zip(unmixings, chances, strict=True)]
        return [unmixings[0].run[area], *(column for each in (chances[0], *weights) for column in each.T)]

    names = [RUN, *(name for kind in (CHANCE, *kinds) for name in names_of(kind, _SIZE))]
    rows = scratch.keep(with_arrays(rows, _POSITIONS, names, columns).drop(_POSITIONS))
    notes: tuple[str, ...] = (f"Race was inferred from {listing(_described(roles))}. {' '.join(matches.sentences())}",)
    chances, weights = columns_of(CHANCE, _SIZE), columns_of(WEIGHT, _SIZE)
    inferred = Inferred(RACE, RACES, chances, weights, blind_spot=blind_spot_of(unmixings[0]), notes=notes)
    inferred = replace(inferred, as_published=tuple(inference.published_prior / multipliers))
    if not roles.surname:
        return rows, replace(inferred, weights=chances, blind_spot=AREA_SHARES, is_of_areas=True)
    if not roles.first_name:
        return rows, inferred
    held = _ages_and_sexes(grouping)
    if held:
        rows = _holding_fixed(rows, held)
        notes += (f"First names were compared only among people alike in {quoted(each.name for each in held)}.",)
    return rows, replace(inferred, from_surnames=columns_of(FROM_SURNAMES, _SIZE), notes=notes)


def _described(roles: Roles) -> list[str]:
    words = {"surname": "surnames", "first_name": "first names", "zip_code": "ZIP codes", "tract": "tracts"}
    tables = "your own tables" if roles.census else "the 2020 Census"
    *others, last = (words[part] for part in roles.race_from)
    return [*others, f"{last}, by {tables}"]


def _located(rows: Frame, inference: Inference, roles: Roles, scratch: Scratch) -> tuple[Frame, Matches]:
    """The rows with positions in the tables in place of names and codes."""
    found: list[Matches] = []

    def locate(batch: pl.DataFrame) -> pl.DataFrame:
        at, matches = inference.locate(batch)
        found.append(matches)
        return batch.drop(inference.parts).with_columns(map(pl.Series, _POSITIONS, at))

    native = rows.to_native()
    schema = {**native.drop(inference.parts).collect_schema(), **dict.fromkeys(_POSITIONS, pl.Int32)}
    located = scratch.keep(nw.from_native(native.map_batches(locate, schema=schema, streamable=True)))
    matches = sum(found, Matches())
    matches.refuse_misfits(roles.race_from)
    return located, matches


def _take_up(rows: Frame, size: int, inference: Inference) -> Floats:
    """From surnames alone, since the first names of an old book or a young one would pass for those of a race."""
    columns = {name: nw.col(name) for name in _POSITIONS}
    some = Fetch(View(nw.col("draw") < _MOST_FOR_TAKE_UP / size), columns, seed=0)
    found = Planner(rows).fetch(some if size > _MOST_FOR_TAKE_UP else Fetch(View(), columns))
    at = Positions(*(column.to_numpy() for column in found))
    return take_up(inference.probabilities(at, first_name=False, adult_prior=True), inference.from_area(at))


def _ages_and_sexes(grouping: Grouping) -> list[Dimension]:
    """The held attributes, and the factors and controls that are named as an age or a sex."""
    roles = grouping.roles
    named = [name for kind, name in roles.controls.items() if _AGE_OR_SEX.search(kind)]
    named += sorted((name for name in roles.factors if _AGE_OR_SEX.search(name)), key=str.casefold)
    columns = [grouping.column(name) for name in dict.fromkeys([*roles.audited, *named])]
    held: list[Dimension] = []
    # Numbers come last, and are cut as finely as the room allows: what a band leaves of an age passes for race.
    for column in sorted(columns, key=lambda column: not isinstance(column, Labels)):
        room = _MOST_CELLS // math.prod(len(each.labels) for each in held)
        bands = max(min(_MOST_BANDS, room - 1), 1)
        levels = column.levels() if isinstance(column, Labels) else replace(column, edges=None).levels(bands, bands)
        if 1 < len(levels.labels) <= room:
            held.append(levels)
    return held


def _holding_fixed(rows: Frame, held: Sequence[Dimension]) -> Frame:
    """First names carry age and sex, so the mix of each cell of those is taken from surnames alone."""
    rows = rows.with_columns(combined_code(held).alias(ALIKE))
    cells = Dimension(ALIKE, nw.col(ALIKE), ("",) * math.prod(len(each.labels) for each in held))
    names = names_of(WEIGHT, _SIZE)
    gaps = {name: alone - nw.col(name) for name, alone in zip(names, columns_of(FROM_SURNAMES, _SIZE), strict=True)}
    sums = Planner(rows).answer(Query(View(), [cells], gaps))
    shifts = {name: pl.lit(pl.Series(divide(sums.array(name), sums.array("rows"), 0.0))) for name in names}
    shifted: Frame = nw.from_native(
        rows.to_native().with_columns(pl.col(name) + shift.gather(pl.col(ALIKE)) for name, shift in shifts.items())
    )
    return shifted
