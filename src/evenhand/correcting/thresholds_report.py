"""The report on thresholds: what parity was reached on held-out rows, and what it cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.auditing.appendix import omissions
from evenhand.auditing.report import Additions, checks_document
from evenhand.correcting.comparison_report import HELD_OUT, reading_attribute, starred
from evenhand.correcting.correct_decisions import ONE_THRESHOLD, SHOWN, Thresholded
from evenhand.correcting.gains import Measures
from evenhand.correcting.methods.thresholds import PARITIES
from evenhand.correcting.scenarios import width
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Number, Section
from evenhand.documents.evidence import most_telling, table
from evenhand.documents.numbers import figure, interval, share
from evenhand.documents.sentences import flagged_pairs, metric_name, people, versus, who
from evenhand.results.findings import Finding
from evenhand.results.result import Result
from evenhand.wording import count, exact, listing, percent, quoted

_UNSTEADY = 0.01


def thresholds_document(result: Result[Thresholded]) -> Document:
    about = result.details.scenarios
    compared = Measures(result.findings, about)
    audit = checks_document(result, Additions(parity=result.details.parity, methods=[HELD_OUT]))
    names, metrics = compared.names, PARITIES[result.settings["parity"]]

    def overall(name: str, metric: str) -> float | None:
        return next((f.estimate for f in compared.of(name, metric) if f.attribute is None), None)

    followed = [found for metric in metrics if (found := _clearest(compared, metric))]
    rows: list[Sequence[Cell]] = [
        (
            starred(name, about[name]),
            *(figure(_ratio_under(compared, name, gap)) for gap in followed),
            *(share(overall(name, m)) for m in SHOWN[:1] + SHOWN[2:]),
        )
        for name in names
    ]
    header = ("Decision", *(metric_name(gap.metric) for gap in followed), "Selected", "Recall", "Precision")
    notes = [f"{metric_name(gap.metric)}: {who(gap)} over {versus(gap)}. 1 is parity." for gap in followed]
    notes.append("Recall is the true positive rate, and precision the positive predictive value.")
    thresholds = [(group, _threshold(cut)) for group, cut in result.details.thresholds.items()]
    by_group = [f for metric in SHOWN for name in names for f in compared.of(name, metric) if f.attribute]
    flags = f" It flags {flagged_pairs(result.findings)}." if result.verdict == "flagged" else ""
    return replace(
        audit,
        title="Correction, thresholds",
        headline=f"{_gain(compared, names[-1], followed)} The verdict is that of the new decisions.{flags}",
        points=[
            *(left for metric in metrics for left in _widest_left(compared, names[-1], metric)),
            *_cost(compared, names),
            f"The budget is {percent(result.details.budget)}, and is held on the fitted book.",
            f"A decision needs {quoted(result.details.needs)}.",
        ],
        overview=Grid("On held-out rows", header, rows, notes),
        caveats=[*_shortfalls(result), *reading_attribute(about), *omissions(result)],
        sections=[
            Section(
                "The thresholds", [Grid("Select those with at least this score", ("Group", "Threshold"), thresholds)]
            ),
            Section("What parity costs", list(_frontier(result))),
            Section("Before and after", list(table("Each group's rates on held-out rows", by_group))),
            *audit.sections,
        ],
    )


def _threshold(cut: float | None) -> Number:
    return Number(cut, "nobody" if cut is None else exact(cut))


def _shown(compared: Measures, name: str, metric: str) -> list[Finding]:
    return [f for f in compared.of(name, f"{metric}_ratio") if f.estimate is not None and f.segment is None]


def _clearest(compared: Measures, metric: str) -> Finding | None:
    """The gap with most evidence at the start. The widest is often a small group's, and noise."""
    return next(iter(most_telling(_shown(compared, compared.today, metric), 1)), None)


def _ratio_under(compared: Measures, name: str, gap: Finding) -> float | None:
    return next((f.estimate for f in compared.of(name, gap.metric) if who(f) == who(gap)), None)


def _rate(gap: Finding) -> str:
    return f"the {metric_name(gap.measure.ratio_of or gap.metric).lower()} of {people(gap)}"


def _gain(compared: Measures, name: str, followed: list[Finding]) -> str:
    """One group is followed throughout: the widest ratio before and the widest after may be different people's."""
    if not followed:
        return "No ratio between groups can be shown for the decisions at the start."
    moves = []
    for gap in followed:
        before, after = figure(gap.estimate), figure(_ratio_under(compared, name, gap))
        move = f"is {before}" if name == compared.today else f"goes from {before} to {after.text or 'undefined'}"
        moves.append(f"{_rate(gap)} {move} times that of {versus(gap)}")
    which = "These gaps" if len(moves) > 1 else "This gap"
    return f"On held-out rows, {listing(moves)}; nearer 1 is fairer. {which} had the most evidence at the start."


def _widest_left(compared: Measures, name: str, metric: str) -> Iterator[str]:
    if gap := max(_shown(compared, name, metric), key=width, default=None):
        sure = f"{count(gap.people or 0, 'person', 'people')} on the smaller side"
        if ends := interval(gap.low, gap.high).text:
            sure = f"95% interval: {ends}; {sure}"
        yield f"Furthest from 1 now: {_rate(gap)}, at {figure(gap.estimate)} times that of {versus(gap)} ({sure})."


def _cost(compared: Measures, names: list[str]) -> Iterator[str]:
    (change,) = compared.of(names[-1], "recall_change")
    if change.estimate is not None and change.low is not None and change.high is not None:
        points = [f"{100 * end:+.1f}".replace("-", "−") for end in (change.estimate, change.low, change.high)]
        yield f"Against {names[0]}, recall changes by {points[0]} points (95% interval: {points[1]} to {points[2]})."
    if ONE_THRESHOLD in names:
        yield "One threshold for all is the best use of the same budget that never reads the attribute."


def _shortfalls(result: Result[Thresholded]) -> Iterator[str]:
    details, tolerance = result.details, result.settings["tolerance"]
    if details.decided_otherwise > _UNSTEADY:
        yield (
            f"The saved thresholds decide {percent(details.decided_otherwise)} of the book otherwise than the "
            "held-out fits do, so audit their own decisions too."
        )
    if len(details.people_compared) < 2:
        yield "No two groups are large enough to compare, so everyone has the common threshold."
    elif details.gap is None or details.gap > tolerance:
        gap = "unbounded" if details.gap is None else f"{details.gap:.3f}"
        yield f"No thresholds reach the tolerance of {tolerance:g} at this budget. Highest rate over lowest: {gap}."
    if details.too_small:
        yield f"Too small to compare, and left at the common threshold: {quoted(details.too_small, most=10)}."


def _frontier(result: Result[Thresholded]) -> Iterator[Block]:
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
    if rows:
        yield Grid("The frontier", ("Thresholds", "Highest rate over lowest", "Recall"), rows)
