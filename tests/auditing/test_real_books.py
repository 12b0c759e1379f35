"""Figures that were computed from the public books by other means."""

import pytest
from pytest import approx

import evenhand as eh
from benchmarks.books import REAL_BOOKS
from support import one


@pytest.mark.parametrize(
    ("name", "group", "exposure", "mean_price", "absolute"),
    [
        ("ausprivauto0405", "Female", 17_954.60, 292.88, 0.9335),
        ("ausprivauto0405", "Male", 13_846.21, 292.94, 1.0862),
        ("beMTPL97", "female", 37_951.33, 192.62, 0.9808),
        ("beMTPL97", "male", 107_265.49, 178.57, 1.0073),
    ],
)
def test_group_totals(real, name, group, exposure, mean_price, absolute):
    result = eh.audit(eh.Portfolio(real(name), **REAL_BOOKS[name]), checks=["calibration", "independence"])
    ratio = one(result, "actual_to_expected", group=group)
    assert ratio.estimate == approx(absolute, abs=5e-5)
    assert (ratio.exposure, one(result, "mean_price", group=group).estimate) == approx((exposure, mean_price), abs=5e-3)


@pytest.mark.parametrize(
    ("name", "group", "figures", "p_value", "verdict"),
    [
        ("ausprivauto0405", "Female", (0.8594, 0.765, 0.966), 0.011, "flagged"),
        ("beMTPL97", "female", (0.9737, 0.886, 1.067), 0.58, "inconclusive"),
    ],
)
def test_women_against_men(real, monkeypatch, name, group, figures, p_value, verdict):
    def audit():
        return eh.audit(
            eh.Portfolio(real(name), **REAL_BOOKS[name]), checks=["calibration", "multicalibration", "scan"]
        )

    assert audit().verdict == verdict
    # The reference figures are those before the adjustment for claim size.
    monkeypatch.setattr("evenhand.stats.claims._relative_inflation", lambda *sides: lambda share: 1.0)
    found = one(audit(), "relative_actual_to_expected", group=group)
    assert found.estimate == approx(figures[0], abs=5e-5)
    assert (found.low, found.high) == approx(figures[1:], abs=5e-4)
    assert float(f"{found.p_value:.2g}") == p_value
