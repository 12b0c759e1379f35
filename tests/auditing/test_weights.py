"""A group is a column of weights in every check that sums the book."""

from dataclasses import replace

import narwhals as nw
import polars as pl
import pytest

from benchmarks.books import FACTORS
from evenhand.auditing.checks.registry import CHECKS
from evenhand.results.findings import to_table
from support import assert_same, book, ordered_roles

DECIDING = {"price": None, "score": "score", "threshold": 0.6, "outcome": "event"}
# These others need roles that this book lacks, and have tests of their own with inferred groups.
OTHERS = ("mortality", "trend")
SUMMING = [name for name, check in CHECKS.items() if check.steps and not ordered_roles(name) and name not in OTHERS]


@pytest.mark.parametrize("holder", ["none", "holder"])
@pytest.mark.parametrize("name", SUMMING)
def test_weights_of_0_and_1_give_the_findings_of_known_groups(rows, name, holder):
    rows = rows.with_columns(score=pl.col("price").rank() / len(rows), event=pl.col("loss") > 0)
    roles = DECIDING if {"decision", "score"} & set(CHECKS[name].needs) else {}
    known = book(rows, factors=FACTORS, accountable=["cover"], id=holder, **roles)
    (groups,) = known.attributes
    weights = tuple(groups.holds(at) for at in range(len(groups.labels)))
    # The code puts everyone in one group, so any sum that read it would differ.
    weighted = known._with(attributes=(replace(groups, code=nw.lit(0), weights=weights),))
    assert_same(*(to_table(CHECKS[name].run(each)) for each in (known, weighted)), tolerance=1e-7)
