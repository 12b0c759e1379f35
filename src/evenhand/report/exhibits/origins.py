"""Where a gap in loss ratio comes from, in words."""

import math
from collections.abc import Mapping

from evenhand.checks.allowances import FOR_COVERS, FOR_SHOCKS
from evenhand.checks.experience import RELATIVE
from evenhand.checks.origins import MIX, SPREAD, WITHIN
from evenhand.documents.charts import Tolerance
from evenhand.documents.evidence import Evidence
from evenhand.documents.sentences import gap
from evenhand.findings import Finding
from evenhand.wording import listing

_CLEAR_MIX = 0.01
_BANDS = ("price band", "score band")


def origin(finding: Finding, evidence: Evidence) -> str:
    """For a gap in loss ratio across the book, what it rests on: shocks, a mix, like policies or a few losses."""
    limit = evidence.limit(finding)
    is_gap = finding.metric == RELATIVE and finding.verdict != "within_tolerance"
    if not (is_gap and limit and finding.estimate):
        return ""
    own = [f for f in evidence.findings if (f.attribute, f.group) == (finding.attribute, finding.group) and f.estimate]
    within, mixes, spreads = ({f.segment or "": f for f in own if f.metric == name} for name in (WITHIN, MIX, SPREAD))
    capped = next((f.estimate for f in own if f.metric == f"capped_{RELATIVE}"), None)
    told = [
        "" if limit.tolerates(finding.estimate) else _place(finding, within, mixes, limit),
        _shocks(finding, list(spreads)),
        _covers(finding),
        _large_losses(finding.estimate, capped) if capped else "",
    ]
    return "".join(f" {text}" for text in told if text)


def _place(finding: Finding, within: Mapping[str, Finding], mixes: Mapping[str, Finding], limit: Tolerance) -> str:
    """The mix that clearly explains most of the gap, or else that none does."""
    whole = math.log(finding.estimate or 1)

    def share(ratio: float | None) -> float:
        return math.log(ratio) / whole if ratio else 0.0

    clear = [f for f in mixes.values() if (f.p_value or 0) < _CLEAR_MIX and share(f.estimate) > 0.1]
    if not clear:
        if finding.verdict != "flagged" or not within:
            return ""
        shown = [f for f in within.values() if _excludes_one(f)]
        if shown and all(share(f.estimate) > 0.5 for f in within.values()):
            weakest = min(shown, key=lambda f: share(f.estimate))
            return f"It lies within like policies: within {_levels(weakest)} the difference is {_difference(weakest)}."
        return "No mix of prices or of a named factor is shown to explain it."
    mix = max(clear, key=lambda f: min(share(f.low), share(f.high)))
    left = within[mix.segment or ""]
    is_small = left.low and left.high and limit.tolerates(left.low) and limit.tolerates(left.high)
    between, there = _levels(mix, "levels of "), f"the difference there is {_difference(left)}"
    if share(mix.estimate) > 0.5 and (is_small or not _excludes_one(left)):
        doubt = "" if is_small else ", as far as the data can tell"
        text = f"The gap vanishes within {_levels(mix)}{doubt}: {there}."
        text += f" It lies between {between}, of which the groups have a different mix."
    elif share(left.estimate) < 0:
        text = f"The gap lies between {between}, and reverses within them: {there}."
    else:
        text = f"Part of the gap lies between {between}. Within them the difference is {_difference(left)}."
    return f"{text} {mix.note or ''}".strip()


def _shocks(finding: Finding, factors: list[str]) -> str:
    if not (factors and FOR_SHOCKS in (finding.note or "")):
        return ""
    text = f"{FOR_SHOCKS}, such as storms, that make claims differ between levels of {listing(factors)}."
    if finding.verdict == "flagged" and not _excludes_one(finding):
        text += " They cannot explain a gap within those levels."
    return text


def _covers(finding: Finding) -> str:
    if FOR_COVERS not in finding.remarks:
        return ""
    is_confirmed = (
        finding.verdict == "flagged" and not _excludes_one(finding) and FOR_SHOCKS not in (finding.note or "")
    )
    return f"{FOR_COVERS} The gap also shows with those weighted down." if is_confirmed else FOR_COVERS


def _large_losses(estimate: float, capped: float) -> str:
    whole, left = 1 / estimate - 1, 1 / capped - 1
    if abs(whole) < 0.05 or left / whole > 0.5:
        return ""
    return f"It hangs on a few large losses: with those capped, they pay {gap(1 / capped)}."


def _levels(finding: Finding, prefix: str = "") -> str:
    return f"{finding.segment}s" if finding.segment in _BANDS else f"{prefix}{finding.segment}"


def _excludes_one(finding: Finding) -> bool:
    return (finding.low or 0) > 1 or (finding.high or math.inf) < 1


def _difference(finding: Finding) -> str:
    """What the group pays above the others for the same losses: `+2% (95% interval: −6% to +10%)`."""

    def signed(ratio: float) -> str:
        return f"{round(1 / ratio - 1, 2) + 0.0:+.0%}".replace("-", "−").replace("+0%", "0%")

    ends = f" (95% interval: {signed(finding.high)} to {signed(finding.low)})" if finding.low and finding.high else ""
    return f"{signed(finding.estimate or 1)}{ends}"
