"""Claim frequencies as an insurer would estimate them from earlier years."""

import numpy as np

_MOST_ROWS = 20_000


def fitted_frequency(rng, method, people, frequency):
    """The true `frequency`, or its estimate from 5 to 20 earlier years of a like book."""
    if method == "true cost":
        return frequency
    years = rng.integers(5, 21)
    claims = rng.poisson(years * frequency)
    fitted, local = _glm(people, claims)
    if method == "boosting":
        # Rows that the trees do not see pass their experience to those that they do.
        seen = rng.permutation(len(people))[:_MOST_ROWS]
        fitted = _boosted(people, local, seen, rng.poisson(years * frequency[seen] * len(people) / len(seen)))
    return fitted * claims.sum() / fitted.sum() / years


def _glm(people, claims):
    """A Poisson GLM by marginal totals, with small levels shrunk. Also each row's territorial relativity."""
    factors = [(people.age - 18) // 5, people.product, people.region, people.territory]
    fitted, terms = np.full(len(people), claims.mean()), np.ones((len(factors), len(people)))
    for _ in range(6):
        for at, (codes, prior_claims) in enumerate(zip(factors, (1, 1, 5, 25), strict=True)):
            others = fitted / terms[at]
            terms[at] = ((np.bincount(codes, claims) + prior_claims) / (np.bincount(codes, others) + prior_claims))[
                codes
            ]
            fitted = others * terms[at]
    return fitted, terms[2] * terms[3]


def _boosted(people, local, seen, claims):
    from sklearn.ensemble import HistGradientBoostingRegressor

    columns = np.column_stack([people.age, people.product, local])
    trees = HistGradientBoostingRegressor(
        loss="poisson",
        max_iter=25,
        learning_rate=0.25,
        max_leaf_nodes=10,
        min_samples_leaf=100,
        early_stopping=False,
        random_state=0,
    )
    return trees.fit(columns[seen], claims).predict(columns)
