"""Gives a book's rows the chances and weights of race, in place of their names."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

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
    TOLD,
    WEIGHT,
    Inferred,
    columns_of,
    kept,
    names_of,
    some_rows,
)
from evenhand.book.race.book_mix import BookMix
from evenhand.book.race.census import MISSING, Census
from evenhand.book.race.inference import RACES, Inference, Positions
from evenhand.book.race.matches import Matches
from evenhand.book.race.telling import FLEET, IN_FULL, NOTHING, READINGS, Doubts, Telling, readings
from evenhand.book.race.weighing import POSITIONS, Weighing
from evenhand.book.roles import RACE, Roles
from evenhand.engine.backends import Frame
from evenhand.engine.planner import Planner
from evenhand.engine.query import Query, View
from evenhand.engine.scratch import Scratch
from evenhand.engine.totals import Dimension, combined_code
from evenhand.stats.estimates import Codes, divide
from evenhand.wording import listing, quoted

_NO_AREA = "no_area"
_MOST_FOR_MIX = 1_000_000
_AGE_OR_SEX = re.compile(r"(?i)(?<![a-z])(?:age|sex|gender|dob|birth|yob)|(?-i:[a-z](?:Age|Sex|Gender))")
_MOST_CELLS, _MOST_BANDS = 2_000, 100
_SIZE = len(RACES)


def with_race(rows: Frame, size: int, grouping: Grouping, scratch: Scratch) -> tuple[Frame, Inferred]:
    """`rows` are so many of Polars', with a column for each part that race is inferred from."""
    roles = grouping.roles
    inference = Inference(roles.race_from, Census(roles.census))
    rows, matches, counts = _located(rows, size, inference, roles, scratch)
    rows, telling, counts, compared = _told(rows, size, inference, counts)
    kinds, mix = telling.kinds, BookMix.fit(inference, compared, telling.kept)
    weighing = Weighing(inference, mix, sorted({*kinds[counts > 0].tolist()} - {NOTHING}, reverse=True))
    rows, blind_spot = weighing.added_to(rows)
    rows = kept(rows.with_columns((nw.col("area_at") == MISSING).alias(_NO_AREA)).drop(POSITIONS), size, scratch)

    notes: tuple[str, ...] = (f"Race was inferred from {listing(_described(roles))}. {' '.join(matches.sentences())}",)
    notes += telling.notes
    chances, weights = columns_of(CHANCE, _SIZE), columns_of(WEIGHT, _SIZE)
    inferred = Inferred(RACE, RACES, chances, weights, blind_spot=blind_spot, as_published=_published(inference, mix))
    if not roles.surname:
        inferred = replace(inferred, weights=chances, blind_spot=AREA_SHARES, is_of_areas=True)
    if roles.first_name:
        inferred = replace(inferred, from_surnames=columns_of(FROM_SURNAMES, _SIZE))
        if held := _ages_and_sexes(grouping):
            rows = kept(_holding_fixed(rows, held), size)
            notes += (f"First names were compared only among people alike in {quoted(each.name for each in held)}.",)
    return rows, replace(inferred, notes=notes).leaving_out(int(counts[kinds == NOTHING].sum()), telling.lack)


def _told(rows: Frame, size: int, inference: Inference, counts: Codes) -> tuple[Frame, Telling, Codes, Positions]:
    """The rows with kinds in place of readings. Also how many have each reading, and a sample of those compared."""
    columns = {name: nw.col(name) for name in (*POSITIONS, TOLD)}
    some = some_rows(rows, View(), _MOST_FOR_MIX / size, columns)
    doubts = Doubts.of(inference, some)
    if doubts.fleets:
        reading = nw.when(nw.col("surname_at").is_in(doubts.fleets)).then(FLEET).otherwise(nw.col(TOLD))
        rows = rows.with_columns(reading.alias(TOLD))
        some = some_rows(rows, View(), _MOST_FOR_MIX / size, columns)
        by_reading = Query(View(), [Dimension(TOLD, nw.col(TOLD), ("",) * READINGS)])
        counts = Planner(rows).answer(by_reading).array("rows").astype(np.intp)
    telling = Telling.of(inference, counts, doubts.reasons)
    rows = rows.with_columns(nw.col(TOLD).replace_strict(dict(enumerate(telling.kinds)), return_dtype=nw.Int32))
    at = Positions(*(some[name].to_numpy() for name in POSITIONS))
    return rows, telling, counts, at.of(telling.kinds[some[TOLD].to_numpy()] != NOTHING)


def _published(inference: Inference, mix: BookMix) -> tuple[nw.Expr, ...]:
    back = (inference.published_prior / multipliers for multipliers in (mix.without_area, mix.multipliers))
    return tuple(
        chance * nw.when(nw.col(_NO_AREA)).then(float(without_area)).otherwise(float(placed))
        for chance, without_area, placed in zip(columns_of(CHANCE, _SIZE), *back, strict=True)
    )


def _described(roles: Roles) -> list[str]:
    words = {"surname": "surnames", "first_name": "first names", "zip_code": "ZIP codes", "tract": "tracts"}
    tables = "your own tables" if roles.census else "the 2020 Census"
    *others, last = (words[part] for part in roles.race_from)
    return [*others, f"{last}, by {tables}"]


def _located(
    rows: Frame, size: int, inference: Inference, roles: Roles, scratch: Scratch
) -> tuple[Frame, Matches, Codes]:
    """The rows with positions in the tables in place of names and codes, and how many have each of the `readings`."""
    found: list[tuple[Matches, Codes]] = []

    def locate(batch: pl.DataFrame) -> pl.DataFrame:
        at, matches = inference.locate(batch)
        told = readings(inference, batch, at)
        found.append((matches, np.bincount(told, minlength=READINGS)))
        return batch.drop(inference.parts).with_columns(map(pl.Series, [*POSITIONS, TOLD], [*at, told]))

    native = rows.to_native()
    schema = {**native.drop(inference.parts).collect_schema(), **dict.fromkeys([*POSITIONS, TOLD], pl.Int32)}
    located = kept(nw.from_native(native.map_batches(locate, schema=schema, streamable=True)), size, scratch)
    matches = sum((each for each, _ in found), Matches())
    matches.refuse_misfits(roles.race_from)
    return located, matches, np.sum([counts for _, counts in found], axis=0)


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
    held = [*held, Dimension(TOLD, nw.col(TOLD), ("",) * (IN_FULL + 1))]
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
