from . import checks
from .corrections import (
    DiscriminationFree,
    KLInsensitive,
    MarginallyFair,
    Multicalibration,
    Responsibility,
    Reweighting,
    Thresholds,
    Wasserstein,
    insensitive_premium,
    label_weights,
    load,
    marginally_fair_premium,
)
from .data.examples import job_seekers, motor_book, underwriting_book
from .data.portfolio import Portfolio
from .errors import EvenhandError, EvenhandWarning, InputError, OutputError
from .explaining import local_surrogate, relativities, shap_values, tree_path
from .findings import Finding
from .pooling.coherence import coherence
from .pooling.partitions import actuarially_fair_price
from .profiles.fairness_tree import fairness_tree
from .report import summary, write_report
from .workflows.allocate import allocate
from .workflows.audit import audit
from .workflows.compare import compare
from .workflows.correct import correct
from .workflows.explain import explain
from .workflows.insure import insure
from .workflows.pool import pool
from .workflows.premiums import benchmark_premiums
from .workflows.result import Result
from .workflows.scorers import ParityScorer
from .workflows.simulate import fit_elasticity, simulate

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
    "ParityScorer",
    "Portfolio",
    "Responsibility",
    "Result",
    "Reweighting",
    "Thresholds",
    "Wasserstein",
    "actuarially_fair_price",
    "allocate",
    "audit",
    "benchmark_premiums",
    "checks",
    "coherence",
    "compare",
    "correct",
    "explain",
    "fairness_tree",
    "fit_elasticity",
    "insensitive_premium",
    "insure",
    "job_seekers",
    "label_weights",
    "load",
    "local_surrogate",
    "marginally_fair_premium",
    "motor_book",
    "pool",
    "relativities",
    "shap_values",
    "simulate",
    "summary",
    "tree_path",
    "underwriting_book",
    "write_report",
]
__version__: str
