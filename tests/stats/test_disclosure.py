"""The quick bound on leverages admits only what the full test does."""

import numpy as np
import pytest

from evenhand.stats import disclosure


@pytest.mark.parametrize("large", [1.0, 1e6])
@pytest.mark.parametrize("apart", [0, 1, 9, 10, 12, 300])
def test_cells_that_differ_by_a_few_people(apart, large, monkeypatch):
    codes = np.random.default_rng(0).integers(0, 4, (3, 3_000))
    cells = [np.arange(3_000), *(np.flatnonzero(each == level) for each in codes for level in range(4))]
    cells += [cells[1][apart:], cells[2][:3]]
    people = np.where(np.arange(3_000) < 2_000, 1.0, large)
    quick = disclosure.publishable(people, cells)
    assert quick == [*[True] * 13, not 0 < apart < 10, False]
    monkeypatch.setattr(disclosure, "_MOST_BOUNDED", 0)
    assert disclosure.publishable(people, cells) == quick
