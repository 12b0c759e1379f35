"""The matrix of indicator columns behind every additive model, and least squares on it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import linalg
from threadpoolctl import threadpool_limits

from evenhand.data.rows import Rows
from evenhand.models.coding import Codes, Term, size, term_codes
from evenhand.stats.estimates import Floats


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The matrices here are small, and idle BLAS threads spin against tabmat's, which made fits twice as slow."""
    with threadpool_limits(1, user_api="blas"):
        yield


@dataclass(frozen=True, eq=False)
class Design:
    """A block of columns for each term, with a column for every level."""

    codes: Sequence[Codes]
    sizes: Sequence[int]

    @classmethod
    def of(cls, terms: Sequence[Term], rows: Rows) -> "Design":
        return cls([term_codes(term, rows) for term in terms], [size(term) for term in terms])

    def plus(self, codes: Codes, levels: int) -> "Design":
        return Design([*self.codes, codes], [*self.sizes, levels])

    def take(self, rows: Any) -> "Design":
        at = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Design([codes[at] for codes in self.codes], self.sizes)

    @cached_property
    def blocks(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(self.sizes)])))

    @cached_property
    def matrix(self) -> Any:
        import pandas as pd
        import tabmat

        # Given plain codes, tabmat checks them one by one in Python.
        columns = (pd.Categorical.from_codes(c, pd.RangeIndex(n)) for c, n in zip(self.codes, self.sizes, strict=True))
        return tabmat.SplitMatrix([tabmat.CategoricalMatrix(column) for column in columns])

    @cached_property
    def cells(self) -> tuple["Design", Codes]:
        """The distinct rows, and which of them each row is."""
        cell, count = np.zeros(len(self.codes[0]), dtype=np.int64), 1
        for codes, levels in zip(self.codes, self.sizes, strict=True):
            if count * levels >= 2**62:
                cell, count = pl.Series(cell).rank("dense").to_numpy().astype(np.int64), len(cell) + 1
            cell, count = cell * levels + codes, count * levels
        _, first, which = np.unique(cell, return_index=True, return_inverse=True)
        return self.take(first), which

    def predict(self, coefficients: Floats) -> Floats:
        return np.asarray(self.matrix.matvec(np.ascontiguousarray(coefficients)))

    def sums(self, values: Floats) -> Floats:
        """Xᵀ values."""
        return np.asarray(self.matrix.transpose_matvec(np.ascontiguousarray(values, dtype=np.float64)))

    def centred_gram(self, weight: Floats) -> Floats:
        """XᵀWX, less the part that an intercept takes."""
        totals = self.sums(weight)
        gram = self.matrix.sandwich(np.array(weight, dtype=np.float64))
        return np.asarray(gram - np.outer(totals, totals) / weight.sum())


class LeastSquares:
    """Weighted least squares with an intercept. A slight ridge settles what the indicators leave undetermined."""

    def __init__(self, design: Design, weight: Floats) -> None:
        self.design, self.weight = design, weight / weight.sum()
        gram = design.centred_gram(self.weight)
        self._factor = linalg.cho_factor(gram + 1e-10 * np.eye(len(gram)))

    def solve(self, vector: Floats) -> Floats:
        return np.asarray(linalg.cho_solve(self._factor, vector))

    def fit(self, target: Floats) -> tuple[float, Floats]:
        """The intercept and the coefficients."""
        mean = self.weight @ target
        coefficients = self.solve(self.design.sums(self.weight * (target - mean)))
        return float(mean - self.design.sums(self.weight) @ coefficients), coefficients
