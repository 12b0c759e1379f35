import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evenhand.stats.estimates import CRITICAL_Z, Estimates
from evenhand.stats.shocks import CLEAR, Levels, parts, shocks, widened


def counted(rng, levels, books, *, spread=0.0, claims=200, follows=0.0):
    """Sums of claim counts, with a column for each book. Loss ratios rise by `follows` with the group's share."""
    share = rng.beta(1, 3, (levels, books))
    rate = claims * (1 + follows * share) * (rng.gamma(spread**-2, spread**2, share.shape) if spread else 1)
    own, theirs = rng.poisson(rate * share).astype(float), rng.poisson(rate * (1 - share)).astype(float)
    return Levels(claims * share, claims * (1 - share), own, theirs, own + theirs)


def log_ratio(levels):
    own, theirs = levels.actual.sum(axis=0), levels.their_actual.sum(axis=0)
    return np.log(own / levels.expected.sum(axis=0) * levels.their_expected.sum(axis=0) / theirs), 1 / own + 1 / theirs


@pytest.mark.parametrize(("levels", "claims"), [(30, 200), (1000, 2)])
def test_the_spread_of_shocks_is_recovered(levels, claims):
    found = shocks(counted(np.random.default_rng(0), levels, 300, spread=0.4, claims=claims))
    assert np.sqrt(np.mean(found.spread**2)) == approx(0.4, rel=0.05)


@pytest.mark.parametrize("levels", [3, 8, 30, 100])
def test_widened_intervals_cover_where_plain_ones_do_not(levels):
    sums = counted(np.random.default_rng(0), levels, 1000, spread=0.4)
    centre, variance = log_ratio(sums)
    ends = (np.exp(centre + side * CRITICAL_Z * np.sqrt(variance)) for side in (-1, 1))
    plain = Estimates(np.exp(centre), *ends, 2 * stats.norm.sf(np.abs(centre) / np.sqrt(variance)))
    found = shocks(sums)
    wide = widened(plain, [(found.variance, found.freedom)])
    covers = (wide.low < 1) & (wide.high > 1)
    assert np.mean(plain.p_value < 0.05) > 0.25
    assert covers.mean() >= 0.92
    assert np.array_equal(covers, wide.p_value > 0.05)


def test_a_gap_that_follows_the_group_is_no_shock():
    assert np.mean(shocks(counted(np.random.default_rng(0), 50, 1000, follows=-0.5)).evidence > CLEAR) < 0.07


def test_parts_by_hand():
    # Both sides have a loss ratio of 1 in the first level. In the second the group has 0.25 and the others 0.5.
    sums = np.array([[100, 300], [300, 100], [100, 75], [300, 50], [400, 125]], dtype=float)
    found = parts(Levels(*sums[:, :, None]))
    within = (100 * 0.75 + 75 * 0.25) / (300 * 0.25 + 50 * 0.75)
    assert (found.within[0], found.mix[0]) == approx((within, 0.5 / within))


def test_the_errors_of_the_parts_are_those_of_a_simulation():
    sums = counted(np.random.default_rng(0), 20, 3000)
    found, error = parts(sums), np.sqrt(log_ratio(sums)[1])
    assert np.std(np.log(found.within) / (error * found.within_error)) == approx(1, abs=0.05)
    assert np.std(np.log(found.mix) / (error * found.mix_error)) == approx(1, abs=0.05)
