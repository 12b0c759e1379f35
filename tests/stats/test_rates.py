import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats import proportion

from evenhand.stats import rates

TABLES = [(27, 100, 8, 100), (805, 1795, 349, 1488), (1, 12, 30, 41), (9, 10, 39, 40)]


def sides(hits, size, their_hits, their_size):
    return [rates.Rates(np.array([x / n]), np.array([float(n)])) for x, n in ((hits, size), (their_hits, their_size))]


@pytest.mark.parametrize("table", TABLES)
def test_intervals_match_statsmodels(table):
    own, theirs = sides(*table)
    unused = np.ones(1)
    assert np.ravel(rates.wilson(own)[1:3]) == approx(proportion.proportion_confint(*table[:2], method="wilson"))
    assert np.ravel(rates.difference(own, theirs, unused)[1:3]) == approx(
        proportion.confint_proportions_2indep(*table, method="newcomb")
    )
    assert np.ravel(rates.odds_ratio(own, theirs, unused)[1:3]) == approx(
        proportion.confint_proportions_2indep(*table, compare="odds-ratio", method="logit-adjusted")
    )
    for end in np.ravel(rates.ratio(own, theirs, unused)[1:3]):
        assert proportion.score_test_proportions_2indep(*table, value=end, compare="ratio").pvalue == approx(0.05)


def test_p_values_are_the_score_test_or_fishers():
    assert rates.p_value(*sides(300, 1000, 260, 1000))[0] == approx(
        proportion.score_test_proportions_2indep(300, 1000, 260, 1000).pvalue
    )
    assert rates.p_value(*sides(1, 12, 30, 41))[0] == approx(2 * stats.fisher_exact([[1, 11], [30, 11]], "less").pvalue)


def test_ratios_with_a_zero_rate_have_one_open_end():
    forward, backward = (rates.ratio(*pair, np.ones(1)) for pair in (sides(0, 30, 9, 30), sides(9, 30, 0, 30)))
    assert (forward.estimate[0], forward.low[0], backward.estimate[0], backward.high[0]) == (0, 0, np.inf, np.inf)
    assert 0 < forward.high[0] == approx(1 / backward.low[0])
