"""What drives a gap between groups, or one person's price, score or decision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.book.chosen_rows import chosen_row, rows_of
from evenhand.book.portfolio import Portfolio, start_run
from evenhand.book.sample import Sample
from evenhand.engine.threads import one_thread
from evenhand.errors import InputError
from evenhand.explaining.black_box import Mixer, gap_drivers, local_surrogate, shap_values
from evenhand.explaining.gaps import CHECK, UNEXPLAINED, Side, by_size, gaps
from evenhand.explaining.surrogate import Surrogate, surrogate_path
from evenhand.io.plain import plain_options
from evenhand.io.text import MISSING
from evenhand.models.coding import encode
from evenhand.results.details import Details, optional
from evenhand.results.findings import Clause, Finding, Segment
from evenhand.results.privacy import Measured, with_privacy
from evenhand.results.result import Result, Scope
from evenhand.stats.estimates import Floats
from evenhand.wording import exact


@dataclass(frozen=True)
class Person:
    """One person's `values` of the factors, as printed, and the `path` of a small tree that leads to them."""

    values: dict[str, str]
    selected: bool | None
    path: list[str] | None = optional()


@dataclass(frozen=True)
class Explanation(Details):
    """Which `target` was explained, on which `scale`, and whether by a `surrogate` or by the user's model."""

    target: str
    scale: str
    row: int | None
    surrogate: bool
    person: Person | None = optional()


@one_thread()
@plain_options
def explain(
    book: Portfolio, *, model: Any = None, row: int | None = None, person: object = None
) -> Result[Explanation]:
    """Split each group's gap, or one person's distance from the average, among the factors. The parts add up.

    Args:
        model: The fitted model or function that made the prices or scores. Without one, a surrogate is fitted to
            the book's price, or else its score, or else its decision, and its fidelity is reported.
        row: The row to explain, counted from 1.
        person: In place of `row`, the value of the book's `id`.
    """
    book = start_run(book)
    if not book.has("factors"):
        raise InputError("An explanation needs at least one --factor.")
    row = chosen_row(book, row, person)
    book = book.with_permitted(intersection=False)
    if row is None and not book.attributes:
        raise InputError("Give --protected to explain a gap between groups, or --row to explain one person.")
    return with_privacy(lambda book: Measured.on_sample(_explain(book, model, row), Sample.of(book)), book)


def _explain(book: Portfolio, model: Any, row: int | None) -> Result[Explanation]:
    # Nobody's own result is put down to a group that is only inferred.
    explainer = (
        _BySurrogate(book if row is None else book.without_inferred()) if model is None else _ByModel(book, model)
    )
    person = None
    if row is None:
        findings = [f for attribute in book.attributes for f in gaps(Sample.of(book), attribute, explainer)]
    else:
        findings, person = explainer.person(row)
    details = Explanation(explainer.target, explainer.scale, row, model is None, person)
    return Result("explain", Scope.of(book), [*findings, *explainer.overall()], details=details)


def _person(one: Sample, base: float, parts: dict[str, float]) -> tuple[list[Finding], Person]:
    """Findings for one person's parts, and the values that they had."""
    findings = [Finding(CHECK, "average", estimate=base), Finding(CHECK, "result", estimate=base + sum(parts.values()))]
    findings += [Finding(CHECK, "contribution", segment=name, estimate=part) for name, part in by_size(parts)]
    values = {name: one.rows.columns[name][0] for name in parts if name != UNEXPLAINED}
    shown = {name: exact(value) if isinstance(value, float) else value or MISSING for name, value in values.items()}
    return findings, Person(shown, bool(one["decision"][0]) if one.book.has("decision") else None)


@dataclass(frozen=True)
class _BySurrogate:
    book: Portfolio

    @cached_property
    def target(self) -> str:
        found = [role for role in ("price", "score", "decision") if self.book.has(role)]
        if not found:
            raise InputError("There is nothing to explain. Give --price, --score or --decision.")
        return found[0]

    @cached_property
    def surrogate(self) -> Surrogate:
        sample, roles = Sample.of(self.book), self.book.roles
        names, values = list(dict.fromkeys([*roles.factors, *roles.protected])), self._values(sample)
        surrogate = Surrogate.fit(sample, names, values)
        inferred = next(
            (each for each in self.book.attributes if each.inferred and not each.inferred.is_of_areas), None
        )
        return surrogate.beside(sample, inferred, values) if inferred else surrogate

    @cached_property
    def is_constant(self) -> bool:
        sample = Sample.of(self.book)
        values = self._values(sample)[sample["exposure"] > 0]
        return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())

    @property
    def scale(self) -> str:
        return self.surrogate.scale

    @cached_property
    def values(self) -> Floats:
        return self.surrogate.on_scale(self._values(Sample.of(self.book)))

    @cached_property
    def contributions(self) -> Floats:
        return self.surrogate.model.contributions(Sample.of(self.book).rows)

    def drivers(self, own: Side, theirs: Side) -> dict[str, float]:
        change, inferred = own.weight - theirs.weight, self.surrogate.inferred
        parts = self._parts(float(change @ self.values), change @ self.contributions)
        if inferred:
            # Two weights of one row estimate nothing when multiplied, so an inferred side brings its own mix.
            first, second = (side.weight @ inferred.weights if side.mix is None else side.mix for side in (own, theirs))
            parts[inferred.name] = float((first - second) @ inferred.effects)
            parts[UNEXPLAINED] -= parts[inferred.name]
        return parts

    def person(self, row: int) -> tuple[list[Finding], Person]:
        sample, one, surrogate = Sample.of(self.book), rows_of(self.book, [row]), self.surrogate
        distance = float(surrogate.on_scale(self._values(one))[0]) - surrogate.model.mean
        findings, person = _person(
            one, surrogate.model.mean, self._parts(distance, surrogate.model.contributions(one.rows)[0])
        )
        path, leaf, fidelity = surrogate_path(sample, surrogate, self._values(sample), one.rows)
        findings += [Finding(CHECK, "tree_leaf", estimate=leaf), self._fidelity("tree_fidelity", fidelity)]
        return findings, replace(person, path=[] if self.is_constant else path)

    def overall(self) -> Iterator[Finding]:
        sample, surrogate = Sample.of(self.book), self.surrogate
        yield self._fidelity("fidelity", surrogate.fidelity)
        for coding, effects in zip(surrogate.codings, surrogate.model.effects, strict=True):
            codes = encode(coding, sample.rows)
            exposure, people = np.bincount(codes, sample["exposure"]), sample.people(codes, len(effects))
            metric, values = ("relativity", np.exp(effects)) if surrogate.scale == "log" else ("effect", effects)
            for at in np.flatnonzero(exposure).tolist():
                segment = Segment.of(Clause(coding.name, coding.levels[at]))
                yield Finding(
                    CHECK, metric, segment=segment, estimate=values[at], exposure=exposure[at], people=int(people[at])
                )

    def _fidelity(self, metric: str, share: float) -> Finding:
        if self.is_constant:
            return Finding(CHECK, metric, note=f"The {self.target} is the same for everyone, so nothing varies.")
        return Finding(CHECK, metric, estimate=share)

    def _values(self, sample: Sample) -> Floats:
        return np.nan_to_num(sample[self.target])

    def _parts(self, total: float, parts: Floats) -> dict[str, float]:
        named = {coding.name: float(part) for coding, part in zip(self.surrogate.codings, parts, strict=True)}
        return named | {UNEXPLAINED: total - parts.sum()}


@dataclass(frozen=True)
class _ByModel:
    book: Portfolio
    model: Any
    target, scale = "prediction", "plain"

    @cached_property
    def mixer(self) -> Mixer:
        return Mixer.of(Sample.of(self.book), self.model)

    @cached_property
    def values(self) -> Floats:
        return self.mixer.model.as_given(Sample.of(self.book).rows)

    def drivers(self, own: Side, theirs: Side) -> dict[str, float]:
        return dict(zip(self.mixer.columns, gap_drivers(self.mixer, own.weight, theirs.weight).tolist(), strict=True))

    def person(self, row: int) -> tuple[list[Finding], Person]:
        parts = shap_values(self.book, self.model, row).row(0, named=True)
        findings, person = _person(rows_of(self.book, [row]), parts.pop("(base)"), parts)
        local = local_surrogate(self.book, self.model, row)
        findings += [
            Finding(CHECK, "local_effect", segment=name, estimate=part) for name, part in by_size(local.effects)
        ]
        return [*findings, Finding(CHECK, "local_fidelity", estimate=local.fidelity)], person

    def overall(self) -> list[Finding]:
        return []
