from functools import partial

import numpy as np
import polars as pl
import pytest
from pytest import approx

import evenhand as eh
from benchmarks.books import FACTORS, simulate
from support import assert_same, audit, small

SEGMENT = (pl.col("region") == "C") & (pl.col("cover") == "full")


def planted(overcharge, in_segment, where=SEGMENT):
    rows = simulate(np.random.default_rng(0), 200_000, share=0.5, sigma=0.5, overcharge=overcharge)
    return rows.with_columns(pl.col("price") * pl.when(where & (pl.col("group") == "a")).then(in_segment).otherwise(1))


@pytest.mark.parametrize("overcharge", [1.0, 1.3])
def test_one_planted_segment_is_one_finding(overcharge):
    rows = planted(overcharge, 2.5)
    found = audit(rows, "scan", factors=FACTORS).table.filter(group="a")
    assert found.filter(verdict="flagged")["segment"].to_list() == ["region = C, cover = full"]
    assert found["at_stake"].abs().is_sorted(descending=True)
    ratio = pl.col("loss").sum() / (pl.col("price") * pl.col("years")).sum()
    a, b = rows.filter(SEGMENT).group_by("group").agg(ratio).sort("group")["loss"]
    assert found.filter(verdict="flagged")["estimate"].item() == approx(a / b)


def test_two_causes_are_both_found():
    rows = planted(1.0, 2.5, SEGMENT | (pl.col("region") == "F"))
    flagged = audit(rows, "scan", factors=FACTORS).table.filter(group="a", verdict="flagged")
    assert set(flagged["segment"]) == {"region = F", "region = C, cover = full"}


def test_a_gap_across_the_book_is_not_also_a_segment():
    result = audit(planted(1.4, 1.0), "calibration", "scan", factors=FACTORS)
    assert set(result.table.filter(verdict="flagged")["check"]) == {"calibration"}


def test_every_segment_tried_counts_towards_multiplicity():
    result = audit(planted(1.0, 1.3), partial(eh.checks.scan, top=1), factors=["region", "cover"])
    found = result.findings[0]
    assert found.p_adjusted == approx(min(1, (6 + 3 + 18) * found.p_value))
    assert found.p_adjusted < 1


def test_wide_passes_give_what_separate_ones_do(rows):
    assert_same(audit(rows, "scan", factors=FACTORS), audit(rows, "scan", factors=FACTORS, id="holder"))


def test_the_attribute_is_left_out_of_its_own_factors(rows):
    result = audit(rows, "scan", protected=["age"], factors=["age", "cover"])
    assert all(finding.segment.startswith("cover = ") for finding in result.findings)


def test_too_few_claims_are_not_assessed():
    result = audit(small([9] * 4, [0, 5, 0, 7], list("abab"), zone=list("xxyy")), "scan", factors=["zone"])
    assert result.verdict == "not_assessed"
