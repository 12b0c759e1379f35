"""The report of all corrections side by side, and the sentences that compare one with today."""

from collections.abc import Iterator, Mapping, Sequence

from evenhand.auditing.appendix import data_section, method_section, omissions, subject
from evenhand.correcting.correct_decisions import Deciding
from evenhand.correcting.dislocation_report import Dislocation, rounded
from evenhand.correcting.scenarios import (
    DIRECT,
    GAP_NAMES,
    GAPS,
    NOTICEABLE,
    Compared,
    Description,
    Gains,
    Move,
)
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Number, Section
from evenhand.documents.numbers import WITHHELD, figure, share, whole
from evenhand.documents.sentences import who
from evenhand.results.findings import Finding
from evenhand.results.result import Result
from evenhand.stats.disclosure import LEAST_PEOPLE
from evenhand.wording import listing, percent

_WIDE = 0.1
HELD_OUT = (
    "Each row is priced or decided by a fit on the other two thirds of the book. Any deviance is measured with "
    "prices at the level of the claims. Intervals for a change are normal ones, from paired rows."
)


class Comparison(Gains):
    """Some scenarios of prices, in words and tables."""

    def __init__(self, findings: Sequence[Finding], details: Compared) -> None:
        super().__init__(findings, details)
        self.moved = {name: Dislocation(findings, name) for name in self.others}

    def gain(self, name: str) -> str:
        moves = list(self.moves(name))
        if not moves:
            return "The gap that it is meant to close could not be measured."
        helped = listing(_in_words(move) for move in moves if move.is_established and move.narrows)
        left = listing(_in_words(move) for move in moves if move.is_established and not move.narrows)
        if helped:
            return f"It helps: {helped}. But {left}." if left else f"It helps: {helped}."
        if left:
            said = f"It gains nothing: {left}."
        else:
            first = "each was" if len(moves) > 1 else "the first was"
            words = listing(map(_in_words, moves))
            said = f"It gains nothing that the data can show: {words}, and {first} already within noise."
        if unmeasured := [GAP_NAMES[metric] for metric in self.unmeasured(name)]:
            said += f" The {listing(unmeasured)} could not be measured both before and after, and may have narrowed."
        return said

    def harm(self, name: str) -> str:
        wider = [
            f"the largest {GAP_NAMES[metric]} from {percent(before)} to {percent(after)}"
            for metric, (before, after) in self.widened(name).items()
        ]
        return f" It widens {listing(wider)}." if wider else ""

    def effect(self, name: str) -> str:
        """What a correction gains. One that rebuilds the price first says what accuracy it gives up."""
        said = self.gain(name) + self.harm(name)
        if not self.about[name].rebuilds:
            return said
        moved = self.moved[name].value("mean_move")
        rebuilt = "It sets today's tariff aside and rebuilds the price"
        rebuilt += "." if moved is None else f", which moves prices by {percent(moved)} on average."
        return " ".join([rebuilt, *self._accuracy(name), said])

    def _accuracy(self, name: str) -> Iterator[str]:
        for change in self.of(name, "deviance_change"):
            if change.estimate is not None and change.low is not None and change.high is not None:
                ends = [str(share(end, signed=True, decimals=2)) for end in (change.estimate, change.low, change.high)]
                sense = "less accurate" if change.low > 0 else "more accurate" if change.high < 0 else "no clear change"
                yield f"Held-out deviance changes by {ends[0]} (95% interval: {ends[1]} to {ends[2]}): {sense}."

    def cost(self, name: str) -> Iterator[str]:
        """What `effect` has not said."""
        if not self.about[name].rebuilds:
            yield from self._accuracy(name)
        if unpriced := self.value(name, "unpriced_share"):
            yield f"On held-out rows, {rounded(unpriced)} of exposure gets no price, and keeps its present one."

    def overview(self) -> Grid:
        gaps = [stance for stance in GAPS if self.gap(self.today, stance) is not None]
        rows: list[Sequence[Cell]] = [
            (
                starred(name, self.about[name]),
                *(share(self.gap(name, stance)) for stance in gaps),
                share(self.value(name, "deviance_change"), signed=True, decimals=2),
            )
            for name in self.names
        ]
        header = ("Price", *(GAP_NAMES[GAPS[stance]].capitalize() for stance in gaps), "Deviance")
        note = "Each gap is the widest across the whole book, of any group against the others."
        if any(f.is_withheld for f in self.findings if f.metric in GAPS.values()):
            note += " Groups whose figures are withheld are left out."
        return Grid("Fairness and accuracy on held-out rows", header, rows, [note])

    def who_pays(self, names: Sequence[str]) -> Iterator[Block]:
        """Changes by group and by segment: in money and as a share for one scenario, in money for several."""
        columns = [self.of(name, "price_change") for name in names]
        for caption, by_group in (("By group", True), ("By segment", False)):
            rows: list[list[Cell]] = []
            for at, first in enumerate(columns[0]):
                if bool(first.attribute) == by_group:
                    shares = self.of(names[0], "relative_price_change")[at : at + (len(names) == 1)]
                    money = [_money(column[at]) for column in columns]
                    rows.append(
                        [first.segment or who(first), *money, *(share(f.estimate, signed=True) for f in shares)]
                    )
            header = ["", *(names if len(names) > 1 else ("Change in premium", "As a share"))]
            if rows:
                yield Grid(f"{caption}: what is paid more than under {self.today}'s price", header, rows)


def _in_words(move: Move) -> str:
    gap, where = GAP_NAMES[move.metric], "" if move.metric == DIRECT else " on held-out rows"
    if move.widths is None:
        way = "narrows" if move.narrows else "does not narrow"
        return f"the {gap} of a group of under {LEAST_PEOPLE} people {way}{where} (its figures are withheld)"
    before, after = map(percent, move.widths)
    words = f"the largest {gap} goes from {before} to {after}{where}"
    return f"{words} (now within noise)" if move.ends_in_noise else words


def starred(name: str, about: Description | Deciding) -> str:
    return f"{name} *" if about.needs_protected else name


def reading_attribute(scenarios: Mapping[str, Description | Deciding]) -> Iterator[str]:
    """The footnote to a name that is `starred`."""
    if any(about.needs_protected for about in scenarios.values()):
        yield "* Reads a protected attribute at quote time. That is direct discrimination, and may be unlawful."


def _money(finding: Finding) -> Number:
    return WITHHELD if finding.estimate is None else whole(round(finding.estimate))


def comparison_document(result: Result[Compared]) -> Document:
    compared = Comparison(result.findings, result.details)
    corrections = [name for name in compared.others if compared.about[name].serves]
    idle = [name for name in corrections if compared.gains(name) is False]
    noise = [
        GAP_NAMES[GAPS[stance]]
        for stance in GAPS
        if compared.gap(compared.today, stance) is not None and not compared.is_established(stance)
    ]
    spread = compared.value(None, "disagreement")
    headline = (
        f"{len(compared.others)} alternatives to {compared.today}'s price, each measured on rows that it never saw."
    )
    if spread is not None:
        degree = "disagree widely" if spread > _WIDE else "broadly agree"
        headline += f" The corrections {degree}: their prices for one policy span {percent(spread)} on average."
    points = [f"These gain nothing on the gap that they are for: {'; '.join(idle)}."] if idle else []
    if noise:
        points.append(
            f"Already within noise, so that closing it gains nothing the data can show: the {listing(noise)}."
        )
    points += [f"{name.capitalize()}. {compared.effect(name)}" for name in corrections]
    pages = [compared.others[at : at + 5] for at in range(0, len(compared.others), 5)]
    return Document(
        title="Corrections compared",
        subject=subject(result.scope),
        verdict=None,
        headline=headline,
        points=points,
        overview=compared.overview(),
        caveats=[*reading_attribute(compared.about), *omissions(result)],
        sections=[
            Section("Fairness against accuracy", list(_frontiers(compared))),
            Section("Revenue and disruption", [_disruption(compared)]),
            Section("Who pays more, and who less", [block for page in pages for block in compared.who_pays(page)]),
            data_section(result),
            method_section(result, HELD_OUT),
        ],
    )


def _frontiers(compared: Comparison) -> Iterator[Block]:
    hollow = [name for name, about in compared.about.items() if about.needs_protected]
    for stance, metric in GAPS.items():
        gap = GAP_NAMES[metric]
        places = {
            name: (compared.gap(name, stance), compared.value(name, "deviance_change")) for name in compared.about
        }
        points = {name: charts.Point(x, y) for name, (x, y) in places.items() if x is not None and y is not None}
        if points:
            caption = (
                f"The {gap} against accuracy. Lower and further left is better, and nothing beats the prices on the "
                "dashed line in both. Hollow points read the attribute at quote time."
            )
            yield Chart(caption, charts.scatter_plot(points, f"Largest {gap}", "Change in deviance", hollow=hollow))


def _disruption(compared: Comparison) -> Grid:
    shares = ("mean_absolute_change", "share_paying_more", "share_paying_less")
    rows: list[Sequence[Cell]] = [
        (
            name,
            whole(compared.value(name, "revenue")),
            *(share(compared.value(name, metric)) for metric in shares),
            *(figure(_worst(compared.of(name, metric))) for metric in _INDICES),
        )
        for name in compared.about
    ]
    header = ("Price", "Revenue", "Mean change", f"Up over {NOTICEABLE:.0%}", f"Down over {NOTICEABLE:.0%}", "PD", "UF")
    note = "PD is proxy discrimination and UF demographic unfairness, each from 0 to 1 and for the worst attribute."
    return Grid("Each price against the first", header, rows, [note])


def _worst(findings: Sequence[Finding]) -> float | None:
    return max((finding.estimate for finding in findings if finding.estimate is not None), default=None)


_INDICES = ("proxy_discrimination", "demographic_unfairness")
