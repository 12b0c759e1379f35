"""What the text of a cell means, whichever way it was typed."""

import unicodedata

MISSING = "(missing)"
"""The level of rows that have no value."""

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", MISSING)
YES_WORDS = ("yes", "y", "true", "1")
NO_WORDS = ("no", "n", "false", "0")

_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


def trim(text: str) -> str:
    """Text without the spaces around it, including those that cannot be seen."""
    return text.strip().strip(_INVISIBLE).strip()


def fold(text: str) -> str:
    """The form that names and labels share if they differ only in case, outer spaces or Unicode spelling."""
    return unicodedata.normalize("NFKC", trim(text)).casefold()
