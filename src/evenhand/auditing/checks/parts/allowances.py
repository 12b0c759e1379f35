"""Loss ratios that allow for the innocent explanations of a gap: uneven covers, and shocks that levels share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import numpy as np

from evenhand.auditing.checks.parts.covers import cover_size, size_on_premium
from evenhand.auditing.checks.parts.experience import (
    CLEAR_GAP,
    RELATIVE,
    Cells,
    Experience,
    Tally,
    absolute_findings,
    relative_findings,
    whole_book,
)
from evenhand.auditing.checks.parts.known_sums import KnownSums, has_known_sums
from evenhand.auditing.checks.parts.levels import LevelEffects, by_levels, divide_segments, level_sums, shocked
from evenhand.book.attributes import Attribute
from evenhand.book.other_side import others
from evenhand.book.portfolio import Portfolio
from evenhand.engine.query import Query
from evenhand.engine.totals import Dimension
from evenhand.results.findings import Finding
from evenhand.stats.claims import Covers, relative_ratio
from evenhand.stats.estimates import Estimates, Floats, divide
from evenhand.stats.multiplicity import FAMILY_ERROR
from evenhand.stats.shocks import rescaled, surviving, widened
from evenhand.wording import quoted

FOR_COVERS = "The interval allows for large covers that did not claim."
FOR_SHOCKS = "The interval allows for shocks"
NOTABLE = 1.05
"""An allowance is mentioned if it makes an interval this many times as wide."""
SCORES_AXIS = "← scored too high · scored too low →"
CLAIMS_AXIS = "← pays more for the same losses · pays less →"
DEATHS_AXIS = "← fewer deaths than the others, against the table · more →"
CLAIMS_METHOD = (
    "Intervals for claims come from a saddlepoint approximation that is conditional on the sizes of the claims "
    "seen, so they hold when a few claims are huge. They are widened for large covers that happened not to claim, and "
    "for shocks, such as storms, that the levels of a named factor or area are seen to share. A gap that also shows "
    "where those cannot reach it is flagged even if the widened interval includes 1. Claims are taken as they stand, "
    "with no allowance for those still to be reported."
)


class ForShocks(str):
    """The remark that an interval allows for shocks. It names the factors whose levels share them."""


@dataclass(frozen=True)
class Allowances:
    """For an attribute in the segments `by` a dimension, in the rows `where` a condition holds, or in the book."""

    book: Portfolio
    attribute: Attribute
    by: Sequence[Dimension] = ()
    where: nw.Expr | None = None

    @staticmethod
    def binning(book: Portfolio) -> list[Query]:
        """What any need of the second pass."""
        return [*book.binning, *(KnownSums.binning(book) if has_known_sums(book) else size_on_premium(book))]

    @property
    def needs(self) -> list[Query]:
        """Those of the third pass."""
        whole = *Tally.of(self.book, self.attribute), *by_levels(self.book, self.attribute)
        return [*whole, *self.tally, *self._cover_needs]

    @cached_property
    def follow_up(self) -> list[Query]:
        """Segments need one more pass, if the third has shown that the levels of some factor share shocks."""
        factors = shocked(self.book, self.attribute) if self.by or self.where is not None else []
        return [level_sums(self.book, each.factor, self.attribute, self.by, self.where) for each in factors]

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.book, self.attribute, self.by, self.where)

    @cached_property
    def known_sums(self) -> KnownSums | None:
        return KnownSums(self.book, self.attribute, self.by, self.where) if has_known_sums(self.book) else None

    @cached_property
    def experience(self) -> Experience:
        return self.tally.experience()

    @cached_property
    def shocked(self) -> list[LevelEffects]:
        """These segments by each factor whose levels share shocks in the whole book."""
        whole = shocked(self.book, self.attribute)
        within = zip(whole, map(self.book.answer, self.follow_up), strict=False)
        return [divide_segments(each.factor, self.attribute, sums) for each, sums in within] or whole

    def relative(self, cells: Cells) -> Estimates:
        """θ for some cells, with every allowance."""
        return self._steps(cells)[-1]

    def established_gaps(self) -> Floats:
        """Each group's θ across the book where it is clearly not 1, by amounts or else by lives."""
        gaps = whole_book(self.book, self.attribute).established_gaps()
        if not self.known_sums:
            return gaps
        groups = np.arange(len(gaps))
        lives = KnownSums(self.book, self.attribute).by_lives((np.zeros_like(groups), groups))
        return np.where((gaps == 1) & (lives.p_value < CLEAR_GAP), np.clip(lives.estimate, 1e-6, 1e6), gaps)

    def with_covers(self, cells: Cells) -> Estimates:
        """θ with no allowance for shocks, which comparisons within levels do not need."""
        return self._steps(cells)[1]

    def with_shocks(self, ratios: Estimates, cells: Cells) -> Estimates:
        return widened(ratios, [(each.shocks.variance[cells], each.shocks.freedom[cells]) for each in self.shocked])

    def relative_findings(self, check: str, cells: Cells, segments: Sequence[str | None] = (None,)) -> list[Finding]:
        """Findings for θ, which say what widened their intervals."""
        plain, covered, ratios = self._steps(cells)
        findings = relative_findings(check, RELATIVE, self.experience, cells, ratios, segments)
        names = quoted(each.factor.name for each in self.shocked)
        is_confirmed = (ratios.p_value < FAMILY_ERROR) & (ratios.low < 1) & (ratios.high > 1)
        notes = {
            FOR_COVERS: _width(covered) > NOTABLE * _width(plain),
            ForShocks(f"{FOR_SHOCKS} shared within {names}."): _width(ratios) > NOTABLE * _width(covered),
            "The p-value rests on a comparison that is immune to what widened the interval.": is_confirmed,
        }
        for note, applies in notes.items():
            findings = [each.noting(note) if noted else each for each, noted in zip(findings, applies, strict=True)]
        return findings

    def absolute_findings(self, check: str, segments: Sequence[str | None] = (None,)) -> list[Finding]:
        """Actual over expected for every group in every segment."""
        cells = self.experience.cells(self.attribute.listed)
        added = [(each.shocks.own_variance[cells], each.shocks.freedom[cells]) for each in self.shocked]
        known, experience = self.known_sums, self.experience
        ratios = known.absolute(cells, experience) if known else experience.absolute(cells, self.book)
        return absolute_findings(check, experience, cells, widened(ratios, added), segments)

    def _steps(self, cells: Cells) -> tuple[Estimates, Estimates, Estimates]:
        """θ with no allowance, then with that for covers, then also with that for shocks."""
        whole = whole_book(self.book, self.attribute)
        plain = covered = self.experience.relative(cells, whole)
        if self.known_sums:
            covered = self.known_sums.relative(cells, self.experience, whole, plain)
        elif self._covers is not None:
            sizes, even = self._covers
            cautious = self.experience.relative(cells, whole, covers=Covers(*(size[cells] for size in sizes)))
            per_cover = relative_ratio(even.claims[cells], even.others[cells], intervals=False)
            covered = surviving(plain, cautious, [per_cover])
        within = [rescaled(covered, each.parts.within[cells], each.parts.within_error[cells]) for each in self.shocked]
        return plain, covered, surviving(covered, self.with_shocks(covered, cells), within)

    @cached_property
    def _per_cover(self) -> tuple[Query, Tally] | None:
        """The sums for the mean sizes of cover, and the tally with each row's premium and claims divided by its own."""
        size, expected, outcome = cover_size(self.book), nw.col("expected"), nw.col("outcome")
        if size is None:
            return None
        terms = {"covered": expected * size.likely, "claimed": outcome.abs() * size.likely, "gross": outcome.abs()}
        even = self.tally.with_premium(expected / size.most).with_claims(outcome / size.most)
        return self.book.query([*self.by, self.attribute], self.where, sums=terms), even

    @property
    def _cover_needs(self) -> list[Query]:
        if self.known_sums:
            return [*self.known_sums.needs, *KnownSums(self.book, self.attribute).needs]
        return [self._per_cover[0], *self._per_cover[1]] if self._per_cover else []

    @cached_property
    def _covers(self) -> tuple[Covers, Experience] | None:
        if self._per_cover is None:
            return None
        (query, even), attribute = self._per_cover, self.attribute
        sums = self.book.answer(query)
        covered, claimed, gross = (sums.array(name).reshape(-1, len(attribute.labels)) for name in query.sums)
        sizes = Covers(
            divide(covered, self.experience.claims.expected),
            divide(others(attribute, covered), self.experience.others.expected),
            divide(claimed + others(attribute, claimed), gross + others(attribute, gross)),
        )
        return sizes, even.experience()


def _width(ratios: Estimates) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.log(ratios.high / ratios.low))
