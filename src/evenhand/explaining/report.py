"""The report on what drives a gap, or one person's result."""

import itertools
import math
from collections.abc import Iterator, Sequence

from evenhand.auditing.appendix import data_section, method_section, omissions, subject
from evenhand.auditing.checks.parts.true_members import inference_caveats
from evenhand.book.roles import ESTIMATED, RACE
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Bullets, Chart, Document, Grid, Number, Paragraph, Section
from evenhand.documents.evidence import table
from evenhand.documents.numbers import fixed
from evenhand.documents.sentences import people, versus, who
from evenhand.explaining.explain import Explanation, Person
from evenhand.explaining.gaps import UNEXPLAINED
from evenhand.results.findings import Finding
from evenhand.results.result import Result
from evenhand.wording import amount, decimals_for, listing, percent

GOOD_FIT = 0.9
_TARGETS = {"price": "price", "score": "score", "decision": "chance of being selected", "prediction": "prediction"}
_MOST_BARS = 25
_ROUGH = "The named factors explain too little for this to be relied on. "


class _Words:
    """An explanation's findings, and its amounts in words on its own scale."""

    def __init__(self, result: Result[Explanation]) -> None:
        self.findings, self.details = result.findings, result.details
        roles = result.scope.roles
        protected = (*roles.get("protected", ()), RACE, ESTIMATED) if self.details.surrogate else ()
        self.unnamed = [name for name in protected if name not in roles["factors"]]
        """Attributes whose part is only what the named factors leave over."""
        self.target, self.in_logs = _TARGETS[self.details.target], self.details.scale == "log"

    def of(self, *metrics: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.metric in metrics and finding.estimate is not None]

    def value(self, metric: str) -> float:
        return self.of(metric)[0].estimate or 0.0

    def _shown(self, change: float) -> tuple[float, int]:
        """A change in the unit in which it is printed, and its decimals."""
        if self.in_logs:
            return 100 * math.expm1(change), int(abs(math.expm1(change)) < 0.0995)
        if self.details.target == "decision":
            return 100 * change, 1
        return change, decimals_for(round(change, 9), 3)

    def shows(self, change: float | None) -> bool:
        """Whether a change is more than zero as it is printed."""
        return round(*self._shown(change or 0)) != 0

    def _number(self, value: float, decimals: int, sign: str = "") -> Number:
        if self.in_logs:
            return fixed(value / 100, decimals, sign=sign, percent=True)
        return fixed(value, decimals, sign=sign, unit=" points" if self.details.target == "decision" else "")

    def size(self, change: float) -> str:
        value, decimals = self._shown(change)
        return self._number(abs(value), decimals).text

    def signed(self, change: float) -> Number:
        return self._number(*self._shown(change), sign="+" if self.shows(change) else "")

    def level(self, value: float) -> str:
        return (
            percent(value)
            if self.details.target == "decision"
            else amount(math.exp(value) if self.in_logs else value, 4)
        )

    def bars(self, parts: Sequence[Finding], caption: str) -> Chart:
        bars = [(f.segment or "", f.estimate or 0, self.signed(f.estimate or 0).text) for f in parts[:_MOST_BARS]]
        axis = f"Effect on the {'log of the ' if self.in_logs else ''}{self.target}"
        return Chart(caption, charts.bar_plot(bars, axis, "~g"))


def explanation_document(result: Result[Explanation]) -> Document:
    words, person = _Words(result), result.details.person
    headline, points, overview, blocks = _gaps(words) if person is None else _person(words, person)
    caveats = [*_fidelity(words), *inference_caveats(result.findings), *omissions(result)]
    is_rough = bool(words.of("fidelity")) and words.value("fidelity") < GOOD_FIT
    method = (
        "The surrogate is a least-squares sum of an effect for each factor, in logs if that fits better. It describes "
        "the results, and is not the rule that made them."
        if result.details.surrogate
        else "Parts are Shapley values of the supplied model, on the scale of its prediction."
    )
    effects = [
        f for _, found in itertools.groupby(words.of("relativity", "effect"), _factor) for f in _thinned([*found])
    ]
    return Document(
        title="Explanation",
        subject=subject(result.scope),
        verdict=None,
        headline=_ROUGH * is_rough + headline,
        points=points,
        overview=overview,
        caveats=caveats,
        sections=[
            Section("The parts", blocks),
            Section("The surrogate", list(table("Against the average, at up to eight levels of each factor", effects))),
            data_section(result),
            method_section(result, method),
        ],
    )


def _factor(finding: Finding) -> str:
    return finding.where[0].column


def _thinned(levels: list[Finding]) -> list[Finding]:
    return [levels[at] for at in sorted({round(step * (len(levels) - 1) / 7) for step in range(8)})]


def _fidelity(words: _Words) -> Iterator[str]:
    if words.of("fidelity"):
        fidelity = words.value("fidelity")
        doubt = (
            " That is too little to rely on: a factor is missing, or they act together." if fidelity < GOOD_FIT else ""
        )
        yield f"The surrogate explains {max(fidelity, 0):.1%} of the variance on held-out rows.{doubt}"
    parts = [f for f in words.of("driver", "contribution") if f.segment in words.unnamed and words.shows(f.estimate)]
    if parts:
        yield (
            f"The part of {listing(dict.fromkeys(f.segment for f in parts))} is what the named factors leave "
            "unexplained between its groups. That may be its use, or a factor that is not named."
        )
    yield from (f.note for f in words.findings if f.metric == "fidelity" and f.note)
    if words.details.row is not None:
        yield "This report holds one person's data."


def _noise(gap: Finding) -> float:
    """How far the inference of its groups could have moved a gap, and so, roughly, any part of it."""
    return ((gap.high or 0) - (gap.low or 0)) / 2


def _gaps(words: _Words) -> tuple[str, list[str], Grid | None, list[Block]]:
    points, blocks, overview = [], [], None
    for total in sorted(words.of("gap"), key=lambda gap: _noise(gap) - abs(gap.estimate or 0))[:12]:
        parts = [f for f in words.of("driver") if (f.attribute, f.group) == (total.attribute, total.group)]
        change = total.estimate or 0
        main = [
            f"{f.segment} ({words.signed(f.estimate or 0)})"
            for f in parts[:3]
            if abs(f.estimate or 0) >= max(abs(change) / 10, _noise(total)) and words.shows(f.estimate)
        ]
        way = "lower" if change < 0 else "higher"
        size = f"{words.size(change)} {way} than" if words.shows(change) else "the same as"
        ends = (words.signed(end or 0) for end in (total.low, total.high))
        doubt = f" (95% interval, for the inference: {listing(ends, last='to')})" if total.low is not None else ""
        points.append(
            f"The {words.target} of {people(total)} is {size} that of {versus(total)}{doubt}."
            + (f" Its main parts: {listing(main)}." if main else "")
        )
        blocks.append(words.bars(parts, f"The gap for {who(total)}, by factor. The parts add up to it."))
        rows = [(f.segment or "", words.signed(f.estimate or 0)) for f in parts[:8]]
        overview = overview or Grid(
            f"The gap for {who(total)}", ("Factor", "Part"), [*rows, ("Whole gap", words.signed(change))]
        )
    headline = points[0] if points else "No gap could be explained: no group has enough people on both sides."
    return headline, points[1:], overview, list(blocks)


def _person(words: _Words, person: Person) -> tuple[str, list[str], Grid | None, list[Block]]:
    parts = words.of("contribution")
    decided = {True: " They were selected.", False: " They were not selected.", None: ""}[person.selected]
    headline = f"Row {words.details.row:,}."
    if words.details.target != "decision":
        own, typical = (words.level(words.value(metric)) for metric in ("result", "average"))
        headline = f"{headline[:-1]} has a {words.target} of {own}, against a typical {typical}."
    largest = max(abs(f.estimate or 0) for f in parts)
    reasons = [
        f"Your {f.segment.replace('_', ' ')} ({person.values[f.segment]}) "
        f"{'raised' if f.estimate > 0 else 'lowered'} your {words.target} by about {words.size(f.estimate)}."
        for f in parts
        if f.segment
        and f.segment not in (UNEXPLAINED, *words.unnamed)
        and f.estimate
        and abs(f.estimate) >= largest / 20
        if words.shows(f.estimate)
    ][:4]
    rows = [
        (f.segment or "", person.values.get(f.segment or "", ""), words.signed(f.estimate or 0)) for f in parts[:10]
    ]
    blocks: list[Block] = [words.bars(parts, "This person against the average. The parts add up to the difference.")]
    if person.path:
        fit, mean = percent(max(words.value("tree_fidelity"), 0)), amount(words.value("tree_leaf"), 4)
        lead = f"A small tree that explains {fit} of the variance gives a {words.target} of {mean} to those whose:"
        blocks += [Paragraph(lead), Bullets(person.path)]
    if local := words.of("local_effect"):
        fit = percent(words.value("local_fidelity"))
        blocks.append(words.bars(local, f"A local surrogate, which explains {fit} of the variance nearby."))
    return headline + decided, reasons, Grid("Each factor's part", ("Factor", "Value", "Part"), rows), blocks
