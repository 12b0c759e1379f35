"""Finds the people whose chances may be just those of their area, as they are where a tool had no name to go by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.disclosure import LEAST_PEOPLE
from evenhand.stats.estimates import Codes, Floats, divide
from evenhand.stats.neighbours import Neighbours

_NEAR = 0.2
"""Of the mean squared distance of an area's people from their mean."""
_LEAST_OF_AREA = 0.02
"""No surname is as common, except here and there."""
_LEAST_IN_AREA = 20
"""Among fewer, the mean is too rough to tell who is near it."""
_MOST_ORDINARY = 0.25
"""Rare surnames, which tables pool and which are 12% of all, look just the same. Over twice that, most are not."""


class Doubts(NamedTuple):
    """Who may have had no name.

    Attributes:
        marks: Tells it from areas and chances. It holds only arrays, so that it can travel to a cluster.
        unseen: The share of people whose area is too small to tell. They are all marked.
    """

    marks: Callable[[Codes, Floats], NDArray[np.bool_]]
    unseen: float


NO_DOUBTS = Doubts(lambda area, _: np.zeros(len(area), bool), 0.0)


def blank_chances(neighbours: Neighbours, cell: Codes, areas: int) -> Doubts | None:
    """Those of one `cell` have the same area and chances. None if nobody need be left out.

    The sign is chances that repeat, near their area's mean. Rare surnames give it too, so it counts only if such people
    are too many for those, or are unlike their neighbours. The doubts are then wider than the sign: to leave such
    people out of some areas and not of others would make a gap between those.
    """
    area, chances = neighbours.area, neighbours.chances
    sizes, alike = np.bincount(area, minlength=areas), np.bincount(cell)[cell]

    def by_area(values: Floats) -> Floats:
        return divide(np.bincount(area, values, areas), sizes, 0.0)

    means = np.column_stack([by_area(each) for each in chances.T])
    scales = divide(1.0, means, 0.0)

    def distances(area: Codes, chances: Floats) -> Floats:
        return np.asarray(((chances - means[area]) ** 2 * scales[area]).sum(axis=1))

    distance, people = distances(area, chances), sizes[area]
    reach, is_small = _NEAR * by_area(distance), sizes < _LEAST_IN_AREA
    repeats = (alike > 1) & (chances.max(axis=1) < 1)
    is_common = repeats & (alike >= _LEAST_OF_AREA * people)
    # Where everyone has the same chances, nothing is left to compare with.
    has_sign, is_seen = repeats & (distance <= reach[area]) & (alike < people), ~is_small[area]
    commonest = np.zeros(areas, alike.dtype)
    np.maximum.at(commonest, area, alike)
    # A few people with no name would be lost among the many with rare ones, so they are also tried without those.
    signs = (has_sign & is_common, has_sign & (alike < commonest[area]))
    are_many = signs[0][is_seen].sum() > _MOST_ORDINARY * is_seen.sum() + LEAST_PEOPLE
    if not (are_many or any(each.sum() >= LEAST_PEOPLE and neighbours.are_unlike(each) for each in signs)):
        return None
    # An area's number plus a first chance all but identifies both.
    common = np.unique((area + chances[:, 0])[is_common])

    def marks(area: Codes, chances: Floats) -> NDArray[np.bool_]:
        is_near = distances(area, chances) <= reach[area]
        return np.asarray(is_near | is_small[area] | np.isin(area + chances[:, 0], common))

    return Doubts(marks, float(1 - is_seen.mean()))
