"""Runs checks on a book and judges their findings."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from evenhand.checks.registry import CHECKS, Check, CheckFunction, resolve
from evenhand.data.portfolio import Portfolio
from evenhand.errors import InputError, require
from evenhand.findings import Finding
from evenhand.profiles import STANCES, Profile, judge, load_profile
from evenhand.profiles.fairness_tree import Choice, named_choice
from evenhand.wording import nearest
from evenhand.workflows.result import Result, Scope


def audit(
    book: Portfolio,
    *,
    profile: str | os.PathLike[str] = "actuarial",
    checks: Sequence[str | CheckFunction] | None = None,
    parity: str | Choice | None = None,
    model: Any = None,
    tariff: Any = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Result:
    """Measure how a book treats its groups, and judge that by a profile.

    Args:
        profile: The name of a built-in profile, or the path of a TOML file.
        checks: Names or functions, such as `["calibration", partial(eh.checks.scan, depth=1)]`. By default,
            every check that the book's roles allow.
        parity: The one error rate to judge, by name or from `eh.fairness_tree`. By default the rates of false
            positives and false negatives are.
        model: For `proxy`, the best estimate of the loss: "glm", "boosting", a fitted model or a function.
        tariff: For `direct_use`, the pricing model, to be priced with only the attribute changed.
        progress: Called with the name of each step as it starts.
    """
    require(isinstance(book, Portfolio), "The book", "a Portfolio", book)
    choice = named_choice(parity) if isinstance(parity, str) else parity
    chosen = load_profile(profile)
    wanted = [check.given(model=model, tariff=tariff) for check in _wanted(checks, book)]
    findings, not_run = run_checks(wanted, lambda check: book, progress)
    if chosen.name not in STANCES:
        _refuse_idle_limits(chosen, findings, not_run)
    settings = {"checks": {check.name: check.settings for check in wanted}}
    return judged("audit", book, findings, chosen, choice, not_run=not_run, settings=settings)


def judged(
    command: str, book: Portfolio, findings: Sequence[Finding], profile: Profile, choice: Choice | None, **more: Any
) -> Result:
    """Findings under a profile and under each stance, with any chosen parity in place of the default error rates."""
    stances = {name: load_profile(name) for name in STANCES}
    if choice:
        if not any(f.metric == f"{choice.metrics[0]}_ratio" for f in findings):
            raise InputError(f"To judge {choice.metrics[0]}, the audit needs a decision, an outcome and its check.")
        profile = choice.applied_to(profile)
        stances |= {profile.name: profile} if profile.name in stances else {}
    judgement = judge(findings, profile)
    details = more.pop("details", {}) | ({"parity": asdict(choice)} if choice else {})
    under_each = {name: judge(findings, stance) for name, stance in stances.items()}
    return Result(command, Scope.of(book), judgement.findings, judgement, under_each, details=details, **more)


def run_checks(
    checks: Sequence[Check], book_for: Callable[[Check], Portfolio], progress: Callable[[str], object]
) -> tuple[list[Finding], dict[str, str]]:
    """The findings of some checks, and the reason for each that could not run."""
    findings: list[Finding] = []
    not_run = {}
    for number, check in enumerate(checks, start=1):
        if obstacle := check.obstacle(book_for(check)):
            not_run[check.name] = obstacle
            findings.append(Finding(check.name, check.metric, verdict="not_assessed", note=obstacle))
        else:
            progress(f"Check {number} of {len(checks)}: {check.name}")
            findings += check.run(book_for(check))
    return findings, not_run


def _wanted(checks: Sequence[str | CheckFunction] | None, book: Portfolio) -> list[Check]:
    if checks is None:
        return [check for check in CHECKS.values() if check.concerns(book)]
    named = [checks] if isinstance(checks, str) or callable(checks) else checks
    require(isinstance(named, Sequence) and len(named) > 0, "checks", "at least one name or function", checks)
    wanted = list(dict.fromkeys(resolve(check) for check in named))
    names = [check.name for check in wanted]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f'The check "{twice[0]}" is given twice with different options. Run two audits.')
    return wanted


def _refuse_idle_limits(profile: Profile, findings: Sequence[Finding], not_run: dict[str, str]) -> None:
    """A limit with a misspelt name would judge nothing, and the audit could pass without it."""
    known = {*CHECKS, *(finding.check for finding in findings)}
    for limit in profile.limits:
        for name in limit.checks:
            metrics = {finding.metric for finding in findings if finding.check == name}
            if name not in known:
                raise InputError(f'Profile "{profile.name}" names no known check: "{name}". {nearest(name, known)}')
            if metrics and name not in not_run and limit.metric not in metrics:
                raise InputError(
                    f'Profile "{profile.name}" judges "{limit.metric}", which {name} does not give for this '
                    f"book. {nearest(limit.metric, sorted(metrics))}"
                )
