"""The report on thresholds: what parity was reached on held-out rows, and what it cost."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.corrections.thresholds import PARITIES
from evenhand.report import charts
from evenhand.report.audit import audit_document, omissions
from evenhand.report.corrections import Comparison
from evenhand.report.document import Block, Chart, Document, Grid, Number, Section
from evenhand.report.evidence import table
from evenhand.report.sentences import metric_name
from evenhand.report.tables import figure, share
from evenhand.wording import exact, listing, percent, quoted
from evenhand.workflows.correct_decisions import ONE_THRESHOLD, SHOWN
from evenhand.workflows.result import Result


def thresholds_document(result: Result) -> Document:
    compared, audit = Comparison(result), audit_document(result)
    names, metrics = list(compared.about), PARITIES[result.settings["parity"]]

    def overall(name: str, metric: str) -> float | None:
        return next((f.estimate for f in compared.of(name, metric) if f.attribute is None), None)

    def widest(name: str) -> Number:
        ratios = [f.estimate for metric in metrics for f in compared.of(name, f"{metric}_ratio") if f.estimate]
        return figure(max(ratios, key=lambda ratio: max(ratio, 1 / ratio), default=None))

    rows = [
        (
            name + " *" * compared.about[name]["needs_protected"],
            widest(name),
            *(share(overall(name, m)) for m in SHOWN[:1] + SHOWN[2:]),
        )
        for name in names
    ]
    rates = listing(metric_name(metric).lower() for metric in metrics)
    thresholds = [
        (group, Number(cut, "nobody" if cut is None else exact(cut)))
        for group, cut in result.details["thresholds"].items()
    ]
    by_group = [f for metric in SHOWN for name in names for f in compared.of(name, metric) if f.attribute]
    return replace(
        audit,
        title="Correction, thresholds",
        headline=(
            f"On held-out rows, the widest ratio of the {rates} goes from {widest(names[0]).text or 'undefined'} to "
            f"{widest(names[-1]).text or 'undefined'}. The verdict is that of the new decisions."
        ),
        points=[*_cost(compared, names), *_shortfalls(result), f"A decision needs {quoted(result.details['needs'])}."],
        overview=Grid("On held-out rows", ("Decision", "Widest ratio", "Selected", "Recall", "Precision"), rows),
        caveats=[*compared.reading_attribute(names), *omissions(result)],
        sections=[
            Section(
                "The thresholds", [Grid("Select those with at least this score", ("Group", "Threshold"), thresholds)]
            ),
            Section("What parity costs", list(_frontier(result))),
            Section("Before and after", list(table("Each group's rates on held-out rows", by_group))),
            *audit.sections,
        ],
    )


def _cost(compared: Comparison, names: list[str]) -> Iterator[str]:
    (change,) = compared.of(names[-1], "recall_change")
    if change.estimate is not None and change.low is not None and change.high is not None:
        points = [f"{100 * end:+.1f}".replace("-", "−") for end in (change.estimate, change.low, change.high)]
        verb = "given up" if change.estimate < 0 else "gained"
        yield f"Recall is {verb} against {names[0]}: {points[0]} points (95% interval: {points[1]} to {points[2]})."
    if ONE_THRESHOLD in names:
        yield "One threshold for all is the best use of the same budget that never reads the attribute."


def _shortfalls(result: Result) -> Iterator[str]:
    details, tolerance = result.details, result.settings["tolerance"]
    yield f"The budget is {percent(details['budget'])}, and is held on the fitted book."
    if details["gap"] is None or details["gap"] > tolerance:
        gap = "unbounded" if details["gap"] is None else f"{details['gap']:.3f}"
        yield f"No thresholds reach the tolerance of {tolerance:g} at this budget. The ratio that is left is {gap}."
    if details["too_small"]:
        yield f"Too small to compare, and left at the common threshold: {quoted(details['too_small'], most=10)}."


def _frontier(result: Result) -> Iterator[Block]:
    figures = {(f.scenario or "", f.metric): f.estimate for f in result.findings if f.check == "frontier"}
    places = {
        name: (gap, figures[name, "true_positive_rate"])
        for (name, metric), gap in figures.items()
        if metric == "largest_ratio"
    }
    points = {
        name: charts.Point(gap - 1, recall) for name, (gap, recall) in places.items() if gap and recall is not None
    }
    if points:
        hollow = [name for name in points if name != ONE_THRESHOLD]
        spec = charts.scatter_plot(
            points, "Gap between the highest and the lowest rate", "Recall", hollow=hollow, higher_is_better=True
        )
        yield Chart(
            "The most recall for each gap, on the fitted book at the same budget. Hollow points read the attribute.",
            spec,
        )
    rows = [(name, figure(gap), share(recall)) for name, (gap, recall) in places.items()]
    yield Grid("The frontier", ("Thresholds", "Highest rate over lowest", "Recall"), rows)
