from . import checks
from .corrections import (
    DiscriminationFree,
    KLInsensitive,
    MarginallyFair,
    Multicalibration,
    Reweighting,
    Wasserstein,
    insensitive_premium,
    load,
    marginally_fair_premium,
)
from .data.examples import motor_book
from .data.portfolio import Portfolio
from .errors import EvenhandError, EvenhandWarning, InputError, OutputError
from .findings import Finding
from .report import write_report
from .workflows.audit import audit
from .workflows.compare import compare
from .workflows.correct import correct
from .workflows.premiums import benchmark_premiums
from .workflows.result import Result

__all__ = [
    "DiscriminationFree",
    "EvenhandError",
    "EvenhandWarning",
    "Finding",
    "InputError",
    "KLInsensitive",
    "MarginallyFair",
    "Multicalibration",
    "OutputError",
    "Portfolio",
    "Result",
    "Reweighting",
    "Wasserstein",
    "audit",
    "benchmark_premiums",
    "checks",
    "compare",
    "correct",
    "insensitive_premium",
    "load",
    "marginally_fair_premium",
    "motor_book",
    "write_report",
]
__version__: str
