"""Among people who pay about the same, does each group claim about the same?"""

from dataclasses import replace

from evenhand.checks.experience import RELATIVE, absolute_findings, relative_findings, tally, whole_book
from evenhand.checks.registry import register
from evenhand.data.portfolio import Portfolio
from evenhand.findings import Finding
from evenhand.stats.multiplicity import FAMILY_ERROR


@register(RELATIVE, needs=("forecast", "outcome", "protected"))
def multicalibration(book: Portfolio, *, bands: int = 10) -> list[Finding]:
    """The figures of `calibration` within price bands of equal exposure.

    A group can be overcharged among cheap policies and undercharged among dear ones, and look right overall.
    """
    book = book.forecast
    band, _ = book.price_bands(bands)
    segments = [f"{band.name} = {label}" for label in band.labels]
    findings = []
    for attribute in book.attributes:
        whole, banded = whole_book(book, attribute), tally(book, attribute, [band]).by([0])
        findings += absolute_findings("multicalibration", banded, segments)
        cells = banded.cells(attribute.compared)
        gaps = relative_findings("multicalibration", RELATIVE, banded, cells, banded.relative(cells, whole), segments)
        usual = whole.established_gaps()[cells[1]]
        unlike_book = banded.relative(cells, whole, null=usual, intervals=False).p_value
        repeats = (usual != 1) & (unlike_book * len(gaps) >= FAMILY_ERROR)
        findings += [
            replace(gap, repeats=True).noting("It does not differ from the group's gap across the whole book.")
            if repeated
            else gap
            for gap, repeated in zip(gaps, repeats, strict=True)
        ]
    return findings
