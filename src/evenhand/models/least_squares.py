"""Penalised least squares on a design, some of whose blocks may have a level for every postcode."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from evenhand.models.design import Design
from evenhand.stats.estimates import Floats

_RIDGE = 1e-11
_MOST_DENSE = 20_000_000


class Equations:
    """XᵀWX for a design and some `extra` columns of numbers, whose coefficients come last.

    Attributes:
        dense: Its part for the narrow blocks and the extra columns.
    """

    def __init__(self, design: Design, extra: Floats, weight: Floats) -> None:
        narrow, wide = design.narrow, design.wide
        self._few = np.append(design.columns(narrow), design.width + np.arange(extra.shape[1]))
        self._many, self._widest = design.columns(wide), design.sizes[wide[0]] if wide else 0
        weighted = extra * weight[:, None]
        edge = np.vstack([design.sums(weighted), extra.T @ weighted])
        levels = len(self._few) - extra.shape[1]
        self.dense = np.empty((len(self._few), len(self._few)))
        self.dense[:levels, :levels] = (design.only(narrow) if wide else design).gram(weight)
        self.dense[:, levels:], self.dense[levels:] = edge[self._few], edge[self._few].T
        if wide:
            indicators = design.only(wide).matrix.multiply(weight[:, None]).T.tocsr()
            products = sparse.hstack([indicators @ design.matrix, sparse.csr_array(edge[self._many])], format="csc")
            self._cross, self._sparse = products[:, self._few].tocsr(), products[:, self._many].tocsr()

    def solver(self, ridge: Floats, shapes: Floats | float = 0.0) -> Callable[[Floats], Floats]:
        """Solves with a `ridge` for each coefficient, and further `shapes` of penalty on the dense part.

        The widest block is diagonal, so it is eliminated exactly. Any other wide one needs conjugate gradients.
        """
        few, many, widest = self._few, self._many, self._widest
        dense = self.dense + shapes + np.diag(ridge[few])
        if not widest:
            factor = linalg.cho_factor(dense)
            return lambda vector: np.asarray(linalg.cho_solve(factor, vector))
        diagonal, cross = self._sparse.diagonal() + ridge[many], self._cross[:widest]
        scaled: Any = sparse.diags_array(diagonal[:widest] ** -0.5) @ cross
        if widest * len(few) <= _MOST_DENSE:
            scaled = scaled.toarray()
        factor = linalg.cho_factor(dense - scaled.T @ scaled)

        def eliminate(vector: Floats) -> Floats:
            solution, alone = np.empty_like(vector), vector[many] / diagonal
            solution[few] = linalg.cho_solve(factor, vector[few] - cross.T @ alone[:widest])
            alone[:widest] -= cross @ solution[few] / diagonal[:widest]
            solution[many] = alone
            return solution

        def multiply(vector: Floats) -> Floats:
            product = np.empty_like(vector)
            product[few] = dense @ vector[few] + self._cross.T @ vector[many]
            product[many] = self._cross @ vector[few] + self._sparse @ vector[many] + ridge[many] * vector[many]
            return product

        def iterate(vector: Floats) -> Floats:
            from scipy.sparse.linalg import LinearOperator, cg

            whole, rough = (LinearOperator((len(ridge),) * 2, each, dtype=np.float64) for each in (multiply, eliminate))
            return np.asarray(cg(whole, vector, rtol=1e-9, maxiter=300, M=rough)[0])

        return eliminate if widest == len(many) else iterate


class LeastSquares:
    """Weighted least squares with an intercept. A slight ridge settles what the indicators leave undetermined.

    `reluctance` multiplies that ridge for each block, so that what two blocks could explain goes to the first.
    """

    def __init__(self, design: Design, weight: Floats, reluctance: Sequence[float] | None = None) -> None:
        self.design, self.weight = design, weight / weight.sum()
        self._equations = Equations(design, np.ones((design.rows, 1)), self.weight)
        self._ridge = _RIDGE * np.append(np.repeat(reluctance or [1.0] * len(design.sizes), design.sizes), 0.0)
        self._solve = self._equations.solver(self._ridge)

    def fit(self, target: Floats) -> tuple[float, Floats]:
        """The intercept and the coefficients."""
        right = self._sums(target)
        solution = self._solve(right)
        # One more round takes back what the ridge took from rare levels.
        solution += self._solve(self._ridge * solution)
        return float(solution[-1]), solution[:-1]

    def shrunk(self, target: Floats, ridges: Floats) -> tuple[float, Floats]:
        """The same with a real ridge for each block, as a share of the whole weight."""
        solve = self._equations.solver(self._ridge + np.append(np.repeat(ridges, self.design.sizes), 0.0))
        solution = solve(self._sums(target))
        return float(solution[-1]), solution[:-1]

    def residuals(self, target: Floats) -> Floats:
        intercept, coefficients = self.fit(target)
        return target - intercept - self.design.predict(coefficients)

    def leverage(self, contrast: Floats) -> float:
        """The variance of a contrast of the coefficients, over that of the weighted mean. Huge if undetermined."""
        padded = np.append(contrast, 0.0)
        return abs(float(padded @ self._solve(padded)))

    @cached_property
    def parameters(self) -> int:
        """The number of effects that are fitted. Where one factor is nested in another, it is too high."""
        return 1 + int(np.count_nonzero(self.design.sums(self.weight))) - len(self.design.sizes)

    def _sums(self, target: Floats) -> Floats:
        return np.append(self.design.sums(self.weight * target), self.weight @ target)
