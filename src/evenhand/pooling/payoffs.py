"""What each action pays each person: amounts that are the same for all, or columns of the book."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from evenhand.book.portfolio import Portfolio
from evenhand.engine.backends import collect
from evenhand.errors import InputError, is_between, require
from evenhand.io.numbers import read_numbers
from evenhand.io.readers import open_table
from evenhand.io.table import LINE, key
from evenhand.stats.estimates import Floats

Payoff = Sequence[float | str]
"""If the event happens, and if it does not."""

_FORM = "two amounts or columns, if the event happens and if not, as 20,-10 or in Python {}"
_LARGEST = 1e100


def check_payoffs(payoffs: Sequence[Payoff], do_nothing: Payoff, *, are_needed: bool) -> None:
    are_pairs = np.iterable(payoffs) and all(map(_is_pair, payoffs))
    require(are_pairs and (len(payoffs) > 0 or not are_needed), "--payoff", _FORM.format("[(20, -10)]"), payoffs)
    require(_is_pair(do_nothing), "--do-nothing", _FORM.format("(20, -10)"), do_nothing)


def _is_pair(pair: Payoff) -> bool:
    is_two = isinstance(pair, Sequence) and not isinstance(pair, str) and len(pair) == 2
    return is_two and all(isinstance(each, str) or is_between(each, -_LARGEST, _LARGEST) for each in pair)


@dataclass(frozen=True)
class Payoffs:
    """Those of some `actions`. `columns` has any that they name, for each line of the book's table."""

    actions: Sequence[Payoff]
    columns: dict[str, pl.Series]
    lines: pl.Series

    @classmethod
    def of(cls, book: Portfolio, actions: Sequence[Payoff]) -> "Payoffs":
        if not (names := list(dict.fromkeys(each for pair in actions for each in pair if isinstance(each, str)))):
            return cls(actions, {}, pl.Series())
        table = book.table
        found = [table.find(name, "--payoff") for name in names]
        if not {LINE, *map(key, found)} <= set(table.frame.collect_schema()) and len(table.paths) == 1:
            table = open_table(table.paths[0], names, book.reading)
        if LINE not in table.frame.collect_schema():
            raise InputError("Columns of payoffs need rows that have an order: a file, or a Polars or pandas frame.")
        if not set(map(key, found)) <= set(table.frame.collect_schema()):
            raise InputError("This book has only the columns with a role. For payoffs from others, give it whole=True.")
        table.refuse_uncalculated(found)
        numbers = read_numbers(table, dict.fromkeys(found, "--payoff"), {}, book.reading.mark)
        rows = collect(table.frame.select(LINE, **{key(at): number for at, number in numbers.items()}))
        used = rows[LINE].is_in(collect(book.frame.select(LINE))[LINE].implode())
        for name, at in zip(names, found, strict=True):
            if len(lines := rows[LINE].filter(used & ~(rows[key(at)].abs() <= _LARGEST).fill_null(False))):
                where = table.first(nw.col(LINE).is_in(lines.to_list()))
                raise InputError(f'Column "{name}" (--payoff) is empty or infinite in {where}. Fill them in.')
        return cls(actions, {name: rows[key(at)] for name, at in zip(names, found, strict=True)}, rows[LINE])

    def on(self, lines: Callable[[], pl.Series]) -> Floats:
        """Rows × actions × 2, for the rows on some lines. Without columns one row stands for all, and needs none."""
        if not self.columns:
            return np.array([self.actions], np.float64)
        at = self.lines.search_sorted(lines())
        each = [
            self.columns[payoff].gather(at).to_numpy() if isinstance(payoff, str) else np.full(len(at), payoff)
            for pair in self.actions
            for payoff in pair
        ]
        return np.column_stack(each).reshape(len(at), -1, 2)
