"""The checks. Each measures, and none judges: that is a profile's work."""

from evenhand.checks.association import association
from evenhand.checks.balance import balance
from evenhand.checks.calibration import calibration
from evenhand.checks.direct_use import direct_use
from evenhand.checks.error_rates import error_rates
from evenhand.checks.error_scan import error_scan
from evenhand.checks.independence import conditional_independence, independence
from evenhand.checks.multicalibration import multicalibration
from evenhand.checks.protected_share import protected_share
from evenhand.checks.proxy import proxy
from evenhand.checks.ranking import ranking
from evenhand.checks.regression import decision_regression, price_regression
from evenhand.checks.regression_variables import variables
from evenhand.checks.representation import representation
from evenhand.checks.scan import scan
from evenhand.checks.selection import selection
from evenhand.checks.statement import statement

__all__ = [
    "association",
    "balance",
    "calibration",
    "conditional_independence",
    "decision_regression",
    "direct_use",
    "error_rates",
    "error_scan",
    "independence",
    "multicalibration",
    "price_regression",
    "protected_share",
    "proxy",
    "ranking",
    "representation",
    "scan",
    "selection",
    "statement",
    "variables",
]
