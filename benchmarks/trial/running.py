"""Audits one book of the trial."""

from dataclasses import dataclass

import evenhand as eh
from benchmarks.trial.drawing import draw_book
from benchmarks.trial.recipes import STANCES, Recipe
from evenhand.auditing.checks.registry import CHECKS
from evenhand.auditing.profiles.loading import load_profile


@dataclass(frozen=True)
class Run:
    """`standings` and `verdicts` are by stance. If the audit stopped, there are no verdicts and `error` says why."""

    kind: str
    seed: int
    recipe: Recipe
    standings: dict[str, str | None]
    verdicts: dict[str, str]
    error: str | None = None


def audit(book, stance=STANCES[0]):
    """The default audit, less the checks that none of the trial's stances judges."""
    portfolio = eh.Portfolio(book.rows, **book.roles)
    judged = {name for each in STANCES for limit in load_profile(each).limits for name in limit.checks}
    checks = [name for name, check in CHECKS.items() if name in judged and check.concerns(portfolio)]
    return eh.audit(portfolio, profile=stance, checks=checks)


def run(kind, seed):
    book = draw_book(kind, seed)
    standings = {stance: book.standing(stance) for stance in STANCES}
    try:
        result = audit(book)
    except Exception as error:  # noqa: BLE001 - A crash is a result of the trial, and must not end it.
        return Run(kind, seed, book.recipe, standings, {}, f"{type(error).__name__}: {error}")
    return Run(kind, seed, book.recipe, standings, {stance: result.stances[stance].verdict for stance in STANCES})
