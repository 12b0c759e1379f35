"""What part does each variable play in the price or the decision, and in the gaps between groups?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from scipy import special

from evenhand.auditing.checks.parts.regression_model import METHOD, GroupRegression
from evenhand.auditing.checks.registry import register
from evenhand.book.portfolio import Portfolio
from evenhand.book.sample import Sample
from evenhand.documents.blocks import Block, Paragraph
from evenhand.documents.evidence import Evidence, Exhibit, table
from evenhand.results.findings import Finding
from evenhand.results.membership import (
    memberships,
)
from evenhand.stats.estimates import Estimates
from evenhand.stats.regression import Regression

GROUP_ITSELF = "(the group itself)"
_SEPARATED = "These variables fix the decision without error, so no logistic fit exists."


def _blocks(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph(
        "A regression on every variable and the groups, with numbers as straight lines. A marginal effect is the mean "
        "change in the price, or in the chance of the favourable decision, against the commonest level. Drivers add "
        "up to the gap in mean price, or in mean log odds. What the straight lines miss can show as the group itself. "
        "Labels beyond the 100 commonest are merged."
    )
    yield from table("Drivers of each gap", evidence.of("driver"), "Variable")
    yield from table("Marginal effects", evidence.of("marginal_effect"), "Variable")
    yield from table("Not measured", [f for f in evidence.of("coefficient_shift") if f.estimate is None], "Variable")


_EXHIBIT = Exhibit("What part does each variable play?", _blocks, METHOD, rank=190)


@register(
    "coefficient_shift",
    needs=("factors", "protected"),
    infers=True,
    only_if=lambda book: book.has("external"),
    exhibit=_EXHIBIT,
)
def variables(book: Portfolio) -> list[Finding]:
    """The price, and the favourable decision, regressed on every variable, without and then with the groups.

    Gives each variable's `marginal_effect`, its part in each gap as `driver`, and, for `external` variables, how far
    the groups shift its coefficient. A finding's `scenario` says which of the two was regressed.
    """
    sample, findings = Sample.of(book).exposed, []
    names = [*book.roles.factors, *book.roles.controls.values()]
    for target in filter(book.has, ("price", "decision")):
        for groups in memberships(sample):
            found = _variables(GroupRegression(sample, groups, names, target))
            findings += [replace(finding, scenario=target) for finding in found]
    return findings


def _variables(model: GroupRegression) -> Iterator[Finding]:
    groups, regressors = model.groups, model.regressors
    fit, blind = model.fit, model.fitted_on(regressors.matrix)
    blank = Finding("variables", "coefficient_shift", groups.name, blind_spot=groups.blind_spot)
    if fit is None or blind is None:
        yield blank.noting(_SEPARATED)
        return
    for name, columns in regressors.blocks.items():
        for column in columns:
            about = replace(blank, segment=regressors.titles[column], people=regressors.people[column])
            if not (fit.identified[column] and blind.identified[column]):
                yield about.noting("Other variables determine this one.")
                continue
            is_linear = model.target == "price"
            effect = model.coefficient(fit, column) if is_linear else _marginal(model, fit, columns, column)
            yield replace(about, metric="marginal_effect", **effect.at(0))
            if name in model.sample.book.roles.external:
                before, after = blind.coefficients[column], fit.coefficients[column]
                shift = model.bounded(after - before, fit.influence_on(column) - blind.influence_on(column))
                yield replace(about, metric="coefficient_without_groups", estimate=before)
                yield replace(about, metric="coefficient_with_groups", estimate=after)
                yield replace(about, **shift.at(0))
    for group in groups.compared:
        parts = fit.coefficients * (model.mean_of(group, model.matrix) - model.mean_of(groups.reference, model.matrix))
        blocks = {**regressors.blocks, GROUP_ITSELF: [model.column(each) for each in groups.compared]}
        for name, columns in blocks.items():
            who = groups.against(group, groups.reference)
            driver = Finding("variables", "driver", segment=name, estimate=parts[columns].sum(), **who)
            yield driver.noting("One side has no exposure.") if driver.estimate is None else driver


def _marginal(model: GroupRegression, fit: Regression, columns: Sequence[int], column: int) -> Estimates:
    """For a number, the mean slope of the chance; for a level, the mean change from the commonest level."""
    if column not in model.regressors.numbers:
        return model.change(fit, [each for each in columns if each not in model.regressors.numbers], column)
    weight, chance = model.sample["exposure"], special.expit(model.matrix @ fit.coefficients)
    slope = weight * chance * (1 - chance) / weight.sum()
    gradient = fit.coefficients[column] * ((slope * (1 - 2 * chance)) @ model.matrix)
    gradient[column] += slope.sum()
    return model.bounded(fit.coefficients[column] * slope.sum(), fit.influence(gradient))


def moved_and_clear(shifts: Sequence[Finding]) -> tuple[int, int]:
    """How many coefficients the groups shift at all, and how many beyond noise, with no adjustment for their number."""
    return sum(abs(f.estimate or 0) > 1e-9 for f in shifts), sum((f.p_value or 0) < 0.05 for f in shifts)
