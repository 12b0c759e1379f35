"""Generated books whose truth is known, for the demos and for trying things out."""

from evenhand.data.examples.motor import MOTOR_ROLES, motor_book

__all__ = ["MOTOR_ROLES", "motor_book"]
