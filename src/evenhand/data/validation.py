"""Checks a book's figures once, so that inner code can trust them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import narwhals as nw

from evenhand.data.roles import Roles, option
from evenhand.data.table import Table
from evenhand.engine.backends import Frame, summarise
from evenhand.errors import InputError
from evenhand.stats.means import slope_interval
from evenhand.wording import count

OutcomeKind = Literal["amount", "count", "binary"]

_OUTCOMES = ("outcome", "claim_count")
_WHEN_NEGATIVE = {
    "exposure": "Net off cancellations against their policies first.",
    "price": "Net off refunds against their policies first.",
    "earned": "Net off refunds against their policies first.",
    "claim_count": "Net off withdrawn claims against their policies first.",
}


@dataclass(frozen=True)
class Survey:
    """What one pass over the rows in use shows."""

    rows: int
    exposure: float
    price_span: tuple[float, float]
    claims: int
    gross_outcome: float
    outcome_kind: OutcomeKind | None
    score_span: tuple[float, float] | None
    notes: tuple[str, ...]


class Completeness(NamedTuple):
    """All the rows read, and the condition for those that are to be left out, if any are."""

    frame: Frame
    rows: int
    dropped: nw.Expr | None
    notes: tuple[str, ...]


def complete_rows(table: Table, roles: Roles) -> Completeness:
    """Refuse impossible figures and apply the rule for missing ones. The frame has a column for each role."""
    columns = {**roles.numbers, **({"id": roles.id} if roles.id else {})}
    facts = summarise(
        table.frame,
        rows=nw.len(),
        **{f"missing_{role}": nw.col(role).null_count() for role in columns},
        **{f"least_{role}": nw.col(role).min() for role in roles.numbers},
        **{f"most_{role}": nw.col(role).abs().max() for role in roles.numbers},
    )
    if facts["rows"] == 0:
        raise InputError(f"There are no rows in {table.title}, only a header.")
    frame, notes, dropping = table.frame, [], []
    for role, name in columns.items():
        title, column = f'Column "{name}" ({option(role)})', nw.col(role)
        if (facts.get(f"most_{role}") or 0) > 1e100:
            where = table.first(column.abs() > 1e100, column)
            raise InputError(f"{title} is infinite or absurdly large in {where}. Correct those rows.")
        if role not in ("outcome", "score", *roles.figures) and (facts.get(f"least_{role}") or 0) < 0:
            way_out = _WHEN_NEGATIVE.get(role, "Correct those rows.")
            raise InputError(f"{title} is negative in {table.first(column < 0, column)}. {way_out}")
        if not facts[f"missing_{role}"]:
            continue
        if role in roles.figures or (role == "id" and roles.figures):
            raise InputError(f"{title} has no value in {table.first(column.is_null())}. Fill them in.")
        if roles.missing == "drop":
            dropping.append(role)
        elif roles.missing == "zero" and role in _OUTCOMES:
            frame = frame.with_columns(column.fill_null(0.0))
            notes.append(f'"{name}" was empty in {count(facts[f"missing_{role}"], "row")}, and taken as zero.')
        elif roles.missing == "unknown" and role == "outcome":
            notes.append(
                f"The outcome is unknown in {count(facts[f'missing_{role}'], 'row')}. They count towards selection and "
                "are left out of error rates, which therefore describe only those who were checked."
            )
        else:
            zero = "--missing zero if an empty cell means no claim, or " if role in _OUTCOMES else ""
            if role == "outcome" and (roles.score or roles.decision):
                zero += "--missing unknown if it was never checked, or "
            raise InputError(
                f"{title} has no value in {table.first(column.is_null())}. Fill them in, or give {zero}"
                "--missing drop to leave those rows out."
            )
    incomplete = (
        nw.any_horizontal([nw.col(role).is_null() for role in dropping], ignore_nulls=False) if dropping else None
    )
    return Completeness(frame, facts["rows"], incomplete, tuple(notes))


def survey(frame: Frame, roles: Roles) -> Survey:
    """Describe the rows in use, whose frame has `exposure`, and `price` and `expected` if there is a price."""
    exposure, outcome, price = nw.col("exposure"), nw.col("outcome"), nw.col("price")
    counted = {"no_exposure": exposure == 0}
    wanted = {"rows": nw.len(), "exposure": exposure.sum()}
    if roles.price or roles.earned:
        counted |= {"free": price == 0}
        wanted |= {"least": price.min(), "most": price.max(), "most_expected": nw.col("expected").max()}
    if roles.score:
        wanted |= {"least_score": nw.col("score").min(), "most_score": nw.col("score").max()}
    if roles.outcome:
        counted |= {
            "claims": outcome != 0,
            "negative": outcome < 0,
            "uncovered": (outcome != 0) & (exposure == 0),
            "fractional": outcome != outcome.floor(),
        }
        wanted |= {"largest": outcome.abs().max(), "total": outcome.abs().sum()}
    if roles.outcome and roles.claim_count:
        counted |= {"uncounted": (outcome != 0) & (nw.col("claim_count") == 0)}
    facts = summarise(frame, **wanted, **{name: test.cast(nw.Int64).sum() for name, test in counted.items()})
    if facts["rows"] == 0:
        raise InputError("Every row has a missing value, so --missing drop leaves nothing to work with.")
    if facts["exposure"] == 0:
        raise InputError(f'Column "{roles.exposure}" (--exposure) is zero in every row. Name the time at risk.')
    remarks = {
        "no_exposure": "no exposure",
        "free": "a price of zero",
        "negative": "a negative outcome, such as a recovery",
        "uncovered": "a claim on zero exposure",
        "uncounted": "a claim amount but a claim count of zero",
    }
    return Survey(
        rows=facts["rows"],
        exposure=facts["exposure"],
        price_span=(facts.get("least") or 0.0, facts.get("most") or 0.0),
        claims=facts.get("claims") or 0,
        gross_outcome=facts.get("total") or 0.0,
        outcome_kind=_outcome_kind(facts, roles) if roles.outcome else None,
        score_span=(facts["least_score"], facts["most_score"]) if roles.score else None,
        notes=tuple(f"Kept: {count(facts[n], 'row')} with {text}." for n, text in remarks.items() if facts.get(n)),
    )


def _outcome_kind(facts: dict[str, float], roles: Roles) -> OutcomeKind:
    is_whole = not facts["fractional"] and not facts["negative"]
    is_yes_no = facts["largest"] == 1 or (not facts["largest"] and bool(roles.score or roles.decision))
    if is_whole and is_yes_no and facts.get("most_expected", 0) <= 1:
        return "binary"
    # Whole amounts of money are told from counts by their size: no policy averages ten claims.
    has_own_count = roles.claim_count not in (None, roles.outcome)
    return (
        "count" if is_whole and (facts["total"] or 0) < 10 * (facts["claims"] or 0) and not has_own_count else "amount"
    )


def refuse_mixed_up_price(frame: Frame, roles: Roles) -> None:
    """Stop if a rate was given as an amount or the reverse, which counts exposure twice or not at all."""
    role = "price" if roles.price else "earned"
    if roles.as_given or not roles.exposure or role not in roles.numbers:
        return
    x, y = nw.col("x"), nw.col("y")
    logs = frame.filter(nw.col("exposure") > 0, nw.col(role) > 0).select(
        x=nw.col("exposure").log(), y=nw.col(role).log()
    )
    sums = summarise(logs, n=nw.len(), x=x.sum(), y=y.sum(), xx=(x * x).sum(), xy=(x * y).sum(), yy=(y * y).sum())
    line = slope_interval(**{name: value or 0.0 for name, value in sums.items()}, level=0.99)
    if line is None:
        return
    slope, low, high = line
    name = roles.numbers[role]
    if role == "price" and low > 0.5:
        problem = f'rises with "{roles.exposure}", as if already multiplied by it'
        way_out = f'--earned "{name}" if it is the amount for the row'
    elif role == "earned" and high < 0.5:
        problem = f'does not rise with "{roles.exposure}", as an earned amount would'
        way_out = f'--price "{name}" if it is a rate, such as the annual premium'
    else:
        return
    raise InputError(
        f'Column "{name}" ({option(role)}) {problem} (slope {slope:.2f} in logs). Give {way_out}, or '
        "--as-given if the roles are right."
    )
