"""Where a gap in loss ratio comes from, in words."""

from evenhand.findings import Finding
from evenhand.profiles import Judgement
from evenhand.report.sentences import gap


def origin(finding: Finding, judgement: Judgement) -> str:
    """For a gap in loss ratio, a warning if capping large losses takes away most of it."""
    subject = (f"capped_{finding.metric}", finding.attribute, finding.group)
    capped = next((f.estimate for f in judgement.findings if (f.metric, f.attribute, f.group) == subject), None)
    if finding.segment or not (finding.estimate and capped) or finding.verdict == "within_tolerance":
        return ""
    whole, left = 1 / finding.estimate - 1, 1 / capped - 1
    if abs(whole) < 0.05 or left / whole > 0.5:
        return ""
    return f" It hangs on a few large losses: with those capped, they pay {gap(1 / capped)}."
