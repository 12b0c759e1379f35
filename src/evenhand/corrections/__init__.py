"""Corrections: fitted once, saved as JSON, and applied to a quote in the same way alone or in a batch."""

from evenhand.corrections.base import CORRECTIONS, Correction, load
from evenhand.corrections.discrimination_free import DiscriminationFree
from evenhand.corrections.multicalibration import Multicalibration
from evenhand.corrections.reweighting import Reweighting
from evenhand.corrections.wasserstein import Wasserstein

__all__ = ["CORRECTIONS", "Correction", "DiscriminationFree", "Multicalibration", "Reweighting", "Wasserstein", "load"]
