"""The charts and tables for the checks that regress, or that estimate who is in which group."""

from collections.abc import Iterator

from evenhand.checks.protected_share import METHODS
from evenhand.checks.regression import NO_CONTROLS
from evenhand.documents.blocks import Block, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, table
from evenhand.documents.sentences import pays, versus, who
from evenhand.findings import Finding, Metric, declare

BRACKET = (
    "Group membership is estimated. The probabilistic and linear estimates bracket the true gap only if two links run "
    "the same way: that of membership with the result among people with equal shares, and that of the share with the "
    "result within each true group. These data cannot show that. With the shares of areas, a flag is a gap between "
    "areas, and nothing can pass."
)


def _price(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A regression of the price on the groups and the controls, with a curve for each number. The difference is the "
        "group's coefficient, and the ratio is 1 plus that over the reference group's mean price."
    )
    yield from evidence.plot(evidence.of("controlled_price_ratio"), "Price after the controls.", "Ratio to reference")
    yield from table("Gaps after the controls", evidence.findings)


def _decision(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A logistic regression of the favourable decision on the groups and the controls. The approval gap is the mean "
        "change in its chance between being in the group and in the reference group: −0.05 is five points lower. "
        "Groups that are known only by shares get a linear regression."
    )
    yield from table("Gaps after the controls", evidence.findings)


def _variables(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A regression on every variable and the groups, with numbers as straight lines. A marginal effect is the mean "
        "change in the price, or in the chance of the favourable decision, against the commonest level. Drivers add "
        "up to the gap in mean price, or in mean log odds. What the straight lines miss can show as the group itself. "
        "Labels beyond the 100 commonest are merged."
    )
    yield from table("Drivers of each gap", evidence.of("driver"), "Variable")
    yield from table("Marginal effects", evidence.of("marginal_effect"), "Variable")
    yield from table("Not measured", [f for f in evidence.of("coefficient_shift") if f.estimate is None], "Variable")


def _association(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "Cramér's V runs from 0, for no association, to 1. It is shown and not judged: a factor that goes with an "
        "attribute stands in for it only if the attribute itself affects the outcome."
    )
    yield from table("Association", sorted(evidence.findings, key=lambda f: -(f.estimate or 0)), "Factor")


def _shares(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "The probabilistic estimate weights each row by its share, and tends to understate a gap. The linear estimate "
        "follows the slope on the share out to a share of 1. Where people's own probabilities come with an area, a "
        "third takes the slope within areas alone. What is judged is the first, with an interval that spans them all. "
        f"{BRACKET}"
    )
    alone = [f for f in evidence.findings if f.metric.startswith(METHODS)]
    yield from table("Gaps, with intervals that span every estimate", [f for f in evidence.findings if f not in alone])
    yield from table("Each estimate alone", alone)


def _controls(finding: Finding) -> str:
    return "with no control given" if NO_CONTROLS in finding.remarks else "after the controls"


def _points(finding: Finding, money: bool) -> str:
    def size(change: float) -> str:
        return f"{100 * abs(change):.1f} points {'higher' if change >= 0 else 'lower'}"

    ends = "" if finding.low is None else f" (95% interval: {size(finding.low)} to {size(finding.high or 0)})"
    chance = f"the chance of the favourable decision is {size(finding.estimate or 0)}"
    return f"{_controls(finding)}, {chance} for {who(finding)} than for {versus(finding)}{ends}"


_METHOD = "Regressions are weighted by exposure, and have sandwich errors that are clustered by policyholder or area."

declare(
    Metric("approval_gap", claim=_points),
    Metric("controlled_price_ratio", claim=lambda finding, money: pays(_controls(finding))(finding, money)),
    Metric("price_ratio", check="protected_share", claim=pays("on average")),
)
EXHIBITS = {
    "protected_share": Exhibit(
        "What are the gaps where the attribute is not held?",
        _shares,
        "Intervals for estimated groups come from leaving out each area in turn.",
    ),
    "price_regression": Exhibit("Do prices differ after the controls?", _price, _METHOD),
    "decision_regression": Exhibit("Do decisions differ after the controls?", _decision, _METHOD),
    "association": Exhibit("How closely does each factor go with the attribute?", _association),
    "variables": Exhibit("What part does each variable play?", _variables, _METHOD),
}
