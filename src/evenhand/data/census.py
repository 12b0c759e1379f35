"""The one pass over a book's figures from which the checks of its input start."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import narwhals as nw

from evenhand.data.roles import Roles
from evenhand.engine.backends import Frame, count_true, summarise


class Extent(NamedTuple):
    """Of one column. Where it has no values, its figures are zero."""

    least: float
    most: float
    total: float

    @property
    def largest(self) -> float:
        return max(-self.least, self.most)


@dataclass(frozen=True)
class Census:
    """What nearly every book needs to have counted. Rarer things are counted only if this shows that they occur.

    Attributes:
        claims: The rows whose outcome is not zero.
        logs: The sums for a regression of log price on log exposure, if that test applies. They are centred within
            the rows with a claim and within the others.
    """

    rows: int
    extents: Mapping[str, Extent]
    missing: Mapping[str, int]
    claims: int
    logs: Mapping[str, float]


def take_census(frame: Frame, roles: Roles) -> Census:
    """Count the columns that hold the roles' figures, and `exposure` and `price` if the frame has made its own."""
    figures = [name for name in dict.fromkeys([*roles.numbers, "exposure", "price"]) if name in frame.collect_schema()]
    columns = [*figures, *["id"] * bool(roles.id)]
    wanted = {f"missing_{name}": nw.col(name).null_count() for name in columns}
    for name in figures:
        column = nw.col(name)
        wanted |= {f"least_{name}": column.min(), f"most_{name}": column.max(), f"total_{name}": column.sum()}
    if roles.outcome:
        wanted["claims"] = count_true(frame, nw.col("outcome") != 0)
    frame, logs = _with_logs(frame, roles)
    found = {name: value or 0 for name, value in summarise(frame, rows=nw.len(), **wanted, **logs).items()}
    return Census(
        rows=found["rows"],
        extents={name: Extent(*(float(found[f"{fact}_{name}"]) for fact in Extent._fields)) for name in figures},
        missing={name: found[f"missing_{name}"] for name in columns},
        claims=found.get("claims", 0),
        logs=_centred(found) if logs else {},
    )


def _with_logs(frame: Frame, roles: Roles) -> tuple[Frame, dict[str, nw.Expr]]:
    if roles.as_given or not roles.exposure or not roles.has_price:
        return frame, {}
    exposure, price = nw.col("exposure"), nw.col("price" if roles.price else "earned")
    usable = nw.when(exposure > 0, price > 0)
    x, y = nw.col("x"), nw.col("y")
    sums = {"n": x.count(), "x": x.sum(), "y": y.sum(), "xx": (x * x).sum(), "xy": (x * y).sum(), "yy": (y * y).sum()}
    claimed = nw.when(nw.col("outcome") != 0 if roles.outcome else x.is_null())
    sums |= {
        "claimed_n": claimed.then(x).count(),
        "claimed_x": claimed.then(x).sum(),
        "claimed_y": claimed.then(y).sum(),
    }
    return frame.with_columns(x=usable.then(exposure).log(), y=usable.then(price).log()), sums


def _centred(found: Mapping[str, float]) -> dict[str, float]:
    """A death or a total loss ends the exposure, and the dearest risks have most, which hides how amounts rise."""
    claimed = {name: found[f"claimed_{name}"] for name in "nxy"}
    parts = [part for part in (claimed, {name: found[name] - claimed[name] for name in "nxy"}) if part["n"]]
    products = {
        a + b: found[a + b] - sum(part[a] * part[b] / part["n"] for part in parts) for a, b in ("xx", "xy", "yy")
    }
    return {"n": found["n"] + 1 - len(parts), "x": 0.0, "y": 0.0, **products}
