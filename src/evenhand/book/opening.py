"""The first pass: it describes a book, and so finds whatever would make it unfit to use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from evenhand.book.grouping import Grouping, Inventory
from evenhand.book.loading import Loaded, load
from evenhand.book.overview import Overview
from evenhand.book.policyholders import NO_KEY, find_holders
from evenhand.book.raw_figures import RawFigures
from evenhand.book.roles import Roles
from evenhand.book.validation import checked_figures, prices_on_exposure, refuse_mixed_up_price, usable_rows
from evenhand.engine.backends import Frame
from evenhand.engine.planner import Planner
from evenhand.engine.query import Query, View
from evenhand.errors import InputError
from evenhand.io.provenance import Provenance
from evenhand.io.table import Reading, Table
from evenhand.io.total_rows import LOOK


class Opened(NamedTuple):
    """`rows` are all that were read, with a column for each role, and the `view` has those that are used."""

    table: Table
    roles: Roles
    provenance: Provenance
    rows: Frame
    rows_read: int
    view: View
    overview: Overview
    grouping: Grouping
    cautions: list[str]


def open_book(source: object, given: Roles, reading: Reading, *, whole: bool) -> Opened:
    # Jobs that bring figures of their own, such as `allocate`, take each row for a person.
    seeks_key, cautions = given.id is None and not given.figures, []
    if given.id == NO_KEY:
        given, cautions = replace(given, id=None), [f"As --id {NO_KEY} says, all rows were taken as independent."]
    loaded = load(source, given, reading, whole=whole)
    table, roles = loaded.table, loaded.roles
    provenance, usable = Provenance(table), usable_rows(roles)
    counts, facts, logs = RawFigures.query(roles), Overview.query(usable, roles), prices_on_exposure(usable, roles)
    table, typed, inventory, planner = _described(loaded, usable, [counts, facts, *logs.values()])

    raw = RawFigures.of(planner.answer(counts), roles)
    rows = typed.frame.drop(LOOK)
    if seeks_key and raw.rows:
        holders, cautions = find_holders(table, roles, raw.rows)
        if holders:
            keyed = holders.added_to(table)
            rows = load(keyed, replace(given, id=keyed.names[-1]), reading, whole=whole).typed().frame.drop(LOOK)
    cautions += checked_figures(replace(typed, frame=rows), roles, raw)
    overview = Overview.of(planner.answer(facts), roles)
    for role, query in logs.items():
        refuse_mixed_up_price(planner.answer(query), roles, role)
    rows, view = rows.with_columns(**usable.columns), View(usable.where if overview.rows < raw.rows else None)
    grouping = Grouping(table, roles, inventory.taken(planner), Planner(rows))
    return Opened(table, roles, provenance, rows, raw.rows, view, overview, grouping, cautions)


def _described(loaded: Loaded, usable: View, queries: Sequence[Query]) -> tuple[Table, Table, Inventory, Planner]:
    """The policies as they are and typed, and a planner that has answered the queries and the inventory of them."""

    def read(rows: Loaded) -> tuple[Table, Table, Inventory, Planner]:
        typed = rows.typed()
        inventory, planner = Inventory.asked(typed, rows.roles, usable), Planner(typed.frame)
        planner.fill([*queries, *inventory.needs, *rows.total_rule.needs(typed.frame)])
        return rows.table, typed, inventory, planner

    try:
        found = read(loaded)
    except InputError:
        # A total or a note may be what stands among the figures.
        if (policies := loaded.without_totals()) is loaded:
            raise
        return read(policies)
    policies = loaded.without_totals() if loaded.total_rule.suspects(found[-1]) else loaded
    return found if policies is loaded else read(policies)
