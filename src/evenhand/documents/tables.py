"""Findings as tables."""

from collections.abc import Callable, Sequence

from evenhand.documents.blocks import Badge, Cell, Grid
from evenhand.documents.numbers import WITHHELD, figure, interval, p_value, whole
from evenhand.documents.sentences import metric_name, who
from evenhand.results.findings import REST, Finding, Restatement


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
        "Against": lambda f: "" if f.reference == REST else f.reference or "",
        segment: lambda f: f.segment or ("Whole book" if any(g.segment for g in findings) else ""),
        "Exposure": lambda f: whole(f.exposure),
        "Estimate": lambda f: WITHHELD if f.is_withheld else figure(f.estimate),
        "95% interval": lambda f: interval(f.low, f.high),
        "p": lambda f: p_value(f.p_value if f.verdict and f.p_adjusted is None else None),
        "Adjusted p": lambda f: p_value(f.p_adjusted),
        "At stake": lambda f: whole(f.at_stake),
        "Verdict": lambda f: Badge(f.verdict) if f.verdict else "",
        "Note": lambda f: str(notes.index(note) + 1) if (note := _note(f)) and not shared else "",
    }
    cells = {title: [describe(finding) for finding in findings] for title, describe in columns.items()}
    used = {title: column for title, column in cells.items() if any(str(cell) for cell in column)}
    numbered = notes if shared else [f"{at}. {note}" for at, note in enumerate(notes, start=1)]
    return Grid(caption, list(used), list(zip(*used.values(), strict=True)), numbered)


def _note(finding: Finding) -> str:
    return " ".join(remark for remark in finding.remarks if not isinstance(remark, Restatement))
