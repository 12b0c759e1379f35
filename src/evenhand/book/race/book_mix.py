"""The mix of races among a book's own customers, who are no random draw of their areas."""

from typing import NamedTuple

import numpy as np

from evenhand.book.race.census import MISSING
from evenhand.book.race.inference import Inference, Positions
from evenhand.stats.estimates import Floats
from evenhand.stats.unmixing import take_up, tilted


class BookMix(NamedTuple):
    """The Census's mixes, with each race so many times as common.

    Attributes:
        mixes: A row for each area.
        compared: The same among the people who are compared.
        multipliers: Of the mix of any area.
        without_area: Of the nation's mix, for the rows that have no area.
    """

    mixes: Floats
    compared: Floats
    multipliers: Floats
    without_area: Floats

    @classmethod
    def fit(cls, inference: Inference, at: Positions, kept: Floats) -> "BookMix":
        """From surnames alone, since the first names of an old book or a young one would pass for those of a race.

        Rows with no area are no draw of the nation. They start from the mix of the others, and then find their own.
        `kept` is the share of each race whose surnames are compared.
        """

        def likeliest(rows: Positions, mixes: Floats) -> Floats:
            if not (len(rows.area) and "surname" in inference.parts):
                return np.ones(mixes.shape[1])
            by_area = (mixes * kept).T.take(rows.area, axis=1).T
            return take_up(inference.probabilities(rows, first_name=False, mixes=mixes), by_area)

        census, placed = inference.area_mixes, at.of(at.area != MISSING)
        multipliers = likeliest(placed, census)
        mixes = tilted(census, multipliers)
        if len(placed.area):
            mixes[MISSING] = np.bincount(placed.area, minlength=len(mixes)) @ mixes / len(placed.area)
        mixes[[MISSING]] = tilted(mixes[[MISSING]], likeliest(at.of(at.area == MISSING), mixes))
        return cls(mixes, tilted(mixes, kept), multipliers, mixes[MISSING] / census[MISSING])
