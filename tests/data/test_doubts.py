"""Roles that can be used, and are probably not what the user meant."""

import polars as pl
import pytest

import evenhand as eh
from support import book


def test_a_group_under_two_spellings_is_refused_unless_they_are_codes(rows):
    mixed = rows.with_columns(group=pl.Series(["F", "Female", "Male", "Male"] * (len(rows) // 4)))
    with pytest.raises(eh.InputError, match='both "F" and "Female"'):
        book(mixed)
    assert len(book(mixed, categorical=["group"]).attributes[0].labels) == 3


@pytest.mark.parametrize(
    ("changes", "roles", "caution"),
    [
        ({"years": pl.col("years") * 365}, {}, "Premium is about 4"),
        ({"loss": pl.col("loss") * 100}, {}, "Premium is about 1/"),
        ({"loss": pl.col("loss") > 0}, {}, "as if every claim cost the same"),
        ({}, {"exposure": None}, 'If "years" is the time at risk'),
        ({}, {"score": "age", "threshold": 640}, "selects nobody"),
        ({}, {"score": "age", "threshold": 0.5}, "selects everyone"),
    ],
)
def test_a_doubt_reaches_the_summary(rows, changes, roles, caution):
    result = eh.audit(book(rows.with_columns(**changes), **roles), checks=["calibration"])
    (said,) = result.scope.cautions
    assert caution in said
    assert said in eh.summary(result).document.caveats


def test_a_plain_book_raises_no_doubt(rows):
    assert book(rows).cautions() == []
