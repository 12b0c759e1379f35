"""The races. Each function prepares its data, untimed, and yields what to time."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import evenhand as eh
from benchmarks.books import FACTORS, ROLES, simulate
from benchmarks.timing import Race


def multicalibration():
    from insurance_fairness import MulticalibrationAudit

    rows = simulate(np.random.default_rng(0), 1_000_000)
    years, price = rows["years"].to_numpy(), rows["price"].to_numpy()
    # The peer is quickest with its groups as integers, so it gets them that way.
    arrays = rows["loss"].to_numpy() / years, price, (rows["group"] == "b").to_numpy().astype(int), years

    def agree(ours, theirs):
        cells = ours.table.filter(check="multicalibration", metric="actual_to_expected")
        expected = theirs.bin_group_table.sort("group", "bin")["ae_ratio"]
        assert_allclose(cells["estimate"], expected, rtol=0.02)  # Band edges differ by up to 0.05%.

    yield Race(
        "Calibration and multicalibration with intervals, 1M rows",
        "insurance-fairness `MulticalibrationAudit`",
        lambda: eh.audit(eh.Portfolio(rows, **ROLES), checks=["calibration", "multicalibration"]),
        lambda: MulticalibrationAudit().audit(*arrays),
        agree,
        target=4,
    )


def scaling():
    """Ten times the rows must cost at most about ten times the time, so the small run must take a tenth or more."""
    small = simulate(np.random.default_rng(0), 300_000)

    def agree(large, little):
        ratios = [r.table.filter(check="calibration", metric="actual_to_expected")["estimate"] for r in (large, little)]
        assert_allclose(*ratios, rtol=1e-9)

    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in ((".csv", pl.DataFrame.write_csv), (".parquet", pl.DataFrame.write_parquet)):
            paths = [Path(folder, f"{times}{suffix}") for times in (10, 1)]
            write(pl.concat([small] * 10), paths[0])
            write(small, paths[1])
            runs = [lambda path=path: eh.audit(eh.Portfolio(path, **ROLES, factors=FACTORS)) for path in paths]
            yield Race(f"Default audit of 3M rows from {suffix}", "the same on 300,000 rows", *runs, agree, 0.1, 2)


RACES = {race.__name__: race for race in (multicalibration, scaling)}
