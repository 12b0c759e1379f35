"""Outcomes that were seen for only some of the rows."""

from typing import Any

import narwhals as nw

from evenhand.data.roles import Roles
from evenhand.engine.backends import Frame


def as_forecast(frame: Frame, roles: Roles) -> tuple[Frame, dict[str, Any]]:
    """The rows whose outcome is known, with the score as their price, and the roles that this changes."""
    weight, score = nw.col("exposure"), nw.col("score")
    known = frame.filter(~nw.col("outcome").is_null())
    known = known.with_columns(price=score, expected=score * weight, outcome=nw.col("outcome") * weight)
    return known, {"price": roles.score, "missing": "stop"}
