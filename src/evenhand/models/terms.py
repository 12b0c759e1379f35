"""Which terms the fitted models have."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import special

from evenhand.data.attributes import Attribute
from evenhand.data.columns import Labels
from evenhand.data.sample import Sample
from evenhand.models.coding import LabelCoding, Term, coding_of, size, term_codes
from evenhand.stats.estimates import Floats, divide

BANDS = 20
MANY_LABELS = 20
"""A factor with more, such as a postcode, has labels too thin to be taken at face value."""
_MOST_COLUMNS = 3000
_MOST_PAIRS = 3
_LEAST_GAIN = 0.02
"""The share of the variance of group membership that a pair of factors must add, to become a term."""


def main_terms(sample: Sample, names: Sequence[str], *, most: int | None = None, bands: int = BANDS) -> list[Term]:
    """A term for each factor, with every label unless there is a `most`.

    They depend on the whole book, so that every fold knows every level.
    """

    def term(name: str) -> Term:
        column = sample.book.column(name)
        key = ("term", name, most if isinstance(column, Labels) else bands)
        # Folds share their book, and the same rows at other prices share their sample's memory.
        return sample.remember(
            key, lambda: sample.book.remember(key, lambda: (coding_of(column, most=most, bands=bands),))
        )

    return [term(name) for name in names]


def has_many_labels(term: Term) -> bool:
    return len(term) == 1 and isinstance(term[0], LabelCoding) and size(term) > MANY_LABELS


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
    return main_terms(sample, names, bands=min(room, 100))
