"""Finds the cells of one column in a table. Each distinct cell is cleaned once."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.book.race.census import FIRST_LISTED, MISSING, UNLISTED, Census, Counts, Integers
from evenhand.book.race.matches import NAMES, NOUNS, Tally
from evenhand.book.race.spelling import first_name_words, is_three_digits, surname_words, tract_codes, zip_codes
from evenhand.errors import InputError
from evenhand.io.text import MISSING_WORDS

_Flags = NDArray[np.bool_]

_LIKE_EMPTY = ["NA", "NULL", "null", "NAN", "NaN", "nan", "None", "NONE", "none"]
_PARTICLE = "DE|DEL|DELA|LA|LAS|LOS|DA|DAS|DOS|DI|DU|VAN|VON|DER|DEN|ST|SAN|SANTA|MC|MAC|AL|EL|BEN|BIN|ABU|[A-Z]"
_PARTS = rf"\b(?:(?:{_PARTICLE}) )*\w+"
# How many times as common a word must be in the other table of names, to look like one of those.
_FAR_COMMONER = 5


class _Distinct(NamedTuple):
    """A column's distinct cells as text, how many rows hold each, and which of them each row holds."""

    texts: pl.Series
    rows: NDArray[np.intp]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, cells: pl.Series) -> "_Distinct":
        # Hashes of 64 bits are numbered three times as fast as text.
        coded = cells.hash().rechunk().to_arrow().dictionary_encode()
        codes = pl.Series(coded.indices).to_numpy().astype(np.intp)
        examples = np.empty(len(coded.dictionary), np.intp)
        examples[codes] = np.arange(len(codes))
        return cls(cells.gather(examples).cast(pl.String).fill_null(""), np.bincount(codes), codes)

    def count(self, flags: _Flags) -> int:
        return int(self.rows @ flags)


def match(part: str, cells: pl.Series, census: Census) -> tuple[Integers, Tally]:
    """Each row's position in the table for a part, and how many were found. An area with no adults is `UNLISTED`."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if cells.null_count() == len(cells):
        return np.full(len(cells), MISSING, np.int32), Tally(empty=len(cells))
    is_name = part in NAMES
    is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or (cells.dtype == pl.Boolean if is_name else cells.dtype.is_numeric())):
        kind = "numbers" if cells.dtype.is_numeric() else f"values of type {cells.dtype.base_type()}"
        raise InputError(f"The column given as {part} holds {kind}, and so no {NOUNS[part]}s.")
    if part == "tract" and cells.dtype == pl.Float32:
        raise InputError("The column given as tract holds 32-bit floats, which lose digits of a code. Give it as text.")
    distinct = _Distinct.of(cells)
    found, tally = (_match_names if is_name else _match_areas)(part, distinct, census)
    unused = np.flatnonzero(found == MISSING)
    is_blank = distinct.texts.gather(unused).str.strip_chars().str.to_lowercase().is_in(MISSING_WORDS).to_numpy()
    empty, unreadable = (int(distinct.rows[unused] @ flags) for flags in (is_blank, ~is_blank))
    tally += Tally(matched=distinct.count(found >= FIRST_LISTED), empty=empty, unreadable=unreadable)
    return found.take(distinct.codes), tally


def are_unlisted_words(surnames: pl.Series, census: Census) -> _Flags:
    """Whether each has spaces, and is not listed as a whole. Zenith Trucking is so, and De La Cruz is not."""
    texts = surnames.cast(pl.String)
    spaced, flags = texts.str.contains(r"\S\s+\S").arg_true(), np.zeros(len(texts), bool)
    words = surname_words(texts.gather(spaced))
    is_unlisted = census["surnames"].find(words.str.replace_all(" ", "", literal=True)) == UNLISTED
    flags[spaced.to_numpy()] = is_unlisted & words.str.contains(" ", literal=True).fill_null(False).to_numpy()
    return flags


def _match_areas(part: str, distinct: _Distinct, census: Census) -> tuple[Integers, Tally]:
    table, is_zip = census[f"{part}s"], part == "zip_code"
    found = table.find((zip_codes if is_zip else tract_codes)(distinct.texts))
    is_unpeopled = (found >= FIRST_LISTED) & (table.sizes[found] == 0)
    tally = Tally(
        unlisted=distinct.count(found == UNLISTED),
        unpeopled=distinct.count(is_unpeopled),
        misplaced=distinct.count(is_three_digits(distinct.texts).to_numpy()) if is_zip else 0,
    )
    return np.where(is_unpeopled, np.int32(UNLISTED), found), tally


def _match_names(part: str, distinct: _Distinct, census: Census) -> tuple[Integers, Tally]:
    is_surname = part == "surname"
    table, other = (census[name] for name in ("surnames", "first_names")[:: 1 if is_surname else -1])
    words = (surname_words if is_surname else first_name_words)(distinct.texts)
    keys = words.str.replace_all(" ", "", literal=True)
    found = table.find(keys)
    misplaced = _belongs_to(other, keys, table, found)
    several = np.flatnonzero((found == UNLISTED) & (words != keys).fill_null(False).to_numpy())
    first = words.gather(several).str.extract(r"^(\w+)")
    found[several] = table.find(first)
    misplaced[several] = _belongs_to(other, first, table, found[several])
    if is_surname:
        found[several] = _best_part(words.gather(several), table, other)
    return found, Tally(
        unlisted=distinct.count(found == UNLISTED),
        by_part=int(distinct.rows[several] @ (found[several] >= FIRST_LISTED)),
        misplaced=distinct.count(misplaced),
        like_empty=distinct.count(distinct.texts.is_in(_LIKE_EMPTY).to_numpy() & (found != MISSING)),
    )


def _belongs_to(other: Counts, keys: pl.Series, table: Counts, found: Integers) -> _Flags:
    """Whether each key is far more common in the other table than in its own, where it was `found`."""
    there = other.find(keys)
    own_share = np.where(found >= FIRST_LISTED, table.sizes[found], 0) / table.totals.sum()
    is_commoner: _Flags = other.sizes[there] / other.totals.sum() > _FAR_COMMONER * own_share
    return is_commoner & (there >= FIRST_LISTED)


def _best_part(words: pl.Series, surnames: Counts, first_names: Counts) -> Integers:
    """The first listed part of each double surname, which by Spanish and English custom is the name at birth.

    A part is tried with its particles, as in De La Cruz, and then without. One that looks like a first name comes last.
    """
    parts = words.str.extract_all(_PARTS).alias("part").to_frame().with_row_index("name").explode("part")
    parts = parts.with_columns(pl.concat_list("part", pl.col("part").str.extract(r"(\w+)$"))).explode("part")
    keys = parts["part"].str.replace_all(" ", "", literal=True)
    found = surnames.find(keys)
    parts = parts.with_columns(found=found, is_first_name=_belongs_to(first_names, keys, surnames, found))
    listed = parts.filter(pl.col("found") >= FIRST_LISTED).sort("is_first_name", maintain_order=True)
    chosen = listed.unique("name", keep="first")
    best = np.full(len(words), UNLISTED, np.int32)
    best[chosen["name"].to_numpy()] = chosen["found"].to_numpy()
    return best
