"""The report of all corrections side by side, and the sentences that compare one with today."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.checks.proxy import UNSUPPORTED
from evenhand.documents import charts
from evenhand.documents.blocks import Block, Cell, Chart, Document, Grid, Number, Section
from evenhand.documents.numbers import WITHHELD, figure, share, whole
from evenhand.documents.sentences import who
from evenhand.findings import Finding
from evenhand.report.appendix import data_section, method_section, omissions, subject
from evenhand.stats.disclosure import LEAST_PEOPLE
from evenhand.wording import listing, percent
from evenhand.workflows.result import Result
from evenhand.workflows.scenarios import (
    CHECK,
    DIRECT,
    GAPS,
    LEAST_GAIN,
    NOTICEABLE,
    VISIBLE,
    beyond_noise,
    narrows,
    widest,
    width,
)

_GAP_NAMES = {
    "actuarial": "loss-ratio gap",
    "discrimination-free": "proxy gap",
    "solidarity": "price gap",
    "responsibility": "like-for-like gap",
}
_WIDE = 0.1


class _Move(NamedTuple):
    """What a correction does to one gap. `is_established` says that the gap was more than noise before."""

    words: str
    narrows: bool
    is_established: bool


class Comparison:
    """The findings of some scenarios, the first of which is the one to compare with."""

    def __init__(self, result: Result) -> None:
        self.about = result.details["scenarios"]
        self.today, *self.others = self.about
        self.findings = [finding for finding in result.findings if finding.check == CHECK]
        self._by_subject: dict[tuple[str | None, str], list[Finding]] = {}
        for finding in self.findings:
            self._by_subject.setdefault((finding.scenario, finding.metric), []).append(finding)
        self._small_groups = result.details.get("small_groups", {})

    def of(self, scenario: str | None, metric: str) -> list[Finding]:
        return self._by_subject.get((scenario, metric), [])

    def value(self, scenario: str | None, metric: str) -> float | None:
        return next((finding.estimate for finding in self.of(scenario, metric)), None)

    def gap(self, scenario: str, stance: str) -> float | None:
        """A stance's widest gap, among the groups whose figures may be shown."""
        ratio = widest(self.of(scenario, GAPS[stance]))
        return width(ratio) if ratio else None

    def gains(self, name: str) -> bool | None:
        """Whether a correction narrows a gap that it is for. None if no such gap could be measured."""
        moves = list(self._moves(name))
        telling = [move for move in moves if move.is_established] or moves
        return any(move.narrows for move in telling) if moves else None

    def is_established(self, stance: str) -> bool:
        """Whether today's gap is distinguishable from noise, in any group however small."""
        return GAPS[stance] in self._small_groups or bool(beyond_noise(self.of(self.today, GAPS[stance])))

    def gain(self, name: str) -> str:
        moves = list(self._moves(name))
        helped, left = ([m.words for m in moves if m.is_established and m.narrows is way] for way in (True, False))
        if not moves:
            return "The gap that it is meant to close could not be measured."
        if helped:
            return f"It helps: {listing(helped)}." + f" But {listing(left)}." * bool(left)
        if left:
            said = f"It gains nothing: {listing(left)}."
        else:
            first = "each was" if len(moves) > 1 else "the first was"
            words = listing(move.words for move in moves)
            said = f"It gains nothing that the data can show: {words}, and {first} already within noise."
        judged = self._judged(name)
        unmeasured = [judged[m] for m in judged if not all(widest(self.of(s, m)) for s in (self.today, name))]
        return (
            said
            + f" The {listing(unmeasured)} could not be measured both before and after, and may have narrowed."
            * bool(unmeasured)
        )

    def harm(self, name: str) -> str:
        """The gaps of the other profiles that it widens by a point or more."""
        wider = [
            f"the largest {words} from {percent(before)} to {percent(after)}"
            for stance, words in _GAP_NAMES.items()
            if stance != self.about[name]["serves"]
            if (before := self.gap(self.today, stance)) is not None and (after := self.gap(name, stance)) is not None
            if after > (1 + LEAST_GAIN) * before + 0.01
        ]
        return f" It widens {listing(wider)}." * bool(wider)

    def effect(self, name: str) -> str:
        """What a correction gains. One that rebuilds the price first says what accuracy it gives up."""
        said = self.gain(name) + self.harm(name)
        if not self.about[name]["rebuilds"]:
            return said
        moved = percent(self.value(name, "mean_absolute_change") or 0)
        rebuilt = f"It sets today's tariff aside and rebuilds the price, which moves prices by {moved} on average."
        return " ".join([rebuilt, *self._accuracy(name), said])

    def _accuracy(self, name: str) -> Iterator[str]:
        for change in self.of(name, "deviance_change"):
            if change.estimate is not None and change.low is not None and change.high is not None:
                ends = [str(share(end, signed=True, decimals=2)) for end in (change.estimate, change.low, change.high)]
                sense = "less accurate" if change.low > 0 else "more accurate" if change.high < 0 else "no clear change"
                yield f"Held-out deviance changes by {ends[0]} (95% interval: {ends[1]} to {ends[2]}): {sense}."

    def cost(self, name: str) -> Iterator[str]:
        """What `effect` has not said."""
        if not self.about[name]["rebuilds"]:
            yield from self._accuracy(name)
        more, less = (self.value(name, f"share_paying_{way}") or 0 for way in ("more", "less"))
        yield f"Prices rise by over {NOTICEABLE:.0%} for {percent(more)} of exposure, and fall so for {percent(less)}."
        if unpriced := self.value(name, "unpriced_share"):
            yield f"{rounded(unpriced).capitalize()} of exposure gets no price, and is compared at its present one."

    def overview(self, names: Sequence[str]) -> Grid:
        gaps = [stance for stance in GAPS if self.gap(self.today, stance) is not None]
        rows = [
            (
                name + " *" * self.about[name]["needs_protected"],
                *(share(self.gap(name, stance)) for stance in gaps),
                share(self.value(name, "deviance_change"), signed=True, decimals=2),
            )
            for name in names
        ]
        header = ("Price", *(_GAP_NAMES[stance].capitalize() for stance in gaps), "Deviance")
        note = "Each gap is the widest across the whole book, of any group against the others."
        if any(f.is_withheld for f in self.findings if f.metric in GAPS.values()):
            note += " Groups whose figures are withheld are left out."
        return Grid("Fairness and accuracy on held-out rows", header, rows, [note])

    def reading_attribute(self, names: Sequence[str]) -> list[str]:
        if not any(self.about[name]["needs_protected"] for name in names):
            return []
        return ["* Reads a protected attribute at quote time. That is direct discrimination, and may be unlawful."]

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

    def _judged(self, name: str) -> dict[str, str]:
        """The metrics that a correction's stance judges, with their names."""
        stance = self.about[name]["serves"]
        own = {GAPS[stance]: _GAP_NAMES[stance]} if stance in GAPS else {}
        further = {UNSUPPORTED: "unsupported loading", DIRECT: "gap from direct use of the attribute"}
        return own | (further if stance == "discrimination-free" else {})

    def _moves(self, name: str) -> Iterator[_Move]:
        """Small groups are followed apart, so that they neither give away a figure nor drown the others' gap."""
        for metric, gap in self._judged(name).items():
            before, after = (widest(self.of(scenario, metric)) for scenario in (self.today, name))
            where = " on held-out rows" * (metric != DIRECT)
            if before and after:
                is_established = bool(beyond_noise(self.of(self.today, metric)))
                words = f"the largest {gap} goes from {percent(width(before))} to {percent(width(after))}{where}"
                if is_established and width(after) >= VISIBLE and (after.p_value or 0) >= 0.05:
                    words += " (now within noise)"
                yield _Move(words, narrows(before, after), is_established)
            if (is_narrower := self._small_groups.get(metric, {}).get(name)) is not None:
                way = "narrows" if is_narrower else "does not narrow"
                words = f"the {gap} of a group of under {LEAST_PEOPLE} people {way}{where} (its figures are withheld)"
                yield _Move(words, is_narrower, is_established=True)


def rounded(part: float) -> str:
    return "under 0.1%" if part < VISIBLE else percent(part)


def _money(finding: Finding) -> Number:
    return WITHHELD if finding.estimate is None else whole(round(finding.estimate))


def comparison_document(result: Result) -> Document:
    compared = Comparison(result)
    everyone = list(compared.about)
    corrections = [name for name in compared.others if compared.about[name]["serves"]]
    idle = [name for name in corrections if compared.gains(name) is False]
    noise = [
        _GAP_NAMES[stance]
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
    points += [f"{name.capitalize()}. {compared.effect(name)} {next(compared.cost(name))}" for name in corrections]
    pages = [compared.others[at : at + 5] for at in range(0, len(compared.others), 5)]
    return Document(
        title="Corrections compared",
        subject=subject(result.scope),
        verdict=None,
        headline=headline,
        points=points,
        overview=compared.overview(everyone),
        caveats=[*compared.reading_attribute(everyone), *omissions(result)],
        sections=[
            Section("Fairness against accuracy", list(_frontiers(compared))),
            Section("Revenue and disruption", [_disruption(compared)]),
            Section("Who pays more, and who less", [block for page in pages for block in compared.who_pays(page)]),
            data_section(result),
            method_section(result),
        ],
    )


def _frontiers(compared: Comparison) -> Iterator[Block]:
    hollow = [name for name, about in compared.about.items() if about["needs_protected"]]
    for stance, gap in _GAP_NAMES.items():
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
    rows = [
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
