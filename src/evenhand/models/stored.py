"""The parent of everything that is saved with a correction: plain data, checked as it is loaded."""

import msgspec


class Stored(msgspec.Struct, eq=False, forbid_unknown_fields=True, tag_field="kind"):
    """A subclass's `tag` and field names are part of the file format, and must not change."""

    __hash__ = object.__hash__


def expect(holds: bool, what: str) -> None:
    """Refuse a stored state whose parts do not fit together."""
    if not holds:
        raise ValueError(what)
