"""A number as its mean plus an effect of each of some columns, by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.data.rows import Rows
from evenhand.models.coding import Term, term_codes
from evenhand.models.design import Design, LeastSquares
from evenhand.stats.estimates import Floats


@dataclass(frozen=True)
class Additive:
    """Each term's effects average zero over the fitted weight."""

    terms: Sequence[Term]
    effects: Sequence[Floats]
    mean: float

    @classmethod
    def fit(cls, terms: Sequence[Term], rows: Rows, target: Floats, weight: Floats) -> "Additive":
        design = Design.of(terms, rows)
        effects = LeastSquares(design, weight).fit(target)[1]
        parts = zip(design.blocks, design.codes, strict=True)
        centred = [effects[block] - np.average(effects[block][codes], weights=weight) for block, codes in parts]
        return cls(terms, centred, float(np.average(target, weights=weight)))

    def contributions(self, rows: Rows) -> Floats:
        """Rows × terms."""
        pairs = zip(self.terms, self.effects, strict=True)
        return np.column_stack([effects[term_codes(term, rows)] for term, effects in pairs])

    def predict(self, rows: Rows) -> Floats:
        return np.asarray(self.mean + self.contributions(rows).sum(axis=1))
