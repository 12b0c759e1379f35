"""The section on which parity of decisions is judged, beside the others that might have been."""

from collections.abc import Sequence

from evenhand.auditing.profiles.fairness_tree import CRITERIA, Choice
from evenhand.documents.blocks import Block, Bullets, Grid, Section
from evenhand.documents.numbers import figure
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
            widest = max(ratios, key=lambda f: max(f.estimate or 1, 1 / (f.estimate or 1)))
            rates = listing(metric_name(metric).lower() for metric in criterion.metrics)
            rows.append((criterion.name.capitalize(), rates, criterion.justice, figure(widest.estimate), who(widest)))
    if rows:
        header = ("Criterion", "Asks for equal", "Idea of justice", "Widest ratio", "For")
        blocks.append(
            Grid(
                "Every criterion, judged or not", header, rows, ["The widest ratio may be a small group's, and noise."]
            )
        )
    return Section("Which criterion, and why", blocks)
