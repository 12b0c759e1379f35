import numpy as np
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from evenhand.stats.multiplicity import holm


def test_holm_matches_statsmodels_with_unlisted_tests_as_ones():
    p_values = np.random.default_rng(0).random(20) ** 6
    assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])
    assert_allclose(holm(p_values, unlisted=30), multipletests([*p_values, *[1] * 30], method="holm")[1][:20])
