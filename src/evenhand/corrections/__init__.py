"""Corrections: fitted once, saved as JSON, and applied to a quote in the same way alone or in a batch."""

from evenhand.corrections.base import CORRECTIONS, Correction, load
from evenhand.corrections.discrimination_free import DiscriminationFree
from evenhand.corrections.insensitive import KLInsensitive, MarginallyFair
from evenhand.corrections.label_weights import label_weights
from evenhand.corrections.multicalibration import Multicalibration
from evenhand.corrections.one_profile import insensitive_premium, marginally_fair_premium
from evenhand.corrections.responsibility import Responsibility
from evenhand.corrections.reweighting import Reweighting
from evenhand.corrections.thresholds import Thresholds
from evenhand.corrections.wasserstein import Wasserstein

__all__ = [
    "CORRECTIONS",
    "Correction",
    "DiscriminationFree",
    "KLInsensitive",
    "MarginallyFair",
    "Multicalibration",
    "Responsibility",
    "Reweighting",
    "Thresholds",
    "Wasserstein",
    "insensitive_premium",
    "label_weights",
    "load",
    "marginally_fair_premium",
]
