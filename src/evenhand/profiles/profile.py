"""Reads a profile from TOML: one that ships with Evenhand, or the user's own."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evenhand.data.settings import read_toml, refuse_unknown
from evenhand.errors import InputError, require
from evenhand.findings import Finding
from evenhand.wording import listing, nearest

STANCES = ("actuarial", "discrimination-free", "solidarity", "responsibility")
"""The four ideas of fairness that every audit shows side by side."""
_FOLDER = Path(__file__).parent

T = TypeVar("T")


SUMMARIES = ("three_steps", "six_metrics", "variable_test", "raw_and_net")
"""The sections that a profile can ask its report to open with."""


@dataclass(frozen=True)
class Limit:
    """The range within which a metric of some checks is tolerated, and on whose authority.

    Attributes:
        adjusted: A flag needs the p-value to be small after adjustment for multiplicity.
        inclusive: A figure exactly on an end of the range is tolerated.
        attributes: If given, only attributes with one of these words in their name are judged.
    """

    checks: tuple[str, ...]
    metric: str
    min: float
    max: float
    source: str
    status: str | None = None
    date: str | None = None
    adjusted: bool = True
    inclusive: bool = True
    attributes: tuple[str, ...] = ()
    except_attributes: tuple[str, ...] = ()

    @property
    def main_check(self) -> str:
        """The check that an audit runs for this limit's sake. The others are judged if they run anyway."""
        return self.checks[0]

    def covers(self, finding: Finding) -> bool:
        is_measure = finding.check in self.checks and finding.metric == self.metric
        return is_measure and (finding.attribute is None or self.applies_to(finding.attribute))

    def applies_to(self, attribute: str) -> bool:
        if not (self.attributes or self.except_attributes):
            return True
        words = {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", attribute)}
        is_named = not words.isdisjoint(self.attributes) and "×" not in attribute
        return (is_named or not self.attributes) and words.isdisjoint(self.except_attributes)

    def tolerates(self, figure: float) -> bool:
        return self.min <= figure <= self.max if self.inclusive else self.min < figure < self.max


@dataclass(frozen=True)
class Profile:
    """A value judgement. `holds` completes the sentence "This profile holds that".

    Attributes:
        notes: What a reader should know of the rule behind it, including what could not be verified.
        shows: Checks to run besides those that it judges.
        controls: If given, the only kinds of control that it permits.
        alternatives: Its audits search for a less discriminatory alternative.
        questions: What only the insurer can answer, by key.
    """

    name: str
    holds: str
    limits: tuple[Limit, ...]
    holds_of_decisions: str | None = None
    source: str | None = None
    status: str | None = None
    date: str | None = None
    notes: tuple[str, ...] = ()
    shows: tuple[str, ...] = ()
    summaries: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    alternatives: bool = False
    questions: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def is_partly_unverified(self) -> bool:
        """A profile says so with the words "not verified" in a note, which also says what is in doubt."""
        return any("not verified" in note.lower() for note in self.notes)

    def as_dict(self) -> dict[str, Any]:
        """The profile as a result records it. JSON has no infinity, so an open end is left out."""
        limits = [{k: v for k, v in asdict(limit).items() if v not in (math.inf, -math.inf)} for limit in self.limits]
        return asdict(self) | {"limits": limits}

    def limit(self, finding: Finding) -> Limit | None:
        """The limit by which a finding is judged, if it is."""
        for limit in self.limits:
            if limit.metric == finding.metric and limit.covers(finding):
                return limit
        return None


def built_in() -> list[str]:
    """The names of the profiles that ship with Evenhand, the stances first."""
    return [*STANCES, *sorted(path.stem for path in _FOLDER.glob("*.toml") if path.stem not in STANCES)]


def profile_text(name: str) -> str:
    """A profile's TOML, to copy and edit."""
    if name not in built_in():
        raise InputError(f'There is no profile "{name}". {nearest(name, built_in())}')
    return _path(name).read_text(encoding="utf-8")


def load_profile(name: str | os.PathLike[str]) -> Profile:
    """A built-in profile by name, or the one in a TOML file."""
    path = _path(name)
    return _shipped(path) if path.parent == _FOLDER else _read(path)


@cache
def _shipped(path: Path) -> Profile:
    return _read(path)


def _read(path: Path) -> Profile:
    settings = read_toml(path)
    refuse_unknown(
        settings, ["format", "limit", *(f.name for f in fields(Profile) if f.name != "limits")], f'"{path.name}"'
    )
    holds, limits = settings.get("holds"), settings.get("limit")
    require(isinstance(holds, str), f'"holds" in "{path.name}"', "text that says what the profile holds", holds)
    is_tables = isinstance(limits, list) and limits and all(isinstance(limit, dict) for limit in limits)
    require(bool(is_tables), f'"limit" in "{path.name}"', "one or more [[limit]] tables", limits)
    title = str(settings.get("name", path.stem))
    if title in built_in() and path.parent != _FOLDER:
        # An edited copy must not pass for the original in a report.
        title = f"{title} (edited: {path.name})"
    made = [asdict(_credited(_limit(limit, path), path)) for limit in settings["limit"]]
    profile = _convert(settings | {"name": title, "limits": made}, Profile, f'"{path.name}"')
    for summary in profile.summaries:
        require(summary in SUMMARIES, f'A summary of "{path.name}"', listing(SUMMARIES, last="or"), summary)
    return profile


def _credited(limit: Limit, path: Path) -> Limit:
    """A tolerance that was changed in a copy must not keep the authority of the one that it replaces."""
    if path.parent == _FOLDER:
        return limit
    shipped = (each for name in built_in() for each in load_profile(name).limits)
    ranges = {(each.min, each.max) for each in shipped if (each.source, each.metric) == (limit.source, limit.metric)}
    if not ranges or (limit.min, limit.max) in ranges:
        return limit
    return replace(limit, source=f'Set in "{path.name}"', status=None, date=None)


def _convert(table: dict[str, Any], kind: type[T], place: str) -> T:
    table = {key: value.isoformat() if isinstance(value, date) else value for key, value in table.items()}
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"There is a value of the wrong kind in {place}. {error}.") from error


def _path(name: str | os.PathLike[str]) -> Path:
    require(isinstance(name, str | os.PathLike), "profile", "a name or a path", name)
    if name in built_in():
        return _FOLDER / f"{name}.toml"
    if Path(name).suffix.lower() != ".toml":
        raise InputError(f'There is no profile "{name}". {nearest(str(name), built_in())} Or give a .toml file.')
    return Path(name)


def _limit(table: dict[str, Any], path: Path) -> Limit:
    place = f'a limit of "{path.name}"'
    refuse_unknown(table, ["within", *(f.name for f in fields(Limit))], place)
    checks = table.get("checks")
    is_names = isinstance(checks, list) and checks and all(isinstance(check, str) for check in checks)
    require(bool(is_names), f'"checks" in {place}', "a list of names", checks)
    for word in ("metric", "source"):
        require(isinstance(table.get(word), str), f'"{word}" in {place}', "text", table.get(word))
    bounds = {word: table[word] for word in ("min", "max", "within") if word in table}
    for word, bound in bounds.items():
        require(isinstance(bound, int | float) and math.isfinite(bound), f'"{word}" in {place}', "a number", bound)
    if not bounds or ("within" in bounds and len(bounds) > 1):
        raise InputError(f'Give {place} either "within", or one or both of "min" and "max".')
    if "within" in bounds:
        require(bounds["within"] >= 1, f'"within" in {place}', "a ratio of 1 or more, such as 1.05", bounds["within"])
        bounds = {"min": 1 / bounds["within"], "max": bounds["within"]}
    low, high = bounds.get("min", -math.inf), bounds.get("max", math.inf)
    require(low <= high, f'"min" in {place}', 'no more than its "max"', low)
    return _convert(table | {"min": float(f"{low:.12g}"), "max": high}, Limit, place)
