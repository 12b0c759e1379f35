"""What changed since an earlier audit."""

from collections.abc import Iterator, Mapping
from typing import Any

from evenhand.documents.blocks import VERDICT_WORDS, Badge, Block, Cell, Grid, Paragraph, Section
from evenhand.documents.evidence import MOST_ROWS
from evenhand.documents.numbers import figure
from evenhand.documents.sentences import metric_name, who
from evenhand.findings import Finding
from evenhand.wording import count, listing
from evenhand.workflows.result import Result

Pair = tuple[Finding | None, Finding | None]


def _pairs(baseline: Mapping[str, Any]) -> list[Pair]:
    def read(row: dict[str, Any] | None) -> Finding | None:
        return Finding(**row) if row else None

    return [(read(change["before"]), read(change["after"])) for change in baseline["changed"]]


def _flags(pair: Pair) -> tuple[bool, ...]:
    return tuple(finding is not None and finding.verdict == "flagged" for finding in pair)


def summary(result: Result) -> Iterator[str]:
    if not (baseline := result.details.get("baseline")):
        return
    flags = [_flags(pair) for pair in _pairs(baseline)]
    findings = (
        f"{count(flags.count((False, True)), 'finding')} newly flagged, and {flags.count((True, False))} no longer"
        if flags
        else "no judged finding has changed"
    )
    setup = f"Different: {listing(baseline['differs'])}." if baseline["differs"] else "The set-up is the same."
    yield f"Since {baseline['name']} ({VERDICT_WORDS[baseline['verdict']].lower()}): {findings}. {setup}"
    moved = [
        f"{name} from {VERDICT_WORDS[before].lower()} to {VERDICT_WORDS[now.verdict].lower()}"
        for name, now in result.stances.items()
        if (before := baseline["stances"].get(name, now.verdict)) != now.verdict
    ]
    if moved:
        yield f"Verdicts that changed: {listing(moved)}."


def section(result: Result) -> Section:
    blocks: list[Block] = [*map(Paragraph, summary(result))]
    rows: list[list[Cell]] = []
    pairs = _pairs(result.details["baseline"]) if blocks else []
    for pair in sorted(pairs, key=lambda pair: (len(set(_flags(pair))) == 1, not any(_flags(pair)))):
        subject = pair[1] or pair[0]
        if subject and (any(_flags(pair)) or (subject.segment is None and subject.attribute)):
            measure = f"{metric_name(subject.check)}: {metric_name(subject.metric).lower()}"
            rows.append([measure, who(subject), subject.segment or "Whole book", *_cells(pair[0]), *_cells(pair[1])])
    if rows:
        header = ("Measure", "Group", "Segment", "Before", "Verdict before", "Now", "Verdict now")
        notes = [
            "A flag can come or go by chance when a gap is near its limit. The JSON has every change. "
            f"Listed: {min(len(rows), MOST_ROWS)} of {len(pairs):,}."
        ]
        blocks.append(Grid("Changes across the whole book, and in flagged segments", header, rows[:MOST_ROWS], notes))
    return Section("Since the last audit", blocks)


def _cells(finding: Finding | None) -> list[Cell]:
    if finding is None or finding.verdict is None:
        return ["", "Not judged"]
    return ["withheld" if finding.is_withheld else figure(finding.estimate), Badge(finding.verdict)]
