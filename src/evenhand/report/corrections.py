"""The reports of one correction, and of all of them side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.checks.registry import CHECKS
from evenhand.corrections.one_profile import REASONS
from evenhand.findings import Finding
from evenhand.report import charts
from evenhand.report.appendix import data_section, method_section, subject
from evenhand.report.audit import audit_document, omissions
from evenhand.report.document import Block, Bullets, Cell, Chart, Document, Grid, Number, Paragraph, Section
from evenhand.report.evidence import table
from evenhand.report.privacy import withhold
from evenhand.report.sentences import one_side, who
from evenhand.report.tables import figure, share, whole
from evenhand.wording import amount, listing, percent, quoted
from evenhand.workflows.result import Result
from evenhand.workflows.scenarios import CHECK, GAPS, NOTICEABLE, gap_metric

_GAP_NAMES = {
    "actuarial": "loss-ratio gap",
    "discrimination-free": "proxy gap",
    "solidarity": "price gap",
    "responsibility": "like-for-like gap",
}
_LEAST_GAIN = 0.1
"""A gap must narrow by this share of itself, to count as narrower."""
_WIDE = 0.1


class Comparison:
    """The findings of some scenarios, the first of which is the one to compare with."""

    def __init__(self, result: Result) -> None:
        self.about = result.details["scenarios"]
        self.today, *self.others = self.about
        self.findings = [withhold(finding) for finding in result.findings if finding.check == CHECK]

    def of(self, scenario: str | None, metric: str) -> list[Finding]:
        return [f for f in self.findings if (f.scenario, f.metric) == (scenario, metric)]

    def value(self, scenario: str | None, metric: str) -> float | None:
        return next((finding.estimate for finding in self.of(scenario, metric)), None)

    def gains(self, name: str) -> bool | None:
        """Whether a correction narrows the gap that it is for. None if that gap could not be measured."""
        before, after = self._gaps(name)
        return None if before is None or after is None else after < (1 - _LEAST_GAIN) * before

    def is_established(self, stance: str) -> bool:
        """Whether today's gap is distinguishable from noise."""
        ratios = self.of(self.today, GAPS[stance])
        return any(f.p_value is not None and f.p_value * len(one_side(ratios)) < 0.05 for f in ratios)

    def gain(self, name: str) -> str:
        stance = self.about[name]["serves"]
        before, after = self._gaps(name)
        if before is None or after is None:
            return "The gap that it is meant to close could not be measured."
        move = f"the largest {_GAP_NAMES[stance]} goes from {percent(before)} to {percent(after)} on held-out rows"
        if not self.is_established(stance):
            return f"It gains nothing that the data can show: {move}, and the first was already within noise."
        return f"It helps: {move}." if self.gains(name) else f"It gains nothing: {move}."

    def cost(self, name: str) -> Iterator[str]:
        for change in self.of(name, "deviance_change"):
            if change.estimate is not None and change.low is not None and change.high is not None:
                ends = [str(share(end, signed=True, decimals=2)) for end in (change.estimate, change.low, change.high)]
                sense = "less accurate" if change.low > 0 else "more accurate" if change.high < 0 else "no clear change"
                yield f"Held-out deviance changes by {ends[0]} (95% interval: {ends[1]} to {ends[2]}): {sense}."
        more, less = (self.value(name, f"share_paying_{way}") or 0 for way in ("more", "less"))
        yield f"Prices rise by over {NOTICEABLE:.0%} for {percent(more)} of exposure, and fall so for {percent(less)}."
        if unpriced := self.value(name, "unpriced_share"):
            yield f"{percent(unpriced)} of exposure gets no price, and is compared at its present one."

    def overview(self, names: Sequence[str]) -> Grid:
        gaps = [stance for stance in GAPS if self.of(self.today, gap_metric(stance))]
        rows = [
            (
                name + " *" * self.about[name]["needs_protected"],
                *(share(self.value(name, gap_metric(stance))) for stance in gaps),
                share(self.value(name, "deviance_change"), signed=True, decimals=2),
            )
            for name in names
        ]
        header = ("Price", *(_GAP_NAMES[stance].capitalize() for stance in gaps), "Deviance")
        note = "Each gap is the widest across the whole book, of any group against the others."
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

    def _gaps(self, name: str) -> tuple[float | None, float | None]:
        stance = self.about[name]["serves"]
        if stance not in GAPS:
            return None, None
        return self.value(self.today, gap_metric(stance)), self.value(name, gap_metric(stance))


def _money(finding: Finding) -> Number:
    return Number(None, "withheld") if finding.estimate is None else whole(round(finding.estimate))


def correction_document(result: Result) -> Document:
    compared, audit = Comparison(result), audit_document(result)
    (name,), everyone = compared.others, list(compared.about)
    revenue = [amount(compared.value(scenario, "revenue") or 0) for scenario in everyone]
    ratios = [f for metric in GAPS.values() for scenario in everyone for f in one_side(compared.of(scenario, metric))]
    particular = [withhold(f) for f in result.findings if f.check != CHECK and f.check not in CHECKS]
    return replace(
        audit,
        title=f"Correction, {name}",
        headline=f"{compared.gain(name)} The verdict is that of the new prices, under the stance that they serve.",
        points=[
            f"A quote needs {quoted(result.details['needs'], most=12)}. {_table_sentence(result)}".strip(),
            *_removed(result, particular),
            *compared.cost(name),
            f"Held-out revenue is {revenue[1]}, against {revenue[0]}.",
        ],
        overview=compared.overview(everyone),
        caveats=[*compared.reading_attribute(everyone), *omissions(result)],
        sections=[
            Section("Who pays more, and who less", list(compared.who_pays([name]))),
            Section("What the method did", list(table("Over the exposure of the fitted book", particular))),
            Section("Before and after", list(table("Each gap on held-out rows", ratios))),
            Section(
                "The audit at the new prices",
                [Paragraph(audit.headline), Bullets(audit.points), *filter(None, [audit.overview])],
            ),
            *audit.sections,
        ],
    )


def _removed(result: Result, particular: Sequence[Finding]) -> Iterator[str]:
    """For an insensitive premium, what it took out and what it left in."""
    figures = {(f.metric, f.attribute): f.estimate or 0.0 for f in particular}
    moves = [
        f"{name} goes from {percent(before)} to {percent(figures['sensitivity_after', name])}"
        for (metric, name), before in figures.items()
        if metric == "sensitivity_before"
    ]
    if not moves:
        return
    settings, removed = result.settings, f"As a share of the premium, the sensitivity to {listing(moves)}."
    if settings.get("balance") != "policy":
        yield f"{removed} Not removed: gaps between groups that the factors' own risk explains."
    elif settings["loading"] == 0:
        yield f"{removed} But no price moves: with no loading and each expected loss kept, this is the unaware price."
    else:
        yield f"{removed} Not removed: any proxy effect in the expected loss, which is kept. Only the loading moves."
    if centred := figures["barycentre_share", None]:
        yield f"{percent(centred)} of exposure is priced under a barycentre, which is not insensitive."
    if settings.get("ranks") == "frozen" and settings["loading"]:
        yield "With frozen ranks the price is not a true expected shortfall under the new measure."
    if flat := figures["flat_tail_share", None] * bool(settings["loading"]):
        yield f"For {percent(flat)} of exposure the tail begins at no claim, so the loading ignores large losses."
    yield from (
        f"{percent(failed)} of exposure has no price ({status}): {reason}."
        for status, reason in REASONS.items()
        if (failed := figures[f"{status}_share", None])
    )


def _table_sentence(result: Result) -> str:
    found = result.details["rating_table"]
    if not found:
        return ""
    if found["exact"]:
        return "The rating table gives these prices exactly."
    kind = "multipliers of the present price" if found["of_present_price"] else "relativities"
    return (
        f"The rating table of {kind} only comes near these prices: it is off by {percent(found['mean_error'])} on "
        f"average, and by {percent(found['largest_error'])} at most."
    )


def comparison_document(result: Result) -> Document:
    compared = Comparison(result)
    everyone = list(compared.about)
    corrections = [name for name in compared.others if compared.about[name]["serves"]]
    idle = [name for name in corrections if compared.gains(name) is False]
    noise = [
        _GAP_NAMES[stance]
        for stance in GAPS
        if compared.of(compared.today, gap_metric(stance)) and not compared.is_established(stance)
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
    points += [f"{name.capitalize()}. {compared.gain(name)} {next(compared.cost(name))}" for name in corrections]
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
            name: (compared.value(name, gap_metric(stance)), compared.value(name, "deviance_change"))
            for name in compared.about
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
            *(figure(max((f.estimate or 0 for f in compared.of(name, metric)), default=None)) for metric in _INDICES),
        )
        for name in compared.about
    ]
    header = ("Price", "Revenue", "Mean change", f"Up over {NOTICEABLE:.0%}", f"Down over {NOTICEABLE:.0%}", "PD", "UF")
    note = "PD is proxy discrimination and UF demographic unfairness, each from 0 to 1 and for the worst attribute."
    return Grid("Each price against the first", header, rows, [note])


_INDICES = ("proxy_discrimination", "demographic_unfairness")
