"""What changed since an earlier audit, in full and as it may circulate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.results.findings import Finding
from evenhand.results.privacy import of_small_group
from evenhand.results.result import Result
from evenhand.reviewing.baseline import Baseline, Change
from evenhand.stats.disclosure import is_few


def since(earlier: Baseline, result: Result) -> Result:
    """The result with its changes among the details. A baseline that withholds is compared with what circulates now."""
    circulated = result.circulated
    changes = earlier.changes(circulated if any(f.is_withheld for f in earlier.findings) else result)
    safe = replace(changes, changed=list(_screened(changes.changed, earlier.findings, circulated.findings)))
    return replace(
        result,
        details=replace(result.details, baseline=changes),
        screened=replace(circulated, details=replace(circulated.details, baseline=safe)),
    )


def _screened(changed: Sequence[Change], earlier: Sequence[Finding], now: Sequence[Finding]) -> Iterator[Change]:
    """An earlier file may hold every cell, so its figures are repeated only where they can give nobody away."""
    shown = {finding.subject: finding for finding in now}
    small = [finding for finding in earlier if is_few(finding.people)]
    small_groups = {(f.attribute, f.group) for f in small if f.group and f.segment is None}
    is_all_unsafe = bool(small_groups) or _differ_by_few(earlier, shown)
    for change in changed:
        before, after = change.before, change.after
        if after and after.subject not in shown and not (before and before.verdict == "flagged"):
            if after.verdict != "flagged":
                continue
            after = next(of_small_group(after))
        elif after:
            after = shown.get(after.subject)
        if before and (before.attribute, before.group) in small_groups:
            before = next(of_small_group(before), None)
        elif before and (is_all_unsafe or (small and before.segment) or (after and after.is_withheld)):
            before = before.withheld()
        if before or after:
            yield Change(before, after)


def _differ_by_few(earlier: Sequence[Finding], now: dict[tuple[str | None, ...], Finding]) -> bool:
    """Whether the books may be the same but for a few people, whose figures would be the difference of the two."""
    gaps = [
        abs(old.people - new.people)
        for old in earlier
        if old.segment is None and old.people and (new := now.get(old.subject)) and new.people
    ]
    return is_few(max(gaps, default=0))
