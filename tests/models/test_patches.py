"""Patches stand in for a function only where they agree with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evenhand.models.patches import by_patches

X, Y = np.random.default_rng(0).normal(0, 0.6, (2, 40_000))
SMOOTH = np.log1p(np.exp(0.4 * X + 0.2 * Y))


def patched(truth, *coordinates):
    """The values, and the share of the points for which the function was called."""
    asked = []
    values = by_patches(lambda at: asked.append(len(at)) or truth[at], np.array(coordinates))
    return values, sum(asked) / len(truth)


def test_a_smooth_function_is_asked_for_few_points_however_many_axes_repeat_others():
    values, asked = patched(SMOOTH, X, Y, X + 1, np.ones_like(X), Y - X)
    assert_allclose(values, SMOOTH, atol=1e-4, rtol=0)
    assert asked < 0.2


@pytest.mark.parametrize(
    "truth",
    [SMOOTH + (X > 0.4), SMOOTH + np.abs(Y - 0.5), np.where(X > 1.5, np.nan, SMOOTH), np.sin(1e4 * X)],
    ids=["step", "kink", "no value", "noise"],
)
def test_any_other_is_not_smoothed_over(truth):
    assert_allclose(patched(truth, X, Y)[0], truth, atol=1e-4, rtol=0)


def test_a_rare_point_off_the_others_is_not_guessed():
    rare = 0.3 * (np.arange(len(X)) == 7)
    assert_allclose(patched(SMOOTH + rare, X, Y, rare)[0], SMOOTH + rare, atol=1e-4, rtol=0)


@pytest.mark.parametrize("levels", [1, 3])
def test_few_distinct_points_are_left_to_the_function(levels):
    x = np.arange(5_000) % levels / 10
    values, asked = patched(np.exp(x), x, x)
    assert (values.tolist(), asked) == (np.exp(x).tolist(), 1)
