"""How many rows were found in the tables, and whether the columns can be what they were said to be."""

from collections.abc import Mapping

import msgspec

from evenhand.errors import InputError
from evenhand.wording import count, listing

NOUNS = {"surname": "surname", "first_name": "first name", "zip_code": "ZIP code", "tract": "tract"}
NAMES = ("surname", "first_name")
_FEWEST_TO_JUDGE = 20
_FORMS = {
    "surname": "Give a column of surnames.",
    "first_name": "Give a column of first names, or leave it out.",
    "zip_code": "Give US ZIP codes, such as 06520 or 06520-1234.",
    "tract": "Give the 11 digits of state, county and 2020 tract, such as 08031004102.",
}


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    """The rows of one column. Each is in just one of the first five counts.

    Attributes:
        unlisted: A name or a well-formed code that the table lacks.
        unpeopled: An area with no adults.
        unreadable: No name or code, such as a number among names or a foreign postcode.
        by_part: Of the matched, names of several words that were found by some of them.
        misplaced: Surnames that look like first names or full names, and the reverse; and ZIP codes of three digits.
        like_empty: Names such as NA and NULL, which programs also write for an empty cell.
    """

    matched: int = 0
    unlisted: int = 0
    unpeopled: int = 0
    unreadable: int = 0
    empty: int = 0
    by_part: int = 0
    misplaced: int = 0
    like_empty: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)))

    @property
    def filled(self) -> int:
        return self.matched + self.unlisted + self.unpeopled + self.unreadable


class Matches(msgspec.Struct, frozen=True, omit_defaults=True):
    """Counts of rows, which add up over batches from `Matches()`. They hold no name.

    Attributes:
        parts: A tally for each of `surname`, `first_name`, `zip_code` and `tract` that was given.
        tract_to_zip: Rows whose ZIP code stood in for their tract.
        no_area: Rows left without an area.
        nothing: Rows left with neither a name nor an area.
    """

    rows: int = 0
    parts: dict[str, Tally] = {}
    tract_to_zip: int = 0
    no_area: int = 0
    nothing: int = 0

    def __add__(self, other: "Matches") -> "Matches":
        parts = {part: self.parts.get(part, Tally()) + other.parts.get(part, Tally()) for part in NOUNS}
        return Matches(
            self.rows + other.rows,
            {part: tally for part, tally in parts.items() if part in self.parts or part in other.parts},
            self.tract_to_zip + other.tract_to_zip,
            self.no_area + other.no_area,
            self.nothing + other.nothing,
        )

    @property
    def has_fallbacks(self) -> bool:
        """Whether some row lost a part, or may have. An unlisted name is ordinary, and still says something."""
        return any(
            tally.like_empty or tally.matched + (tally.unlisted if part in NAMES else 0) < self.rows
            for part, tally in self.parts.items()
        )

    def sentences(self) -> list[str]:
        """The match rates, and what the other rows fell back on."""
        said = [self._of_part(part, tally) for part, tally in self.parts.items()] if self.rows else []
        if self.tract_to_zip:
            said.append(f"The ZIP code stood in for the tract in {self._share(self.tract_to_zip)}.")
        if self.no_area > self.nothing:
            said.append(f"Race rests on names alone in {self._share(self.no_area - self.nothing)}.")
        if self.nothing:
            said.append(f"The national mix of adults stands in for name and area in {self._share(self.nothing)}.")
        return said

    def refuse_misfits(self, columns: Mapping[str, str]) -> None:
        """Stop at a column that cannot be what it was named as. `columns` has the user's name for each part.

        Call it on the sum over all batches, since one batch of a sorted book may well be odd.
        """
        for part, tally in self.parts.items():
            if fault := _fault(part, tally, self.rows):
                raise InputError(f'Column "{columns[part]}" ({part}) {fault}')

    def _share(self, rows: int) -> str:
        # Rounding must not turn a few into none, or nearly all into all.
        share = rows / self.rows
        shown = "under 0.1%" if 0 < share < 0.001 else "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}"
        return f"{shown} of rows"

    def _of_part(self, part: str, tally: Tally) -> str:
        is_name = part in NAMES
        said = f"The {NOUNS[part]} was found in {self._share(tally.matched)}"
        said += f", and by a part of it in {self._share(tally.by_part)}." if tally.by_part else "."
        if is_name and tally.unlisted:
            said += f" It was unlisted, and took the mix of all rare names, in {self._share(tally.unlisted)}."
        if tally.like_empty:
            said += f" A word that may also mean no value was taken for a name in {self._share(tally.like_empty)}."
        causes = {
            "was empty": tally.empty,
            "could not be read": tally.unreadable,
            "was no area of the Census": 0 if is_name else tally.unlisted,
            "had no adults": tally.unpeopled,
        }
        if left_out := [f"{cause} ({self._share(rows)})" for cause, rows in causes.items() if rows]:
            said += f" It was left out where it {listing(left_out, last='or')}."
        return said


def _fault(part: str, tally: Tally, rows: int) -> str | None:
    filled, noun = tally.filled, NOUNS[part]
    of_all = f"of its {count(filled, 'filled row')}"
    if rows >= _FEWEST_TO_JUDGE and not filled:
        return "is empty in every row. Fill it in, or leave it out."
    if filled < _FEWEST_TO_JUDGE:
        return None
    if tally.unreadable > filled / 2:
        return f"holds no {noun} in {tally.unreadable:,} {of_all}. {_FORMS[part]}"
    if tally.misplaced > filled / 2:
        looks, advice = {
            "surname": ("first names or full names", "Give the surname alone, and check that no columns are swapped."),
            "first_name": ("surnames", "Give the first name alone, and check that no columns are swapped."),
            "zip_code": ("three digits", "Give all five, with the leading zeros of Puerto Rico's codes."),
        }[part]
        return f"seems to hold {looks} in {tally.misplaced:,} {of_all}. {advice}"
    # Rare names are common in some communities, whereas nearly everyone lives in a listed area.
    if tally.matched < filled * (0.25 if part in NAMES else 0.5):
        return f"matches the census table in only {tally.matched:,} {of_all}. {_FORMS[part]}"
    if tally.like_empty > 10 + 0.005 * filled:
        return (
            f"holds a word that programs write for a missing value in {tally.like_empty:,} {of_all}. Some people have "
            "such a name, but not so many. Empty the cells that hold no name."
        )
    return None
