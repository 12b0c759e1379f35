"""The checks. Each measures, and none judges: that is a profile's work."""

from evenhand.auditing.checks.association import association
from evenhand.auditing.checks.balance import balance
from evenhand.auditing.checks.calibration import calibration
from evenhand.auditing.checks.direct_use import direct_use
from evenhand.auditing.checks.error_rates import error_rates
from evenhand.auditing.checks.error_scan import error_scan
from evenhand.auditing.checks.independence import conditional_independence, independence
from evenhand.auditing.checks.mortality import mortality
from evenhand.auditing.checks.multicalibration import multicalibration
from evenhand.auditing.checks.ordered_classes import ordered_classes
from evenhand.auditing.checks.protected_share import protected_share
from evenhand.auditing.checks.proxy import proxy
from evenhand.auditing.checks.ranking import ranking
from evenhand.auditing.checks.regression import class_regression, decision_regression, price_regression
from evenhand.auditing.checks.regression_variables import variables
from evenhand.auditing.checks.representation import representation
from evenhand.auditing.checks.scan import scan
from evenhand.auditing.checks.selection import selection
from evenhand.auditing.checks.statement import statement
from evenhand.auditing.checks.trend import trend
from evenhand.auditing.checks.true_classes import class_errors
from evenhand.auditing.checks.uneven_labels import checking, missing_inputs

__all__ = [
    "association",
    "balance",
    "calibration",
    "checking",
    "class_errors",
    "class_regression",
    "conditional_independence",
    "decision_regression",
    "direct_use",
    "error_rates",
    "error_scan",
    "independence",
    "missing_inputs",
    "mortality",
    "multicalibration",
    "ordered_classes",
    "price_regression",
    "protected_share",
    "proxy",
    "ranking",
    "representation",
    "scan",
    "selection",
    "statement",
    "trend",
    "variables",
]
