"""Generated books whose truth is known, for the demos and for trying things out."""

from evenhand.book.examples.job_seekers import JOB_SEEKER_ROLES, job_seekers
from evenhand.book.examples.life import applications
from evenhand.book.examples.motor import MOTOR_ROLES, motor_book
from evenhand.book.examples.people import invented_people
from evenhand.book.examples.race import RACE_ROLES, race_book
from evenhand.book.examples.underwriting import UNDERWRITING_ROLES, underwriting_book

__all__ = [
    "JOB_SEEKER_ROLES",
    "MOTOR_ROLES",
    "RACE_ROLES",
    "UNDERWRITING_ROLES",
    "applications",
    "invented_people",
    "job_seekers",
    "motor_book",
    "race_book",
    "underwriting_book",
]
