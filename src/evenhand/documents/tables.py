"""Findings as tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from evenhand.documents.blocks import Badge, Cell, Grid, Number
from evenhand.documents.numbers import WITHHELD, between, figure, interval, money, p_value, whole, with_sign
from evenhand.documents.sentences import is_too_wide, metric_name, place, who
from evenhand.results.findings import REST, Finding, Restatement

_RATIO = re.compile("_ratio|^relative|actual_to_expected|_loading$")


def findings_grid(caption: str, findings: Sequence[Finding], segment: str = "Segment") -> Grid:
    """A row for each finding. Columns that would be empty, or say the same in every row, are left out."""
    notes = list(dict.fromkeys(note for finding in findings if (note := _note(finding))))
    shared = len(notes) == 1 and all(_note(finding) for finding in findings)

    def varying(describe: Callable[[Finding], str]) -> Callable[[Finding], str]:
        return describe if len(set(map(describe, findings))) > 1 else lambda _: ""

    columns: dict[str, Callable[[Finding], Cell]] = {
        "Scenario": varying(lambda f: f.scenario or ""),
        "Measure": varying(lambda f: metric_name(f.metric)),
        "Group": lambda f: who(f) if f.attribute else "",
        "Against": _against,
        segment: lambda f: place(f) or ("Whole book" if any(g.segment for g in findings) else ""),
        "Exposure": lambda f: whole(f.exposure),
        "Estimate": lambda f: WITHHELD if f.is_withheld else _amount(f, f.estimate),
        "95% interval": _interval,
        "p": lambda f: p_value(f.p_value if f.verdict and f.p_adjusted is None else None),
        "Adjusted p": lambda f: p_value(f.p_adjusted),
        "At stake": lambda f: money(f.at_stake),
        "Verdict": lambda f: Badge(f.verdict) if f.verdict else "",
        "Note": lambda f: str(notes.index(note) + 1) if (note := _note(f)) and not shared else "",
    }
    cells = {title: [describe(finding) for finding in findings] for title, describe in columns.items()}
    used = {title: column for title, column in cells.items() if any(str(cell) for cell in column)}
    numbered = notes if shared else [f"{at}. {note}" for at, note in enumerate(notes, start=1)]
    return Grid(caption, list(used), list(zip(*used.values(), strict=True)), numbered)


def _amount(finding: Finding, value: float | None) -> Number:
    return with_sign(figure(value)) if finding.measure.is_money and value is not None else figure(value)


def _interval(finding: Finding) -> Number:
    """That of a ratio is said in words where it is too wide to mean anything. A workbook still holds its ends."""
    low, high, ends = finding.low, finding.high, interval(finding.low, finding.high)
    if low is not None and high is not None and finding.measure.is_money:
        return between(_amount(finding, low), _amount(finding, high))
    if low is None or high is None or not (_RATIO.search(finding.metric) and is_too_wide(low, high)):
        return ends
    sure = f"{figure(low)} or more" if low > 1 else f"{figure(high)} or less" if high < 1 else "too wide to tell"
    return replace(ends, text=sure)


def _against(finding: Finding) -> str:
    if finding.reference in (REST, None):
        return ""
    return who(replace(finding, group=finding.reference))


def _note(finding: Finding) -> str:
    return " ".join(remark for remark in finding.remarks if not isinstance(remark, Restatement))
