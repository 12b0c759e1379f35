"""Why a price, a score or a decision is what it is: for a gap between groups, or for one person."""

from evenhand.explaining.black_box import local_surrogate, shap_values
from evenhand.explaining.glass_box import relativities, tree_path

__all__ = ["local_surrogate", "relativities", "shap_values", "tree_path"]
