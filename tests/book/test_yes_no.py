import polars as pl
import pytest

import evenhand as eh
from evenhand.engine.backends import collect

BITS, WORDS = [1, 1, 0, 0], ["refer", "refer", "accept", "accept"]
KEPT, TURNED = [1, 1, 0, 0], [0, 0, 1, 1]


def read(decision, outcome, positive):
    rows = pl.DataFrame({"accepted": decision, "defaulted": outcome})
    book = eh.Portfolio(rows, decision="accepted", outcome="defaulted", positive=positive)
    frame = collect(book.frame)
    return frame["decision"].to_list(), frame["outcome"].to_list()


@pytest.mark.parametrize(
    ("decision", "outcome", "positive", "wanted"),
    [
        (BITS, BITS, 0, (KEPT, TURNED)),
        (BITS, [1.0] * 4, "0", (KEPT, [0] * 4)),
        (list("yynn"), list("yynn"), "n", (KEPT, TURNED)),
        ([True, True, False, False], [True, True, False, False], False, (KEPT, TURNED)),
        (WORDS, BITS, ["refer", 0], (KEPT, TURNED)),
        (BITS, list("yynn"), 0, (TURNED, KEPT)),
        ([2, 2, 1, 1], [2, 2, 1, 1], 2, (KEPT, KEPT)),
        (BITS, BITS, {"accepted": 0}, (TURNED, KEPT)),
        (BITS, [True, True, False, False], {"Accepted": 0, "defaulted": 0}, (TURNED, TURNED)),
        ([2, 1, 0, 0], BITS, {"accepted": [1, 2]}, (KEPT, KEPT)),
        (WORDS, BITS, ["accept", "defaulted=0"], (TURNED, TURNED)),
        (BITS, ["<=50K", "<=50K", ">50K", ">50K"], "<=50K", (KEPT, KEPT)),
    ],
)
def test_a_positive_value_reaches_the_column_that_it_is_meant_for(decision, outcome, positive, wanted):
    assert read(decision, outcome, positive) == wanted


@pytest.mark.parametrize(
    ("decision", "outcome", "positive", "message"),
    [
        ([2, 1, 0, 0], BITS, 0, "could be meant for.*--positive defaulted=0"),
        ([2, 2, 1, 1], BITS, [1, 0], "could be meant for"),
        (BITS, BITS, {"defualted": 0}, 'names "defualted"'),
        (BITS, BITS, "defualted=0", "in neither"),
        (BITS, BITS, {"defaulted": 2}, "is none of them"),
        (BITS, BITS, {"defaulted": None}, "a table of columns and their values"),
        (WORDS, BITS, {"defaulted": 0}, "Say which means yes"),
    ],
)
def test_an_ambiguous_or_misplaced_value_is_refused(decision, outcome, positive, message):
    with pytest.raises(eh.InputError, match=message):
        read(decision, outcome, positive)
