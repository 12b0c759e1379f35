"""Tests whether some people, whose chances may not be their own, are unlike their neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.estimates import Codes, Floats, divide
from evenhand.stats.unmixing import runs, totals

_CLEAR, _LEAST_APART = 4.0, 0.1
"""The standard errors, and the share of its mean, by which a figure must differ."""
_LEAST_OF_TOTAL = 0.01
"""Less will do if the marked are so many that it comes to this share of the total."""
_LEAST_OF_GROUP = 100
"""Among fewer of a group's people, one large claim would pass for a difference."""


class Neighbours(NamedTuple):
    """People, with a column for each of their `chances` and each of their `figures`."""

    area: Codes
    chances: Floats
    figures: Floats

    def of(self, people: NDArray[np.bool_]) -> "Neighbours":
        return self if people.all() else Neighbours(self.area[people], self.chances[people], self.figures[people])

    def are_unlike(self, marks: NDArray[np.bool_]) -> bool:
        """Whether the marked, or those of some group among them, differ from neighbours who have the same chances."""
        if marks.all() or not (marks.any() and self.figures.size):
            return False
        sizes = np.bincount(self.area)
        run = runs(np.zeros(len(sizes), np.intp), sizes.astype(np.float64))[self.area]
        people = np.maximum(np.bincount(run), 1)[:, None]

        def by_run(columns: Floats) -> Floats:
            return np.asarray((totals(run, columns) / people).T.take(run, axis=1).T)

        own = self.chances[:, 1:] - by_run(self.chances[:, 1:])
        inverse = np.linalg.pinv(own.T @ own, hermitian=True)

        def unexplained(columns: Floats) -> Floats:
            within = columns - by_run(columns)
            return np.asarray(within - own @ (inverse @ (own.T @ within)))

        of_groups = (column * marks for column in self.chances.T)
        parts = np.array([marks, *(each for each in of_groups if _effective_count(each) >= _LEAST_OF_GROUP)], float).T
        contrasts, figures = unexplained(parts), unexplained(self.figures)
        sums, squares = contrasts.T @ figures, contrasts**2
        # A slope on a group's chances, times their usual size, is how far its marked people are apart.
        apart = sums * divide((parts**2).sum(axis=0), parts.sum(axis=0) * squares.sum(axis=0), 0.0)[:, None]
        # The variance is that of the whole run. That of the marked alone would grow with a few large firms.
        errors = np.sqrt(totals(run, squares).T @ (totals(run, figures**2) / people))
        least = min(_LEAST_APART, _LEAST_OF_TOTAL / marks.mean()) * np.array([_level(each) for each in self.figures.T])
        return bool(((np.abs(apart) > least) & (np.abs(sums) > _CLEAR * errors) & (least > 0)).any())


def _effective_count(weights: Floats) -> float:
    return float(divide(weights.sum() ** 2, weights @ weights, 0.0))


def _level(figure: Floats) -> float:
    """What a difference is measured against. For a yes or no, that is the rate of the rarer answer."""
    mean = float(np.abs(figure).mean())
    return min(mean, 1 - mean) if ((figure == 0) | (figure == 1)).all() else mean
