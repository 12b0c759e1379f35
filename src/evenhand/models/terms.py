"""Which terms the fitted models have."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from evenhand.data.attributes import Attribute
from evenhand.data.columns import OTHER, Column, Labels
from evenhand.data.sample import Sample
from evenhand.models.coding import Coding, LabelCoding, Term, coding_of, size, term_codes
from evenhand.stats.estimates import Floats, divide
from evenhand.wording import percent

BANDS = 20
MOST_LEVELS = 300
LEAST_ROWS = 30
"""Labels with less exposure than this many average rows are pooled, in a book that has ten times as many."""
_MUCH_POOLED = 0.1
_MOST_COLUMNS = 3000
_MOST_PAIRS = 3
_LEAST_GAIN = 0.02
"""The share of the variance of group membership that a pair of factors must add, to become a term."""


def main_terms(sample: Sample, names: Sequence[str], *, most: int = MOST_LEVELS, bands: int = BANDS) -> list[Term]:
    """A term for each factor. They depend on the whole book, so that every fold knows every level."""
    book = sample.book
    rows = book.survey.rows
    least = LEAST_ROWS * book.survey.exposure / rows if rows >= 10 * LEAST_ROWS else 0.0

    def term(name: str) -> Term:
        column = book.column(name)
        coding = coding_of(column, most=most, bands=bands, least_exposure=least)
        if most == MOST_LEVELS and (pooled := _pooled_share(column, coding)) > _MUCH_POOLED:
            book.caution(
                f'{percent(pooled)} of exposure has a label of "{name}" that is too rare to model, so models treat '
                "those labels as one. Group them first, as postcodes into districts."
            )
        return (coding,)

    return [book.remember(("term", name, most, bands), partial(term, name)) for name in names]


def _pooled_share(column: Column, coding: Coding) -> float:
    if not (isinstance(column, Labels) and isinstance(coding, LabelCoding)):
        return 0.0
    is_pooled = [coding.levels[coding.members[label]] == OTHER for label in column.labels]
    return float(np.average(is_pooled, weights=column.exposure))


def revealing_pairs(sample: Sample, attribute: Attribute, chances: Floats) -> list[Term]:
    """The pairs of factors that together say much more of the attribute than `chances`, from each alone, do."""
    weight = sample["exposure"]
    member = sample.groups(attribute)[:, None] == np.arange(chances.shape[1])
    # Of two groups, the second's residuals only repeat the first's.
    residuals = (weight[:, None] * (member - chances)).T[: 1 if chances.shape[1] == 2 else None].copy()
    shares = np.average(member, axis=0, weights=weight)[: len(residuals)]
    spread, noise = weight.sum() * (shares * (1 - shares)).sum(), (residuals**2).sum() / weight.sum()
    coarse = main_terms(sample, sample.book.factors_beside(attribute), most=15, bands=6)
    pairs = list(itertools.combinations(coarse, 2))
    gains = {}
    for first, second in pairs:
        cell = term_codes(first, sample.rows) * size(second) + term_codes(second, sample.rows)
        exposure = np.bincount(cell, weight)
        explained = sum(divide(np.bincount(cell, residual) ** 2, exposure, 0.0).sum() for residual in residuals)
        by_chance = noise * special.chdtri(np.count_nonzero(exposure), 0.001 / len(pairs))
        if explained - by_chance > _LEAST_GAIN * spread:
            gains[first + second] = explained
    return sorted(gains, key=lambda pair: -gains[pair])[:_MOST_PAIRS]


def fine_terms(sample: Sample, names: Sequence[str]) -> list[Term]:
    """Levels as fine as the rows allow, since a tariff has no noise to smooth away."""
    room = max(10, min(len(sample) // 10, _MOST_COLUMNS) // max(len(names), 1))
    return [(coding_of(sample.book.column(name), most=4 * room, bands=min(room, 100)),) for name in names]
