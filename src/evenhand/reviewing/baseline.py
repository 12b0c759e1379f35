"""What changed since an earlier audit."""

import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from evenhand.book.columns import Numbers, band_ends
from evenhand.book.portfolio import Portfolio
from evenhand.errors import InputError, require
from evenhand.io.decoding import read_text
from evenhand.io.text import fold
from evenhand.results.details import Details
from evenhand.results.findings import Finding, Verdict
from evenhand.results.result import FORMAT, Result
from evenhand.wording import quoted

_SETUP = ("input", "roles", "profile", "settings", "versions")


class _Kind(msgspec.Struct):
    format: int
    command: str


class _Banded(msgspec.Struct):
    bands: dict[str, list[float]] = {}

    def __post_init__(self) -> None:
        if not all(np.isfinite(edges).all() for edges in self.bands.values()):
            raise ValueError("The edge of a band is not a number")


@dataclass(frozen=True)
class Look:
    """An audit's place in a series of them.

    Attributes:
        share: Of the 5% chance of a false flag, which this look may spend; and `spent`, by all the looks so far.
        follows_plain: The series began with an audit that stood alone, and so spent the whole 5% itself.
    """

    number: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
    share: float
    spent: float
    follows_plain: bool


class _Details(_Banded):
    look: Look | None = None


class _Row(msgspec.Struct):
    """A finding as it is saved. What has no default must be stated, if only as null, or a flag could pass for new."""

    check: str
    metric: str
    attribute: str | None
    group: str | None
    reference: str | None
    segment: str | None
    estimate: float | None
    verdict: Verdict | None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    exposure: float | None = None
    note: str | None = None
    scenario: str | None = None
    people: int | None = None
    at_stake: float | None = None
    at_stake_low: float | None = None
    at_stake_high: float | None = None


class _Audit(msgspec.Struct):
    """The parts of a saved audit that a comparison reads."""

    verdict: Verdict
    stances: dict[str, Verdict]
    input: dict[str, Any]
    roles: _Banded
    profile: dict[str, Any]
    settings: dict[str, Any]
    versions: dict[str, str]
    findings: list[_Row]
    details: _Details = msgspec.field(default_factory=_Details)


@dataclass(frozen=True)
class Change:
    """A judged finding that is new, gone or different."""

    before: Finding | None
    after: Finding | None


@dataclass(frozen=True)
class Changes(Details):
    """An earlier audit's name and verdicts, the parts of the set-up that differ from it, and what has changed."""

    name: str
    verdict: Verdict
    stances: dict[str, Verdict]
    differs: list[str]
    unchanged: int
    changed: list[Change]


@dataclass(frozen=True)
class Baseline:
    """A saved audit."""

    name: str
    verdict: Verdict
    stances: dict[str, Verdict]
    setup: dict[str, Any]
    findings: list[Finding]
    bands: dict[str, list[float]]
    look: Look | None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Baseline":
        require(isinstance(path, str | os.PathLike), "baseline", "the path of a result.json", path)
        path = Path(path, "result.json") if Path(path).is_dir() else Path(path)
        text = read_text(path)
        try:
            content = json.loads(text)
            kind = msgspec.convert(content, _Kind)
            if kind.format != FORMAT or kind.command not in ("audit", "review"):
                raise InputError(
                    f'"{path.name}" is a result of {kind.command} in format {kind.format}. A baseline is a '
                    f"result of audit or review in format {FORMAT}."
                )
            saved = msgspec.convert(content, _Audit)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f'"{path.name}" is not the whole result.json of an audit: {error}.') from error
        bands = {fold(name): sorted(set(edges)) for name, edges in (saved.roles.bands | saved.details.bands).items()}
        findings = [Finding(**msgspec.structs.asdict(row)) for row in saved.findings]
        setup = {part: content[part] for part in _SETUP}
        return cls(path.name, saved.verdict, saved.stances, setup, findings, bands, saved.details.look)

    def with_its_bands(self, book: Portfolio) -> Portfolio:
        """The book cut where this audit's was, so that a group or a segment means the same in both.

        Bands of price stay shares of the book, since the cheapest tenth is comparable whatever the inflation.
        """

        def edges(column: Numbers) -> Sequence[float] | None:
            spans = [ends for label in _saved_labels(column.name, self.findings) if (ends := band_ends(label))]
            return self.bands.get(fold(column.name)) or (_recovered(spans, column.bands()[0]) if spans else None)

        named = {name for name in book.roles.grouping if fold(name) in self.bands or _saved_labels(name, self.findings)}
        return recut(book, named, edges, self.name)

    def has_input_of(self, book: Portfolio) -> bool:
        now = book.provenance.record
        return bool(now["hash"]) and _content(now) == _content(self.setup["input"])

    def changes(self, result: Result) -> Changes:
        now = json.loads(json.dumps(result.to_dict()))
        before, after = ({f.subject: f for f in findings if f.verdict} for findings in (self.findings, result.findings))
        pairs = [(before.get(subject), after.get(subject)) for subject in after | before]
        changed = [Change(*pair) for pair in pairs if _differ(*pair)]
        differs = [part for part in _SETUP if _content(self.setup[part]) != _content(now[part])]
        return Changes(self.name, self.verdict, self.stances, differs, len(pairs) - len(changed), changed)


def recut(
    book: Portfolio, names: Collection[str], edges: Callable[[Numbers], Sequence[float] | None], source: str
) -> Portfolio:
    """The book with those of some columns that are numbers cut at the `edges` of an earlier `source`, if they fit."""
    kept, unfit = [], []
    for name in book.roles.grouping:
        if name not in names or name == book.roles.period or not isinstance(column := book.column(name), Numbers):
            continue
        earlier = replace(column, earlier=edges(column) or column.earlier)
        if list(earlier.bands()[0]) == list(column.bands()[0]):
            continue
        if _fills(column, earlier.bands()[0]):
            kept.append(earlier)
        else:
            unfit.append(name)
    if not kept and not unfit:
        return book
    book = book.with_columns(kept)
    if kept:
        book.caution(f"The bands of {quoted(column.name for column in kept)} are those of {source}.")
    if unfit:
        book.caution(
            f"{quoted(unfit)} no longer fits the bands of {source}, as if in another unit, and was cut anew. "
            "Its findings cannot be compared with the earlier ones."
        )
    return book


def bands_of(book: Portfolio, findings: Sequence[Finding]) -> dict[str, list[float]]:
    """The edges of each column of numbers that the findings divide, for a later audit to use."""
    named = {f.attribute for f in findings if f.group} | {clause.column for f in findings for clause in f.where}
    divided = {fold(name) for name in named if name}
    columns = (book.column(name) for name in book.roles.grouping if fold(name) in divided and name != book.roles.period)
    return {column.name: list(map(float, column.bands()[0])) for column in columns if isinstance(column, Numbers)}


def _saved_labels(name: str, findings: Sequence[Finding]) -> set[str]:
    """The levels of a column that some saved findings speak of. Their segments are only text."""
    groups = {f.group for f in findings if f.group and f.attribute and fold(f.attribute) == fold(name)}
    clause = re.compile(rf"(?:^|, ){re.escape(name)} = (.*?)(?=, |$)", re.IGNORECASE)
    return groups | {
        label for segment in {f.segment for f in findings if f.segment} for label in clause.findall(segment)
    }


def _recovered(spans: Sequence[tuple[float, float]], fresh: Sequence[float]) -> list[float]:
    """The edges of the bands that an audit named, and `fresh` ones where it named none. A scan names only a few."""
    named = {end for span in spans for end in span if np.isfinite(end)}
    # The fresh edge nearest to a named one is that edge, a little moved.
    moved = {min(fresh, key=lambda edge: abs(edge - end)) for end in named if fresh}
    others = (edge for edge in fresh if edge not in moved and not any(low < edge < high for low, high in spans))
    return sorted({*named, *others})


def _fills(column: Numbers, edges: Sequence[float]) -> bool:
    """Whether most of some bands hold rows, and none nearly all of them unless one value does."""
    bins = column.histogram
    weight = np.bincount(np.searchsorted(edges, bins.lowest, side="right"), bins.weight)
    is_spread = weight.max() <= max(0.9 * weight.sum(), 1.05 * bins.weight.max())
    return bool(2 * np.count_nonzero(weight) > len(edges) + 1 and is_spread)


def _content(part: dict[str, Any]) -> dict[str, Any]:
    """A file is the same under another name, and whether or not its encoding was recorded."""
    unimportant = ("name", "encoding") if "hash" in part else ("name",)
    kept = {key: value for key, value in part.items() if key not in unimportant}
    return kept | ({"claims": _content(part["claims"])} if isinstance(part.get("claims"), dict) else {})


def _differ(old: Finding | None, new: Finding | None) -> bool:
    if old is None or new is None or old.verdict != new.verdict:
        return True
    if old.estimate is None or new.estimate is None:
        # A saved result withholds the figures of small cells, and then only the verdict can be compared.
        return old.estimate is not None
    return abs(old.estimate - new.estimate) > 1e-6 * max(abs(old.estimate), 1e-3)
