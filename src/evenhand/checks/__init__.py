"""The checks. Each measures, and none judges: that is a profile's work."""

from evenhand.checks.balance import balance
from evenhand.checks.calibration import calibration
from evenhand.checks.direct_use import direct_use
from evenhand.checks.independence import conditional_independence, independence
from evenhand.checks.multicalibration import multicalibration
from evenhand.checks.proxy import proxy
from evenhand.checks.scan import scan

__all__ = [
    "balance",
    "calibration",
    "conditional_independence",
    "direct_use",
    "independence",
    "multicalibration",
    "proxy",
    "scan",
]
