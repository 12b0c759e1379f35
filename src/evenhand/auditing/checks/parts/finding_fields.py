"""The fields of a finding about a group, or about a group against its other side."""

from typing import Any

from evenhand.book.attributes import Attribute
from evenhand.results.findings import REST, Cell, Level


def about(attribute: Attribute, group: int, exposure: float, people: float) -> dict[str, Any]:
    """The fields of a finding about one group."""
    who = {"attribute": attribute.name, "group": attribute.labels[group], "cells": (_cell(attribute, group),)}
    # An inferred group has a fractional number, of which the last digit depends on the order of adding.
    return who | {"exposure": exposure, "people": max(int(people + 1e-6), int(people > 1e-9))}


def against(attribute: Attribute, group: int, exposure: float, people: float, theirs: float) -> dict[str, Any]:
    """The fields of a finding that compares a group of `people` with `theirs` on the other side."""
    return about(attribute, group, exposure, min(people, theirs) or people) | {
        "reference": REST if attribute.reference is None else attribute.labels[attribute.reference],
        "mirrored": attribute.mirrored,
        # The sums of the rest are those of everyone, less the group's.
        "cells": (_cell(attribute, group), _cell(attribute, attribute.reference)),
    }


def _cell(attribute: Attribute, group: int | None) -> Cell:
    return () if group is None or len(attribute.labels) == 1 else (Level(attribute, int(group)),)


def nobody_to_compare(attribute: Attribute) -> str:
    """The reason that a comparison has only one side."""
    if len(attribute.labels) == 1:
        return f'"{attribute.name}" has only one group, "{attribute.labels[0]}", so there is nothing to compare.'
    return "One side of the comparison has no exposure here."
