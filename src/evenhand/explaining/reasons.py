"""Which factors went against one person, in the user's words, and what the insurer must settle before saying so."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import numpy as np

from evenhand.auditing.checks.parts.cuts import at_cut
from evenhand.book.chosen_rows import rows_of
from evenhand.book.classes import class_names
from evenhand.book.labels import Label
from evenhand.book.portfolio import Portfolio
from evenhand.book.roles import ASSIGNED
from evenhand.book.sample import Sample
from evenhand.errors import InputError, require
from evenhand.explaining.explainers import ByModel, BySurrogate, Parts
from evenhand.explaining.gaps import UNEXPLAINED
from evenhand.explaining.notice import Action, Notice, Reason
from evenhand.explaining.surrogate import GOOD_FIT
from evenhand.wording import decimals_for, exact, listing, percent, quoted

_LEAST_SHARE = 0.05
"""A smaller part, beside the largest, is no reason."""
_BEYOND_NOISE = 3.0
"""Standard errors. A factor that plays no part gets a small one from any fit, and must not be given as a reason."""
_MOST_UNEXPLAINED = 0.25
_USUALLY_PROTECTED = re.compile(
    r"(?i:(?<![a-z])(?:sex|gender|(?:fe)?male|wom[ae]n|race|racial|ethnic|religio|disab|pregnan|marital|married"
    r"|nationality|citizen|(?:national|native)[ _-]?(?:origin|country)|(?:non)?white|black|hispanic|asian"
    r"|p_(?:api|aian|multiple)))|[a-z](?:Sex|Gender|Race|Ethnic)"
)


def book_for(book: Portfolio, row: int | None, action: Action) -> Portfolio:
    """The book with only the result that the notice is about: a price does not say why somebody was declined."""
    require(action in get_args(Action), "--notice", listing(get_args(Action), last="or"), action)
    if row is None:
        raise InputError("A notice is for one person. Give --row or --person.")
    if action == "rated-up" and book.has("price"):
        return book.with_roles(
            **dict.fromkeys(("score", "decision", "threshold", "top_k", "classes", "unranked", "true_class"))
        )
    if book.has("classes"):
        if (place := place_of(book, row)) == 0:
            raise InputError(f'Row {row:,} is in the best class, "{class_names(book.roles)[0]}", so was not {action}.')
        book = at_cut(book, place - 1).with_roles(adverse=False)
    if not book.has("decision"):
        price = "--price, or " if action == "rated-up" else ""
        raise InputError(f"To know who was {action}, a notice needs {price}--decision, --threshold or --top-k.")
    if not _is_against(rows_of(book, [row]))[0]:
        raise InputError(f"Row {row:,} had the favourable decision, so was not {action}. {_reading(book)}")
    return book.with_roles(price=None, earned=None, expected_loss=None, challengers={})


def place_of(book: Portfolio, row: int) -> int:
    """A person's place in the order of classes, from 0 for the best."""
    place = int(rows_of(book, [row])[ASSIGNED][0])
    if place >= len(book.roles.classes):
        raise InputError(
            f'Row {row:,} has "{class_names(book.roles)[place]}", which is outside the order of classes. To explain '
            "that, leave out --class and --unranked, and give it as --positive, with --adverse."
        )
    return place


def _is_against(rows: Sample) -> Any:
    return rows["decision"] == rows.book.roles.adverse


def _reading(book: Portfolio) -> str:
    if book.roles.adverse:
        return "A yes, or a score that reaches the threshold, is taken to be bad for the person, as --adverse says."
    return "A yes, or a score that reaches the threshold, is taken to be good for the person. If not, give --adverse."


def notice_for(action: Action, explainer: BySurrogate | ByModel, parts: Parts, values: Mapping[str, Any]) -> Notice:
    """`values` are the person's own, by column."""
    book, sign = explainer.book, _harm(explainer)
    harms = {name: sign * part for name, part in parts.adds.items()}
    least = max(_LEAST_SHARE * max(harms.values()), 1e-9 * np.abs(explainer.values).max())
    against = sorted(
        (name for name in values if harms[name] > max(least, _BEYOND_NOISE * parts.errors.get(name, 0))),
        key=lambda name: -harms[name],
    )
    # A surrogate's term for an attribute that is no factor is only what the factors leave over. A model reads its own.
    named = [name for name in against if isinstance(explainer, ByModel) or name in book.roles.factors]
    labels, sources = (_by_factor(book, role) for role in ("labels", "data_sources"))
    reasons = [
        Reason(name, _wording(Label.of(name, labels.get(name)), values[name]), sources.get(name)) for name in named
    ]
    open_items = [*_protected(book, named, against), *_doubts(explainer, harms, named, sign * parts.result)]
    if unsourced := [name for name in named if name not in sources]:
        open_items.append(f"No data source is stated for {quoted(unsourced)}. Give --data-source for each.")
    remarks = [] if book.has("price") or book.ordered else [_reading(book)]
    if named and book.has("price") and parts.result <= parts.average:
        remarks.append("This price is no higher than the typical one, though the reasons given did raise it.")
    if permitted := [name for name in named if name in book.roles.permitted]:
        remarks.append(
            f"The notice gives the protected {quoted(permitted)} as a reason. You state that it is permitted."
        )
    if unlabelled := [name for name in named if name not in labels]:
        remarks.append(f"With no --label for {quoted(unlabelled)}, the notice uses the column's name.")
    return Notice(action, reasons, open_items, remarks)


def _harm(explainer: BySurrogate | ByModel) -> int:
    """1 if a higher result is worse for the person, and -1 if it is better. The book's own decisions show which."""
    book = explainer.book
    if book.has("price"):
        return 1
    is_against = _is_against(Sample.of(book))
    if is_against.all() or not is_against.any():
        raise InputError("Everyone had the same decision, so the book cannot show what counts against a person.")
    return 1 if explainer.values[is_against].mean() > explainer.values[~is_against].mean() else -1


def _by_factor(book: Portfolio, role: str) -> dict[str, Any]:
    """A role's entries under the names that the factors were given, in whatever case."""
    entries = {book.table.find(name, role): entry for name, entry in getattr(book.roles, role).items()}
    return {name: entries[at] for name in book.roles.grouping if (at := book.table.find(name, "")) in entries}


def _protected(book: Portfolio, named: list[str], against: list[str]) -> Iterator[str]:
    roles = book.roles
    for name in (name for name in against if name not in roles.permitted):
        if name not in named:
            yield (
                f'Part of this result goes with the protected "{name}", and no named factor explains it. The notice '
                "does not give it as a reason. Find the factor that is missing, or the use of the attribute."
            )
        elif name in roles.protected_share.values():
            yield f'The notice gives "{name}" as a reason, and that is a chance of being in a protected group.'
        elif name in roles.protected or _USUALLY_PROTECTED.search(name):
            what = "is a protected attribute" if name in roles.protected else "by its name may be a protected attribute"
            yield f'The notice gives "{name}" as a reason, which {what}. If its use is lawful, name it as --permitted.'


def _doubts(
    explainer: BySurrogate | ByModel, harms: Mapping[str, float], named: list[str], harm: float
) -> Iterator[str]:
    """Why these may not be the true reasons, or not all of them. `harm` is the person's result, higher for worse."""
    if not named:
        yield "No factor clearly went against this person, so the notice has no reason to give."
    elif isinstance(explainer, BySurrogate) and explainer.surrogate.fidelity < GOOD_FIT:
        yield (
            f"The reasons come from a surrogate that explains only {percent(max(explainer.surrogate.fidelity, 0))} of "
            f"the variance of the {explainer.target}. Name every factor, or in Python give the model."
        )
    elif harms.get(UNEXPLAINED, 0) > _MOST_UNEXPLAINED * sum(harms[name] for name in named):
        yield "The named factors leave much of this person's result unexplained, so a reason may be missing."
    if not explainer.book.has("price"):
        values, is_against = _harm(explainer) * explainer.values, _is_against(Sample.of(explainer.book))
        # As many of the worst results as there were such decisions, and any more down to the person's own.
        cut = min(harm, np.sort(values)[-is_against.sum()])
        if (share := is_against[values >= cut - 1e-6 * np.ptp(values)].mean()) < GOOD_FIT:
            yield (
                f"Only {percent(share)} of those with a like or worse {explainer.target} had this decision, so "
                "something else may have decided it."
            )


def _wording(label: Label, value: float | str | None) -> str:
    if value is None:
        return f"{label.name}: we have no information on this"
    text = exact(value) if isinstance(value, float) else value
    if given := label.words_for(text):
        text = given
    elif isinstance(value, float):
        text = " ".join(filter(None, (_number(value), label.unit)))
    return label.reason.replace("{value}", text) if label.reason else f"{label.name}: {text}"


def _number(value: float) -> str:
    """With separators only from five digits, since a year has none."""
    rounded = round(value, max(decimals_for(value, 4), 2))
    return f"{rounded:,.15g}" if abs(rounded) >= 10_000 else np.format_float_positional(rounded + 0.0, trim="-")
