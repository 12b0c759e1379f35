"""Asks for an optional library without loading anything, so that a command can do so first."""

from importlib.util import find_spec

from evenhand.errors import missing_extra


def require_typst() -> None:
    if find_spec("typst") is None:
        raise missing_extra("Writing a PDF", "pdf")
