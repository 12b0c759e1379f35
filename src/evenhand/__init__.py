"""Evenhand tells an insurer whether its prices and decisions are fair, in which sense, and how sure that is."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evenhand import checks
    from evenhand.data.examples import motor_book
    from evenhand.data.portfolio import Portfolio
    from evenhand.errors import EvenhandError, InputError, OutputError
    from evenhand.findings import Finding
    from evenhand.report import write_report
    from evenhand.workflows.audit import audit
    from evenhand.workflows.result import Result

__all__ = [
    "EvenhandError",
    "Finding",
    "InputError",
    "OutputError",
    "Portfolio",
    "Result",
    "audit",
    "checks",
    "motor_book",
    "write_report",
]

# Names load on first use, so that `evenhand --help` need not wait for Polars and SciPy.
_HOMES = {
    "data.examples": ("motor_book",),
    "data.portfolio": ("Portfolio",),
    "errors": ("EvenhandError", "InputError", "OutputError"),
    "findings": ("Finding",),
    "report": ("write_report",),
    "workflows.audit": ("audit",),
    "workflows.result": ("Result",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name == "checks":
            return importlib.import_module("evenhand.checks")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"evenhand.{home}"), name)
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")

    def __dir__():
        return __all__
