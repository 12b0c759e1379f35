"""Predictions that Evenhand did not make: the user's own model, or columns of the book."""

from evenhand.models.supplied.adapting import for_explaining, for_groups, for_losses, for_prices
from evenhand.models.supplied.columns import Columns
from evenhand.models.supplied.supplied_model import SuppliedModel

__all__ = ["Columns", "SuppliedModel", "for_explaining", "for_groups", "for_losses", "for_prices"]
