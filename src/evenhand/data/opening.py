"""The first pass: it describes a book, and so finds whatever would make it unfit to use."""

from dataclasses import replace
from typing import NamedTuple

from evenhand.data.census import Census
from evenhand.data.foot import refuse_grand_total
from evenhand.data.grouping import Grouping, Inventory
from evenhand.data.holders import NO_KEY, find_holders
from evenhand.data.loading import load
from evenhand.data.provenance import Provenance
from evenhand.data.roles import Roles
from evenhand.data.survey import Survey
from evenhand.data.table import Reading, Table
from evenhand.data.validation import checked_figures, price_on_exposure, refuse_mixed_up_price, usable_rows
from evenhand.engine.backends import Frame
from evenhand.engine.planner import Planner
from evenhand.engine.query import View


class Opened(NamedTuple):
    """`rows` are all that were read, with a column for each role, and the `view` has those that are used."""

    table: Table
    roles: Roles
    provenance: Provenance
    rows: Frame
    rows_read: int
    view: View
    survey: Survey
    grouping: Grouping
    cautions: list[str]


def open_book(source: object, given: Roles, reading: Reading, *, whole: bool) -> Opened:
    # Jobs that bring figures of their own, such as `allocate`, take each row for a person.
    seeks_key, cautions = given.id is None and not given.figures, []
    if given.id == NO_KEY:
        given, cautions = replace(given, id=None), [f"As --id {NO_KEY} says, all rows were taken as independent."]
    table, typed, roles = load(source, given, reading, whole=whole)
    provenance, planner, usable = Provenance(table), Planner(typed.frame), usable_rows(roles)
    inventory = Inventory.asked(typed, roles, usable)
    counts, facts, logs = Census.query(roles), Survey.query(usable, roles), price_on_exposure(usable, roles)
    planner.fill(filter(None, [counts, facts, logs, *inventory.needs]))

    census = Census.of(planner.answer(counts), roles)
    refuse_grand_total(typed, census)
    rows = typed.frame
    if seeks_key and census.rows:
        holders, cautions = find_holders(table, roles, census.rows)
        if holders:
            keyed = holders.added_to(table)
            rows = load(keyed, replace(given, id=keyed.names[-1]), reading, whole=whole).typed.frame
    cautions += checked_figures(replace(typed, frame=rows), roles, census)
    survey = Survey.of(planner.answer(facts), roles)
    if logs:
        refuse_mixed_up_price(planner.answer(logs), roles)
    rows, view = rows.with_columns(**usable.columns), View(usable.where if survey.rows < census.rows else None)
    grouping = Grouping(table, roles, inventory.taken(planner), Planner(rows))
    return Opened(table, roles, provenance, rows, census.rows, view, survey, grouping, cautions)
