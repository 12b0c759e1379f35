"""An ordered decision read as yes or no at each cut, so that the checks of those serve for it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import narwhals as nw

from evenhand.book.classes import class_names
from evenhand.book.portfolio import Portfolio
from evenhand.book.roles import ASSIGNED
from evenhand.engine.query import Query
from evenhand.engine.totals import Dimension
from evenhand.results.findings import Clause, Finding, Segment

CLASS = "class"
OR_BETTER = " or better"


def by_class(book: Portfolio, column: str = ASSIGNED) -> Dimension:
    return Dimension(CLASS, nw.col(column).fill_null(0.0).cast(nw.Int32), tuple(class_names(book.roles)))


def is_ranked(book: Portfolio, column: str = ASSIGNED) -> nw.Expr:
    return (nw.col(column) < len(book.roles.classes)).fill_null(False)


def at_cut(book: Portfolio, rank: int) -> Portfolio:
    """Those who have a place in the order, with yes for this class or a better one."""
    return book.as_yes_no(nw.col(ASSIGNED) <= rank, is_ranked(book) if book.roles.unranked else None)


def class_sizes(book: Portfolio) -> Query:
    return book.query([by_class(book)], sums={"exposure": nw.col("exposure")})


def real_cuts(book: Portfolio) -> list[int]:
    """Those that part two classes which somebody is in. Any other would repeat one, or part nobody."""
    sizes = book.answer(class_sizes(book)).array("exposure")[: len(book.roles.classes)]
    return [rank for rank, size in enumerate(sizes) if size > 0][:-1]


def relabelled(findings: Iterable[Finding], check: str, metrics: Mapping[str, str], label: str) -> Iterator[Finding]:
    """Those of some findings on a yes/no decision whose `metrics` have a name for a class or a cut."""
    segment = Segment.of(Clause(CLASS, label))
    return (replace(f, check=check, metric=metrics[f.metric], segment=segment) for f in findings if f.metric in metrics)


def cut_of(finding: Finding) -> str:
    """`standard or better`."""
    return finding.where[0].label


def uncut(book: Portfolio, check: str, metric: str, findings: Sequence[Finding]) -> list[Finding]:
    """The findings at the cuts, or why there are none."""
    reason = "All who have a place in the order are in one class, so there is no cut to compare them at."
    return list(findings) if real_cuts(book) else [Finding(check, metric, note=reason)]
