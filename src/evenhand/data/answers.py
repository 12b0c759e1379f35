"""Columns that say yes or no in the user's own words, such as approve and decline. Which is yes is never guessed."""

import re
from collections.abc import Mapping

import narwhals as nw

from evenhand.data.columns import is_yes_no, label_identity
from evenhand.data.roles import Roles, option
from evenhand.data.table import Table, key
from evenhand.data.text import MISSING
from evenhand.engine.backends import collect, lookup, summarise
from evenhand.errors import InputError
from evenhand.wording import exact, quoted

MOST_ANSWERS = 10


def read_answers(table: Table, roles: Roles, position: Mapping[str, int]) -> dict[int, nw.Expr]:
    """The decision, and the outcome that goes with a decision or a score, as 1, 0 or null."""
    asked = ["decision"] * bool(roles.decision)
    asked += ["outcome"] * bool(
        roles.outcome and not roles.has_price and (roles.score or roles.decision or roles.positive)
    )
    positives = {_identity(value): value for value in roles.positive}
    answers: dict[int, nw.Expr] = {}
    unused = dict(positives)
    for role in asked:
        at = position[role]
        if not positives and _is_zero_or_one(table, at):
            continue
        spellings = _spellings(table, at)
        labels = sorted(set(spellings.values()) - {MISSING})
        yes = set(labels) & positives.keys()
        unused = {label: value for label, value in unused.items() if label not in yes}
        if not yes and is_yes_no(labels):
            yes = {label for label in labels if label_identity(label, yes_no=True) == "yes"}
        elif not yes and len(labels) == 1 and positives:
            unused = {}  # Nobody had the positive value.
        elif not yes or len(labels) > MOST_ANSWERS:
            raise _refusal(f'Column "{table.names[at]}" ({option(role)})', labels, list(positives.values()))
        codes = {text: int(label in yes) for text, label in spellings.items() if label != MISSING}
        code = lookup(table.frame, table.text(at), codes, -1)
        answers[at] = nw.when(code >= 0).then(code.cast(nw.Float64))
    if unused:
        raise InputError(f"--positive {quoted(unused.values())} is in neither the decision nor a yes/no outcome.")
    return answers


def _is_zero_or_one(table: Table, position: int) -> bool:
    dtype, column = table.dtype(position), nw.col(key(position))
    if not dtype.is_numeric():
        return dtype == nw.Boolean
    if dtype.is_integer():
        span = summarise(table.frame, least=column.min(), most=column.max())
        return set(span.values()) <= {0, 1, None}
    number = column.cast(nw.Float64).fill_nan(None)
    return not summarise(table.frame, other=((number != 0) & (number != 1)).any())["other"]


def _spellings(table: Table, position: int) -> dict[str, str]:
    texts = collect(table.frame.select(text=table.text(position)).unique().head(20 * MOST_ANSWERS))["text"]
    return {text: _identity(text) for text in texts.drop_nulls()}


def _identity(value: object) -> str:
    text = label_identity(exact(value) if isinstance(value, float) else str(value), yes_no=False)
    return re.sub(r"^(-?[0-9]+)[.,]0*$", r"\1", text)


def _refusal(title: str, labels: list[str], positives: list[object]) -> InputError:
    if len(labels) > MOST_ANSWERS or (len(labels) > 2 and all(re.fullmatch(r"[-0-9.,e]+", text) for text in labels)):
        return InputError(
            f"{title} must say yes or no, but holds {quoted(labels, most=4)}. Audit amounts of money with --price, "
            "and give a score as --score with --threshold."
        )
    if positives:
        return InputError(f"{title} holds {quoted(labels)}, and --positive {quoted(positives)} is none of them.")
    return InputError(f"{title} holds {quoted(labels)}. Say which means yes with --positive.")
