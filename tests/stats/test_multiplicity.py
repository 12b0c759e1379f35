import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from evenhand.stats.multiplicity import holm


def test_holm_matches_statsmodels_with_unlisted_tests_as_ones():
    p_values = np.random.default_rng(0).random(20) ** 6
    assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])
    assert_allclose(holm(p_values, unlisted=30), multipletests([*p_values, *[1] * 30], method="holm")[1][:20])


def test_weighted_tests_share_the_error_unequally():
    # 0.02 × 3/1.6 comes first; then 0.03 × 1.4/1; then 0.015 × 0.4/0.4, which may be no less than that.
    adjusted = holm(np.array([0.015, 0.02, 0.03]), weights=np.array([0.4, 1.6, 1.0]))
    assert adjusted == pytest.approx([0.042, 0.0375, 0.042])
