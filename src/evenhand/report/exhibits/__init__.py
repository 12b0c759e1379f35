"""How each check is shown, in the order of a report's sections."""

from evenhand.documents.evidence import Exhibit
from evenhand.report.exhibits import decisions, prices, proxies, regressions

EXHIBITS = decisions.EXHIBITS | prices.EXHIBITS | proxies.EXHIBITS | regressions.EXHIBITS


def exhibit(check: str) -> Exhibit:
    """A check of the user's gets a plain table."""
    return EXHIBITS.get(check) or Exhibit.plain(check)
