"""Generated books whose truth is known, for the demos and for trying things out."""

from evenhand.data.examples.motor import MOTOR_ROLES, motor_book
from evenhand.data.examples.underwriting import UNDERWRITING_ROLES, underwriting_book

__all__ = ["MOTOR_ROLES", "UNDERWRITING_ROLES", "motor_book", "underwriting_book"]
