"""Findings in plain words. Each sentence is made from one finding and says no more than it does."""

from collections.abc import Callable, Iterable

from evenhand.book.attributes import DEFINED
from evenhand.results.findings import BETWEEN_AREAS, OTHER_VERDICT, REST, Finding, Metric
from evenhand.wording import amount, listing, percent


def metric_name(metric: str) -> str:
    return Metric.named(metric).title or metric.replace("_", " ").capitalize()


def who(finding: Finding) -> str:
    """`sex = F`, or the name of a group that the user defined."""
    if finding.group is None:
        return finding.attribute or "Whole book"
    return finding.group if finding.attribute == DEFINED else f"{finding.attribute} = {finding.group}"


def versus(finding: Finding) -> str:
    return "the rest" if finding.reference in (REST, None) else f"{finding.attribute} = {finding.reference}"


def flagged_pairs(findings: Iterable[Finding]) -> str:
    """`sex = F against sex = M`. Both sides are named, since the one that is worse off may be the reference."""
    return listing(dict.fromkeys(f"{who(f)} against {versus(f)}" for f in findings if f.verdict == "flagged"), most=4)


def one_side(findings: Iterable[Finding]) -> list[Finding]:
    """Each test once: of two mirrored findings, that of the group which is worse off."""
    chosen: dict[object, Finding] = {}
    for at, finding in enumerate(findings):
        test = finding.test if finding.group else at
        if test not in chosen or _harm(finding) > _harm(chosen[test]):
            chosen[test] = finding
    return list(chosen.values())


def one_cut_each(findings: Iterable[Finding]) -> list[Finding]:
    """Of a group's comparisons at the cuts of an ordered decision, that with the gravest verdict and most evidence."""
    alike: dict[object, list[Finding]] = {}
    for at, f in enumerate(findings):
        alike.setdefault((f.metric, f.attribute, f.group) if f.measure.of_cuts else at, []).append(f)
    gravity = ["flagged", "inconclusive", "not_assessed", "within_tolerance", None]
    return [
        min(cuts, key=lambda f: (gravity.index(f.verdict), 2.0 if f.p_value is None else f.p_value))
        for cuts in alike.values()
    ]


def _harm(finding: Finding) -> tuple[bool, float, float]:
    sign = -1 if finding.measure.lower_is_worse else 1
    return finding.estimate is not None, finding.at_stake or 0.0, sign * (finding.estimate or 0.0)


def sentence(finding: Finding, *, money: bool = True) -> str:
    """What a finding shows, how sure that is, and its verdict. With `money`, prices are premiums."""
    where = f"Where {finding.segment}, " if finding.segment else ""
    if finding.estimate is None:
        state = f"{_ENDINGS[finding.verdict or 'not_assessed']} "
        name = metric_name(finding.check if finding.group is None else finding.metric).lower()
        return f"{where}{who(finding)}, {name}: {state}{finding.note or ''}".strip()
    claim = finding.measure.claim or _plain
    text = f"{'' if finding.measure.of_cuts else where}{claim(finding, money)}"
    ending = _ENDINGS[finding.verdict]
    if finding.verdict == "flagged" and finding.at_stake:
        ending = f"Flagged, with {roughly(abs(finding.at_stake))} at stake."
    if finding.verdict == "flagged" and BETWEEN_AREAS in finding.remarks:
        ending += f" {BETWEEN_AREAS}"
    if finding.verdict == "inconclusive" and finding.blind_spot:
        ending += f" {finding.blind_spot}"
    if OTHER_VERDICT in finding.remarks:
        ending += f" {OTHER_VERDICT}"
    return f"{text[0].upper()}{text[1:]}. {ending}".strip()


def stake(finding: Finding, *, money: bool = True) -> str:
    """`350,000 of premium (95% interval 80,000 to 620,000)`, as a size whichever way it flows."""
    sign = -1 if (finding.at_stake or 0) < 0 else 1
    text = f"{roughly(sign * (finding.at_stake or 0))} {'of premium' if money else 'in the unit of the price'}"
    if finding.at_stake_low is None or finding.at_stake_high is None:
        return text
    low, high = sorted((sign * finding.at_stake_low, sign * finding.at_stake_high))
    return f"{text} (95% interval {roughly(low)} to {roughly(high)})"


def roughly(value: float) -> str:
    return amount(float(f"{value:.3g}")).replace("-", "−")


def gap(ratio: float, more: str = "more", less: str = "less") -> str:
    """1.16 as `16% more`."""
    return f"{percent(abs(ratio - 1))} {more if ratio >= 1 else less}"


def gap_range(low: float | None, high: float | None, *words: str) -> str:
    if low is None or (high is not None and high - low < 0.0005):
        return ""
    if high is None:
        return f" (95% interval: from {gap(low, *words)}, with no upper end)"
    start = percent(abs(low - 1)) if (low >= 1) == (high >= 1) else gap(low, *words)
    return f" (95% interval: {start} to {gap(high, *words)})"


def pays(setting: str) -> Callable[[Finding, bool], str]:
    """The claim of a ratio of prices: `people with sex = F pay 9% more than the rest`, and then the `setting`."""

    def claim(finding: Finding, money: bool) -> str:
        verb, words = ("pay", ("more", "less")) if money else ("are rated", ("higher", "lower"))
        ratio = finding.estimate or 0
        size = "the same as" if abs(ratio - 1) < 0.0005 else f"{gap(ratio, *words)} than"
        return (
            f"{people(finding)} {verb} {size} {versus(finding)} {setting}{gap_range(finding.low, finding.high, *words)}"
        )

    return claim


def as_often(event: str, among: str = "") -> Callable[[Finding, bool], str]:
    """The claim of a ratio of rates."""

    def claim(finding: Finding, money: bool) -> str:
        interval = (
            f" (95% interval: {finding.low:.2f} to {finding.high:.2f})"
            if finding.low is not None and finding.high
            else ""
        )
        return f"{among}{people(finding)} {event} {finding.estimate:.2f} times as often as {versus(finding)}{interval}"

    return claim


def people(finding: Finding) -> str:
    if BETWEEN_AREAS in finding.remarks:
        return f"areas weighted by their share of {finding.group}"
    return f'people in "{who(finding)}"' if finding.attribute == DEFINED else f"people with {who(finding)}"


def _plain(finding: Finding, money: bool) -> str:
    bounded = finding.low is not None and finding.high is not None
    interval = f" (95% interval: {amount(finding.low or 0)} to {amount(finding.high or 0)})" if bounded else ""
    other = f" against {versus(finding)}" if finding.reference else ""
    name = metric_name(finding.metric).lower()
    return f"for {who(finding)}, the {name}{other} is {amount(finding.estimate or 0)}{interval}"


_ENDINGS = {
    "flagged": "Flagged.",
    "within_tolerance": "Within tolerance.",
    "inconclusive": "Inconclusive.",
    "not_assessed": "Not assessed.",
    None: "",
}
