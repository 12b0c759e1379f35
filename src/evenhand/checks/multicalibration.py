"""Among people who pay about the same, does each group claim about the same?"""

from dataclasses import replace

from evenhand.checks.allowances import Allowances
from evenhand.checks.experience import RELATIVE, whole_book
from evenhand.checks.price_bands import BANDS, PriceBands, by_price
from evenhand.checks.registry import Reports, register
from evenhand.data.portfolio import Portfolio
from evenhand.engine.planner import Steps
from evenhand.findings import Finding
from evenhand.stats.multiplicity import FAMILY_ERROR


@register(RELATIVE, needs=("forecast", "outcome", "protected"))
def multicalibration(book: Portfolio, *, bands: int = BANDS) -> Steps[list[Finding]]:
    """The figures of `calibration` within price bands of equal exposure.

    A group can be overcharged among cheap policies and undercharged among dear ones, and look right overall.
    """
    book = book.forecast
    yield [*Allowances.binning(book), by_price(book)]

    priced = PriceBands.of(book, bands)
    attributes = [Allowances(book, attribute, [priced.dimension]) for attribute in book.attributes]
    yield [query for allowances in attributes for query in allowances.needs]

    if follow_up := [query for allowances in attributes for query in allowances.follow_up]:
        yield [*follow_up, Reports(book.view, [*book.attributes, priced.dimension])]

    segments, findings = priced.segments, []
    for allowances in attributes:
        attribute, banded = allowances.attribute, allowances.experience
        whole = whole_book(book, attribute)
        findings += allowances.absolute_findings("multicalibration", segments)
        cells = banded.cells(attribute.compared)
        gaps = allowances.relative_findings("multicalibration", cells, segments)
        usual = whole.established_gaps()[cells[1]]
        unlike_book = banded.relative(cells, whole, null=usual, intervals=False).p_value
        repeats = (usual != 1) & (unlike_book * len(gaps) >= FAMILY_ERROR)
        findings += [
            replace(gap, repeats=True).noting("It does not differ from the group's gap across the whole book.")
            if repeated
            else gap
            for gap, repeated in zip(gaps, repeats, strict=True)
        ]
    return priced.placed(findings)
