"""Signs that a role or a setting is not what the user meant, although it can be used as given."""

from collections.abc import Iterator

from evenhand.data.roles import Roles
from evenhand.data.suggest import suggest_roles
from evenhand.data.survey import Survey
from evenhand.data.table import Table
from evenhand.data.text import fold
from evenhand.wording import amount, exact

_FAR_APART = 20
"""No loading puts premium and claims this many times apart. Days for years, or cents for units, do."""
_LEAST_CLAIMS = 30


def doubts(table: Table, roles: Roles, survey: Survey) -> Iterator[str]:
    if (roles.price or roles.earned) and roles.outcome:
        yield from _unnamed_exposure(table, roles)
        yield from _unlike_units(roles, survey)
    if roles.threshold is not None and survey.score_span is not None:
        least, most = survey.score_span
        if not least < roles.threshold <= most:
            yield (
                f"--threshold {exact(roles.threshold)} selects {'nobody' if roles.threshold > most else 'everyone'}: "
                f'"{roles.score}" runs from {amount(least)} to {amount(most)}.'
            )


def _unnamed_exposure(table: Table, roles: Roles) -> Iterator[str]:
    named = {fold(name) for name in (*roles.numbers.values(), *roles.grouping)}
    likely = suggest_roles([name for name in table.names if fold(name) not in named]).get("exposure")
    if likely and roles.price and not roles.exposure:
        yield f'Every row counts as one unit of exposure. If "{likely}" is the time at risk, give it as --exposure.'


def _unlike_units(roles: Roles, survey: Survey) -> Iterator[str]:
    if survey.claims < _LEAST_CLAIMS or not survey.mean_price:
        return
    times = survey.mean_price * survey.exposure / survey.gross_outcome
    if survey.outcome_kind != "amount" and times > _FAR_APART:
        yield f'"{roles.outcome}" holds no amounts, so the price is judged as if every claim cost the same.'
    elif not 1 / _FAR_APART < times < _FAR_APART:
        size = f"{amount(times, 2)} times" if times > 1 else f"1/{amount(1 / times, 2)} of"
        yield (
            f'Premium is about {size} "{roles.outcome}". If price, exposure and outcome are not in like units, such as '
            "years for an annual premium, ratios between groups hold and amounts of money do not."
        )
