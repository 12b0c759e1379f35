"""Each kind of outcome, told from the values or stated."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_tweedie_deviance

import evenhand as eh
from support import OPTIONS, audit, book, one, small

RNG = np.random.default_rng(0)
CHANCE = RNG.uniform(0.1, 0.6, 200)
HAPPENED = (RNG.random(200) < CHANCE) * 1.0
ROWS = small(CHANCE, HAPPENED, ["a", "b"] * 100)
BY_SCIKIT_LEARN = {
    "amount": mean_tweedie_deviance(HAPPENED, CHANCE, power=1.5),
    "count": mean_poisson_deviance(HAPPENED, CHANCE),
    "binary": 2 * log_loss(HAPPENED, CHANCE),
}


@pytest.mark.parametrize("kind", BY_SCIKIT_LEARN)
def test_a_stated_kind_gives_its_own_deviance_in_the_engine_and_in_memory(kind):
    result = audit(ROWS, "balance", outcome_kind=kind)
    in_memory = book(ROWS, outcome_kind=kind).outcome.deviances(HAPPENED, CHANCE, np.ones(200)).mean()
    assert [one(result, "deviance").estimate, in_memory] == approx([BY_SCIKIT_LEARN[kind]] * 2)
    assert result.to_dict()["outcome_kind"] == kind


def test_amounts_in_whole_thousands_look_like_counts_until_stated(cli):
    small([0.9] * 200, [0, 0, 1, 0, 4] * 40, ["a", "b"] * 100).write_csv("book.csv")
    command = ["audit", "book.csv", *OPTIONS, "--check", "balance", "--format", "json"]
    kinds = [cli(*command, *stated).json["outcome_kind"] for stated in ([], ["--outcome-kind", "amount"])]
    assert kinds == ["count", "amount"]


@pytest.mark.parametrize(
    ("roles", "loss", "message"),
    [
        ({"outcome_kind": "count"}, 1.5, r"not a whole number from 0 in .*row 2.*1\.5"),
        ({"outcome_kind": "count"}, -1, "not a whole number from 0"),
        ({"outcome_kind": "binary"}, 2, "not 0 or 1"),
        ({"outcome_kind": "money"}, 1, "must be amount, count or binary"),
        ({"outcome_kind": "count", "outcome": None}, 1, "given with --outcome"),
    ],
)
def test_a_kind_that_the_values_refute_is_refused(roles, loss, message):
    with pytest.raises(eh.InputError, match=message):
        book(small([0.3] * 4, [0.0, loss, 1, 0], list("abab")), **roles)
