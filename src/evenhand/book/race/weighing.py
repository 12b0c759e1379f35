"""Gives rows their chances and weights of race, from their positions in the tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.book.inferred import CHANCE, FROM_SURNAMES, RUN, TOLD, WEIGHT, area_sums, blind_spot_of, names_of
from evenhand.book.race.book_mix import BookMix
from evenhand.book.race.inference import RACES, Inference, Positions
from evenhand.engine.backends import Frame, with_arrays
from evenhand.stats.estimates import Codes, Floats
from evenhand.stats.unmixing import Unmixing

POSITIONS = [f"{part}_at" for part in Positions._fields]
"""The columns that hold a book's `Positions`."""
_INPUTS = [*POSITIONS, TOLD]
_BLOCK = 16_384  # Rows whose chances and weights stay in the processor's cache.


@dataclass(frozen=True)
class Weighing:
    """With first names and without, if there are any.

    Attributes:
        kinds: The values of `TOLD` whose rows get weights. Each has slopes of its own. With common ones, the rows
            whose names tell less would take some of their gap from the others.
    """

    inference: Inference
    mix: BookMix
    kinds: Sequence[int]

    def added_to(self, rows: Frame) -> tuple[Frame, str | None]:
        """Also gives the blind spot of the weights."""
        sums = area_sums(rows.select(_INPUTS), len(self.mix.mixes), len(RACES), self._by_kind)
        unmixings = [Unmixing.fit(each, self.mix.compared) for each in sums]
        # What an area's people share, they share whatever their kind.
        whole = unmixings[0] if len(self.kinds) == 1 else Unmixing.fit(sums[0] + sums[1], self.mix.compared)
        weighers = [each.weigher() for each in unmixings]
        names = [name for kind in (CHANCE, *self._uses_first_names) for name in names_of(kind, len(RACES))]

        def columns(given: Sequence[Any]) -> list[Any]:
            found = np.zeros((len(names), len(given[0])))
            for block in (slice(start, start + _BLOCK) for start in range(0, found.shape[1], _BLOCK)):
                self._fill(found[:, block], [each[block] for each in given], weighers)
            return [whole.run[Positions(*given[:-1]).area], *found]

        return with_arrays(rows, _INPUTS, [RUN, *names], columns), blind_spot_of(whole)

    @property
    def _uses_first_names(self) -> dict[str, bool]:
        return {WEIGHT: True, FROM_SURNAMES: False} if "first_name" in self.inference.parts else {WEIGHT: True}

    def _read(self, given: Sequence[Any]) -> tuple[Codes, list[Floats], list[slice | Codes]]:
        """The rows' areas, each set of their chances, and the rows of each kind. A slice spares a copy."""
        at, told, uses = Positions(*given[:-1]), given[-1], self._uses_first_names.values()
        chances = [self.inference.probabilities(at, first_name=each, mixes=self.mix.mixes) for each in uses]
        marks = [told == kind for kind in self.kinds]
        return at.area.astype(np.intp), chances, [slice(None) if own.all() else np.flatnonzero(own) for own in marks]

    def _by_kind(self, given: Sequence[Any]) -> list[tuple[Codes, Floats]]:
        area, every, kinds = self._read(given)
        return [(area[rows], chances[rows]) for chances in every for rows in kinds]

    def _fill(self, found: Floats, given: Sequence[Any], weighers: Sequence[Callable[[Codes, Floats], Floats]]) -> None:
        """With a row for each chance, and then for each weight. The `weighers` are in the order of `_by_kind`."""
        area, every, kinds = self._read(given)
        first, *by_weighting = np.split(found, 1 + len(every))
        first[:] = every[0].T
        for at, (chances, weights) in enumerate(zip(every, by_weighting, strict=True)):
            for rows, weigh in zip(kinds, weighers[at * len(kinds) :], strict=False):
                weights[:, rows] = weigh(area[rows], chances[rows]).T
