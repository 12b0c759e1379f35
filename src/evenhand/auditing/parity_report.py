"""The section on which parity of decisions is judged, beside the others that might have been."""

from collections.abc import Sequence

from evenhand.auditing.profiles.fairness_tree import CRITERIA, Choice
from evenhand.documents.blocks import Block, Bullets, Cell, Grid, Section
from evenhand.documents.numbers import BLANK, figure, interval
from evenhand.documents.sentences import metric_name, who
from evenhand.results.findings import Finding
from evenhand.wording import listing


def choice_section(choice: Choice | None, findings: Sequence[Finding]) -> Section:
    blocks: list[Block] = []
    if choice:
        rates = listing(metric_name(metric).lower() for metric in choice.metrics)
        outcome = f"Judged: the {rates}. Criterion: {choice.criterion}. Idea of justice: {choice.justice}."
        blocks.append(Bullets([*choice.reasoning, outcome]))
    rows = []
    for criterion in CRITERIA:
        ratios = [f for f in findings if f.measure.ratio_of in criterion.metrics and f.reference and f.estimate]
        if ratios:
            widest = max(ratios, key=_sure_width)
            rates = listing(metric_name(metric).lower() for metric in criterion.metrics)
            found: list[Cell] = [figure(widest.estimate), interval(widest.low, widest.high), who(widest)]
            unclear: list[Cell] = [BLANK, BLANK, "No gap is clear"]
            cells = found if _sure_width(widest) > 1 else unclear
            rows.append((criterion.name.capitalize(), rates, criterion.justice, *cells))
    if rows:
        header = ("Criterion", "Asks for equal", "Idea of justice", "Clearest gap", "95% interval", "For")
        note = (
            "The ratio whose interval lies furthest from 1, so that no small or faintly inferred group leads by noise."
        )
        blocks.append(Grid("Every criterion, judged or not", header, rows, [note]))
    return Section("Which criterion, and why", blocks, is_folded=choice is None)


def _sure_width(ratio: Finding) -> float:
    """How far from 1 a ratio surely is, as a multiple either way. It is at most 1 where its interval includes 1."""
    return max(ratio.low or 0, 1 / ratio.high if ratio.high else 0)
