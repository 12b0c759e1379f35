"""Does each group stay insured for as long as everyone does?"""

import narwhals as nw

from evenhand.auditing.checks.parts.finding_fields import about
from evenhand.auditing.checks.registry import register
from evenhand.documents.evidence import Exhibit
from evenhand.documents.sentences import people
from evenhand.results.findings import Finding, Metric, declare


def _blocks(evidence):
    yield from evidence.plot(evidence.findings, "Exposure per person.", "Ratio to the whole book")


declare(Metric("stay_ratio", claim=lambda f, money: f"{people(f)} stay {f.estimate:.2f} times as long as everyone"))


@register("stay_ratio", needs=("protected",), exhibit=Exhibit("Who stays longest?", _blocks))
def stay(book):
    yield []  # The groups are known after the first pass.
    queries = [book.query([each], sums={"exposure": nw.col("exposure")}, heads=True) for each in book.attributes]
    yield queries

    findings = []
    for attribute, query in zip(book.attributes, queries, strict=True):
        exposure, heads = (book.answer(query).array(name) for name in ("exposure", "people"))
        for group, ratio in enumerate(exposure / heads / (exposure.sum() / heads.sum())):
            who = about(attribute, group, exposure[group], heads[group])
            findings.append(Finding("stay", "stay_ratio", estimate=ratio, **who))
    return findings
