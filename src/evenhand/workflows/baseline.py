"""What changed since an earlier audit."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.columns import Numbers, band_ends
from evenhand.data.portfolio import Portfolio
from evenhand.data.text import fold
from evenhand.errors import InputError, require
from evenhand.findings import Finding
from evenhand.wording import quoted
from evenhand.workflows.result import FORMAT, Result

_SUBJECT = ("check", "metric", "attribute", "group", "reference", "segment", "scenario")
_SETUP = ("input", "roles", "profile", "settings", "versions")


@dataclass(frozen=True)
class Baseline:
    """A saved audit."""

    name: str
    verdict: str
    stances: dict[str, str]
    setup: dict[str, Any]
    findings: list[Finding]
    bands: dict[str, list[float]]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Baseline":
        require(isinstance(path, str | os.PathLike), "baseline", "the path of a result.json", path)
        path = Path(path, "result.json") if Path(path).is_dir() else Path(path)
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT or saved["command"] != "audit":
                raise InputError(
                    f'"{path.name}" is a result of {saved["command"]} in format {saved["format"]}. A baseline is a '
                    f"result of audit in format {FORMAT}."
                )
            findings = [Finding(**row) for row in saved["findings"]]
            recorded = dict(saved["roles"]).get("bands", {}) | dict(saved.get("details", {})).get("bands", {})
            bands = {fold(name): sorted({float(edge) for edge in edges}) for name, edges in recorded.items()}
            setup = {part: saved[part] for part in _SETUP}
            return cls(path.name, saved["verdict"], dict(saved["stances"]), setup, findings, bands)
        except OSError as error:
            raise InputError(f'Cannot read "{path}": {error.strerror}.') from error
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f'"{path.name}" is not the whole result.json of an audit.') from error

    def with_its_bands(self, book: Portfolio) -> Portfolio:
        """The book cut where this audit's was, so that a group or a segment means the same in both.

        Bands of price stay shares of the book, since the cheapest tenth is comparable whatever the inflation.
        """
        kept, unfit = [], []
        for name in book.roles.grouping:
            spans = [ends for label in _labels(name, self.findings) if (ends := band_ends(label))]
            if not spans and fold(name) not in self.bands:
                continue
            column = book.column(name)
            if not isinstance(column, Numbers):
                continue
            fresh = column.bands()[0]
            earlier = replace(column, earlier=self.bands.get(fold(name)) or _recovered(spans, fresh))
            if list(earlier.bands()[0]) == list(fresh):
                continue
            if _fills(column, earlier.bands()[0]):
                kept.append(earlier)
            else:
                unfit.append(name)
        if not kept and not unfit:
            return book
        book = book.with_columns(kept)
        if kept:
            book.caution(f"The bands of {quoted(column.name for column in kept)} are those of {self.name}.")
        if unfit:
            book.caution(
                f"{quoted(unfit)} no longer fits the bands of {self.name}, as if in another unit, and was cut anew. "
                "Its findings cannot be compared with the earlier ones."
            )
        return book

    def changes(self, result: Result) -> dict[str, Any]:
        """Which parts of the set-up differ, and each judged finding that is new, gone or different."""
        now = json.loads(json.dumps(result.to_dict()))
        before, after = (
            {tuple(getattr(f, name) for name in _SUBJECT): f for f in findings if f.verdict}
            for findings in (self.findings, result.findings)
        )
        pairs = [(before.get(subject), after.get(subject)) for subject in after | before]
        changed = [[f and f.row() for f in pair] for pair in pairs if _differ(*pair)]
        return {
            "name": self.name,
            "verdict": self.verdict,
            "stances": self.stances,
            "differs": [part for part in _SETUP if _content(self.setup[part]) != _content(now[part])],
            "unchanged": len(pairs) - len(changed),
            "changed": [{"before": old, "after": new} for old, new in changed],
        }


def bands_of(book: Portfolio, findings: Sequence[Finding]) -> dict[str, list[float]]:
    """The edges of each column of numbers that the findings divide, for a later audit to use."""
    columns = (book.column(name) for name in book.roles.grouping if _labels(name, findings))
    return {column.name: list(map(float, column.bands()[0])) for column in columns if isinstance(column, Numbers)}


def _labels(name: str, findings: Sequence[Finding]) -> set[str]:
    """The levels of a column that some findings speak of."""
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


def _content(part: Any) -> Any:
    """A file is the same under another name."""
    return {key: value for key, value in part.items() if key != "name"} if isinstance(part, dict) else part


def _differ(old: Finding | None, new: Finding | None) -> bool:
    if old is None or new is None or old.verdict != new.verdict:
        return True
    if old.estimate is None or new.estimate is None:
        return old.estimate != new.estimate
    return abs(old.estimate - new.estimate) > 1e-6 * max(abs(old.estimate), 1e-3)
