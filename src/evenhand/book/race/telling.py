"""How much each row tells of race, and which rows may be no person's and must be left out."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.book.inferred import TOLD, as_people
from evenhand.book.race.census import FIRST_LISTED, MISSING, UNLISTED, Counts, Integers
from evenhand.book.race.inference import RACES, Inference, Positions
from evenhand.book.race.matching import are_unlisted_words
from evenhand.book.race.weighing import POSITIONS
from evenhand.stats.disclosure import LEAST_PEOPLE
from evenhand.stats.estimates import Codes, Floats
from evenhand.stats.neighbours import Neighbours

READINGS = 6
NOTHING, IN_PART, IN_FULL, _RARE, _WORDS, FLEET = range(READINGS)
"""A row is told in part if it lacks only its first name. The last three may be firms, and end as one of the others."""

_DOUBTFUL = {
    _RARE: "an unlisted surname",
    _WORDS: "a surname of several words that is not listed as a whole",
    FLEET: "a surname that is far commoner in this book than among the people of its areas",
}
_UNLIKE = "differ clearly from their neighbours"
_LEAST_APART = 500
"""With fewer rows told in part, or in full, slopes of their own would be too noisy."""
_MOST_TIMES_AS_RARE = 2
_TIMES_AS_COMMON, _LEAST_OF_BOOK = 20, 0.001


def readings(inference: Inference, batch: pl.DataFrame, at: Positions) -> Integers:
    """Where others have first names, a row without one is taken for a firm if its surname leaves any doubt."""
    if "surname" not in inference.parts:
        return np.where(at.area == MISSING, NOTHING, IN_FULL).astype(np.int32)
    told = np.where(at.surname == UNLISTED, _RARE, IN_FULL).astype(np.int32)
    told[are_unlisted_words(batch["surname"], inference.census)] = _WORDS
    if "first_name" in inference.parts:
        lacking = at.first_name == MISSING
        told[lacking] = np.where(told[lacking] == IN_FULL, IN_PART, NOTHING)
    told[at.surname == MISSING] = NOTHING
    return told


class Doubts(NamedTuple):
    """Why the rows of some readings cannot all be people, and the positions of the surnames that are a `FLEET`'s."""

    reasons: dict[int, str]
    fleets: list[int]

    @classmethod
    def of(cls, inference: Inference, some: pl.DataFrame) -> "Doubts":
        """From a sample of the rows, with their positions, readings and figures."""
        if "surname" not in inference.parts:
            return cls({}, [])
        surnames, (people, figures) = inference.census["surnames"], as_people(some)
        at, told = Positions(*(people[name].to_numpy() for name in POSITIONS)), people[TOLD].to_numpy()
        is_too_common = _are_too_common(at, surnames, inference.area_mixes)
        told = np.where(is_too_common[at.surname] & (told != NOTHING), FLEET, told)
        chances = inference.probabilities(at, first_name=False, mixes=inference.area_mixes)
        neighbours, reasons = Neighbours(at.area.astype(np.intp), chances, figures), {}
        for reading in _DOUBTFUL:
            marks = told == reading
            among = marks | (told == IN_FULL)
            if marks.any() and neighbours.of(among).are_unlike(marks[among]):
                reasons[reading] = _UNLIKE
        usual = surnames.sizes[UNLISTED] / surnames.totals.sum() * np.count_nonzero(told != NOTHING)
        if np.count_nonzero(told == _RARE) > _MOST_TIMES_AS_RARE * usual + LEAST_PEOPLE:
            reasons.setdefault(_RARE, "are over twice as common as among the nation's people")
        return cls(reasons, np.flatnonzero(is_too_common).tolist() if FLEET in reasons else [])


def _are_too_common(at: Positions, surnames: Counts, mixes: Floats) -> NDArray[np.bool_]:
    """For each surname. So is that of a firm with many vehicles, and that of a close community."""
    expected = surnames.people @ (np.bincount(at.area, minlength=len(mixes)) @ mixes / surnames.totals)
    least = np.maximum(_TIMES_AS_COMMON * expected, max(_LEAST_OF_BOOK * len(at.area), LEAST_PEOPLE))
    least[:FIRST_LISTED] = np.inf
    return np.asarray(np.bincount(at.surname, minlength=len(least)) >= least)


class Telling(NamedTuple):
    """What becomes of a book's rows.

    Attributes:
        kinds: The value of `TOLD` for each of the `READINGS`.
        kept: The share of each race whose surnames are compared.
        lack: What the rows that are left out have in common.
    """

    kinds: Codes
    kept: Floats
    lack: str
    notes: tuple[str, ...]

    @classmethod
    def of(cls, inference: Inference, counts: Codes, reasons: dict[int, str]) -> "Telling":
        """`counts` are the rows with each reading, and the `reasons` are those of the `Doubts`.

        A few rows with no name stay in: they move no gap beyond its interval, and apart they could be worked out.
        """
        kinds, kept = np.minimum(np.arange(READINGS), IN_FULL), np.ones(len(RACES))
        kinds[list(reasons)] = NOTHING
        nothing, in_part, in_full = np.bincount(kinds, counts)
        if min(in_part, in_full) < _LEAST_APART:
            kinds[IN_PART] = IN_FULL
        if min(nothing, in_part + in_full) < LEAST_PEOPLE:
            kinds[kinds == NOTHING], reasons = IN_FULL, {}
        if _RARE in reasons:
            kept -= inference.census["surnames"].people[UNLISTED] / inference.census["surnames"].totals
        lack = "no name or a doubtful one" if reasons else "no name" if "surname" in inference.parts else "no area"
        notes = (
            f"Rows with {_DOUBTFUL[reading]} {reason}. They may be firms, and were left out of comparisons by race."
            for reading, reason in reasons.items()
        )
        return cls(kinds, kept, lack, tuple(notes))
