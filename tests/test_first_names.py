"""The rules by which surnames check first names."""

import math

import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from benchmarks.race_books import NAMES, drawn
from evenhand.models.gap import Gap
from evenhand.stats.first_names import borne_out, first_names_differ
from support import one


def test_the_clearest_group_decides_at_five_percent_over_all():
    assert first_names_differ([0.5, 0.024])
    assert not first_names_differ([0.5, 0.026])
    assert not first_names_differ([math.nan, 0.5])


def test_a_gap_keeps_its_p_value_only_if_surnames_show_it_too():
    found = borne_out([0.001, 0.001, 0.001, 0.3], [1, 1, 1, -1], [1, 1, -1, -1], [0.04, 0.2, 0.001, 0.1])
    assert found == approx([0.001, 0.2, 1.0, 0.3])


@pytest.mark.parametrize(("alone", "holds"), [((0.2, 0.05), True), ((0.05, 0.05), False), ((-0.2, 0.05), False)])
def test_a_like_for_like_gap_needs_surnames_too(alone, holds):
    gap = Gap(0.15, 0.02, 0.01, alone).plus(0.0, 0.0)
    assert (gap.is_real, gap.is_direct, gap.ratio.p_value[0] < 0.05) == (holds,) * 3


def test_sixty_people_give_no_like_for_like_gap_of_any_size():
    book = eh.Portfolio(
        drawn(np.random.default_rng(0), 2_000, race=1.0).head(60), price="price", factors=["age"], **NAMES
    )
    found = [f for f in eh.audit(book, checks=["direct_use"]).findings if f.metric == "price_ratio"]
    assert any(f.is_too_weak for f in found)
    assert all(f.high / f.low < 8 for f in found if f.estimate is not None)


def test_rows_that_repeat_a_person_count_once_without_any_id():
    people = drawn(np.random.default_rng(0), 2_000).select(*NAMES, "price")
    years = pl.concat([people.with_row_index().with_columns(pl.col("price") * rise) for rise in (1, 1.03, 1.06)])

    def ends(rows, **roles):
        result = eh.audit(eh.Portfolio(rows, price="price", **NAMES, **roles), checks=["independence"])
        found = one(result, "price_ratio", group="Hispanic", check="independence")
        return found.people, found.high - found.low

    assert ends(years.drop("index")) == approx(ends(years, id="index"), rel=0.1)
    assert not eh.Portfolio(people, price="price", **NAMES).unit
