"""The nearest measure by a general optimiser on the primal problem, to check and to race the solver against."""

import numpy as np
from scipy import linalg, optimize, special


def by_slsqp(prior, features):
    """Minimise KL(q, prior) where the features have mean zero, with exact gradients and well-scaled variables."""
    root = np.sqrt(prior)
    # SLSQP fails on repeated constraints, so it gets an orthonormal basis of them.
    basis = linalg.orth((features * root).T).T
    system, target = np.vstack([basis, root]), np.eye(len(basis) + 1)[-1]
    found = optimize.minimize(
        lambda x: special.rel_entr(root * x, prior).sum(),
        root,
        jac=lambda x: root * (np.log(x / root) + 1),
        method="SLSQP",
        bounds=[(1e-12, None)] * len(prior),
        constraints={"type": "eq", "fun": lambda x: system @ x - target, "jac": lambda x: system},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return root * found.x
