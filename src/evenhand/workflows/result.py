"""What an analysis returns."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.data.portfolio import Portfolio
from evenhand.findings import Finding, Verdict, to_table
from evenhand.profiles import Judgement
from evenhand.wording import count

FORMAT = 1
_LIBRARIES = ("evenhand", "narwhals", "numpy", "polars", "scipy")


@dataclass(frozen=True)
class Scope:
    """What was analysed: enough to tell later whether another run had the same input and roles."""

    source: Mapping[str, Any]
    paths: tuple[Path, ...]
    roles: Mapping[str, Any]
    rows_read: int
    rows_used: int
    dropped: Mapping[str, Mapping[str, int]]
    exposure: float
    outcome_kind: str | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, book: Portfolio) -> "Scope":
        reading = {name: value for name, value in asdict(book.reading).items() if value}
        return cls(
            source=book.remember("source", book.table.describe),
            paths=book.table.paths,
            roles=book.roles.as_dict() | reading,
            rows_read=book.rows_read,
            rows_used=book.survey.rows,
            dropped=book.dropped,
            exposure=book.survey.exposure,
            outcome_kind=book.survey.outcome_kind,
            notes=tuple(book.notes()),
        )


@dataclass(frozen=True)
class Result:
    """The findings of one analysis.

    Attributes:
        judgement: The findings as the chosen profile sees them.
        stances: The same findings under each of the four stances, by name.
        not_run: The checks that could not run, each with its reason.
    """

    command: str
    scope: Scope
    judgement: Judgement
    stances: Mapping[str, Judgement] = field(default_factory=dict)
    not_run: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        """`flagged`, `within_tolerance`, `inconclusive` or `not_assessed`, under the chosen profile."""
        return self.judgement.verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.judgement.findings

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every finding as a row."""
        return to_table(self.findings)

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: metadata.version(name) for name in _LIBRARIES}

    def __repr__(self) -> str:
        return f"<Result of {self.command}: {self.verdict}, {count(len(self.findings), 'finding')}>"

    def to_dict(self) -> dict[str, Any]:
        """The result as its JSON holds it."""
        scope, profile = self.scope, self.judgement.profile
        limits = [
            asdict(limit) | {end: None for end in ("min", "max") if math.isinf(getattr(limit, end))}
            for limit in profile.limits
        ]
        return {
            "format": FORMAT,
            "command": self.command,
            "verdict": self.verdict,
            "profile": {"name": profile.name, "holds": profile.holds, "limits": limits},
            "stances": {name: judgement.verdict for name, judgement in self.stances.items()},
            "not_run": dict(self.not_run),
            "rows": {"read": scope.rows_read, "used": scope.rows_used},
            "dropped": scope.dropped,
            "outcome_kind": scope.outcome_kind,
            "notes": list(scope.notes),
            "input": scope.source,
            "roles": scope.roles,
            "settings": self.settings,
            "versions": self.versions,
            "findings": [finding.row() for finding in self.findings],
        }
