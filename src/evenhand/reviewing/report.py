"""The report of a whole audit: that of its checks, with the profile's pack, the baseline and the alternatives."""

from evenhand.auditing.checks.trend import CHECK as TREND
from evenhand.auditing.report import Additions, checks_document, with_stakes_if_paid
from evenhand.documents.blocks import Document
from evenhand.results.result import Result
from evenhand.reviewing import alternatives_report, baseline_report, monitoring_report, pack
from evenhand.reviewing.alternatives import CHECK as ALTERNATIVES
from evenhand.reviewing.audit import Audited


def audit_document(result: Result[Audited]) -> Document:
    assert result.judgement is not None
    chosen = with_stakes_if_paid(result.judgement, result.scope)
    caveats = [
        *monitoring_report.summary(result, chosen),
        *baseline_report.summary(result),
        *pack.caveats(result, chosen),
    ]
    if any(finding.check == ALTERNATIVES for finding in result.findings):
        caveats.append(alternatives_report.conclusion(result))
    additions = Additions(
        parity=result.details.parity,
        caveats=caveats,
        opening=[
            *pack.opening(result, chosen),
            monitoring_report.section(result, chosen),
            baseline_report.section(result),
        ],
        closing=[alternatives_report.section(result), pack.justifications(result, chosen)],
        last=[pack.sign_off(chosen)],
        own_checks=[TREND, ALTERNATIVES],
    )
    return checks_document(result, additions)
