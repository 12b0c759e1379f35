"""What the data could not show, how much more would settle it, and whether it is getting better."""

import math
from collections.abc import Iterator

from evenhand.auditing.summary_report import what_a_pass_may_miss
from evenhand.auditing.trends import trends
from evenhand.documents.sentences import one_side, people
from evenhand.results.judging import unmeasured
from evenhand.reviewing.board.gaps import Gap, arm, is_in_points, need, size, told
from evenhand.reviewing.board.telling import Case, briefly, stances
from evenhand.stats.looks import widening_for
from evenhand.wording import capital, count, listing

_OUT_OF_REACH = 50
"""No insurer could gather more times its data than this."""
_MOST_CAUTIONS, _LONGEST_CAUTION = 3, 260


def doubts(case: Case) -> list[str]:
    found = [_unsettled(case, gap) for gap in case.having("inconclusive")]
    found += [_unassessed(case, gap) for gap in case.gaps if gap.verdict == "not_assessed"]
    return [*dict.fromkeys(found), *_limits(case)]


def _unsettled(case: Case, gap: Gap) -> str:
    opening, lead = f"Under {stances([gap])},", gap.lead
    if lead is None:
        lacking = unmeasured(gap.judgement.findings, gap.judgement.profile)
        note = next((f" {f.note}" for f in lacking if f.note and not f.is_withheld), "")
        groups = listing(dict.fromkeys(people(f) for f in lacking if f.attribute), most=3)
        return f"{opening} a comparison{f' for {groups}' if groups else ''} could not be made.{note}"
    wanted, opening = need(gap), f"{opening} the gap for {people(lead)} is not settled."
    if lead.is_withheld:
        return f"{opening} They are too few for any figure to be given."
    if wanted.of == "other":
        reason = lead.blind_spot or "The group cannot be told well enough from names and addresses."
        return f"{opening} More data of the same kind would not settle it. {reason}"
    if arm(lead) == math.inf and not is_in_points(lead):
        return f"{opening} The evidence on it is too thin to say how much more would settle it."
    if wanted.times > _OUT_OF_REACH:
        return f"{opening} If it stayed as it is, even {_OUT_OF_REACH} times the data would not settle it."
    times = math.ceil(10 * wanted.times) / 10 if wanted.times < 3 else math.ceil(wanted.times)
    times, outcome = max(times, 1.1), "flag it" if wanted.to == "flagged" else "clear it"
    if wanted.of == "periods":
        more = f"about {times:g} times as many years would {outcome}. More policies of the same years would not, since"
        return f"{opening} If it stayed as it is, {more} they share the same shocks."
    rows = float(f"{times * case.review.scope.rows_used:.2g}")
    return f"{opening} If it stayed as it is, about {times:g} times the data ({rows:,.0f} records) would {outcome}."


def _unassessed(case: Case, gap: Gap) -> str:
    roles, opening = case.roles, f"{capital(stances([gap]))} could not be tested"
    if gap.name == "responsibility" and "accountable" not in roles:
        return f"{opening}, since the company has not said which factors it holds people responsible for."
    is_bare = gap.name == "discrimination-free" or (gap.name == "solidarity" and not case.is_of_decisions)
    if is_bare and not case.review.scope.has_price:
        return f"{opening}, since the data hold no prices{' or decisions' * (gap.name == 'solidarity')}."
    if "outcome" not in roles and gap.name in ("actuarial", "discrimination-free"):
        return f"{opening}, since the data hold no {'outcomes' if case.is_of_decisions else 'claims'}."
    if "factors" not in roles and gap.name == "discrimination-free":
        return f"{opening}, since the rating factors were not named."
    note = next((f.note for f in gap.judgement.judged if f.note and not f.is_withheld), None)
    return f"{opening}. {note}" if note else f"{opening}, since the data hold nothing that it judges."


def _limits(case: Case) -> Iterator[str]:
    """What holds whatever the verdict."""
    judged = (f for gap in case.held for f in one_side(gap.judgement.judged) if f.is_of_whole_book and f.attribute)
    told_of = {gap.lead.test for gap in case.having("inconclusive") if gap.lead}
    if others := [f for f in judged if f.verdict == "inconclusive" and f.test not in told_of]:
        groups = list(dict.fromkeys(map(people, others)))
        named = listing(groups if len(groups) <= 3 else [*groups[:2], f"{len(groups) - 2:,} other groups"])
        yield f"The data leave {count(len(others), 'further comparison')} open, for {named}."
    cautions = case.review.scope.cautions
    shown = [text for text in cautions if len(text) <= _LONGEST_CAUTION][:_MOST_CAUTIONS]
    yield from shown
    if len(cautions) > len(shown):
        yield f"The appendices have {count(len(cautions) - len(shown), 'further caution')} about the data."
    missable = (text for gap in case.held for text in what_a_pass_may_miss(gap.judgement))
    unseen = "A gap in a small part of the book could go unseen."
    unseen = next(missable, unseen) if case.review.verdict == "within_tolerance" else unseen
    yield f"{unseen} No attribute but {case.attributes()} was tested."


def progress(case: Case) -> list[str]:
    """Real changes come first, whichever stance sees them."""
    is_money = case.review.scope.is_in_money
    gaps = sorted(case.held, key=lambda gap: gap.verdict != "flagged")
    if found := [trend for gap in gaps for trend in trends(gap.judgement)]:
        real = [trend for trend in found if trend.direction not in ("steady", "unclear")]
        return list(dict.fromkeys(trend.sentence(money=is_money) for trend in real or found[:1]))[:2]
    if case.review.details.baseline:
        return list(_since(case))
    if "period" in case.roles:
        return ["That cannot be told: the data have too few periods, or too little in each."]
    return ["That cannot be told from one look. Dated records, or this review kept for next time, would show it."]


def _since(case: Case) -> Iterator[str]:
    baseline, look = case.review.details.baseline, case.review.details.look
    assert baseline
    states = {"flagged": "flagged", "within_tolerance": "within tolerance", "not_assessed": "not assessed"}
    moved = [
        f"under {stances([gap])} from {states.get(before, before)} to {states.get(gap.verdict, gap.verdict)}"
        for gap in case.held
        if (before := baseline.stances.get(gap.name, baseline.verdict)) != gap.verdict
    ]
    yield (
        f"Since the last review, the verdict went {listing(moved)}."
        if moved
        else "No verdict has changed since the last review."
    )
    pairs = [(each.before, each.after) for each in baseline.changed if each.before and each.after]
    pairs = [(was, now) for was, now in pairs if told(was) and told(now) and now.segment is None and now.group]
    if not pairs:
        return
    shown = one_side(now for _, now in pairs)
    was, now = max((pair for pair in pairs if pair[1] in shown), key=lambda pair: size(pair[0]) - arm(pair[0]))
    margin = math.hypot(arm(was), arm(now)) * widening_for((look.share if look else 1.0) / len(shown))
    shift = size(now) - size(was)
    verdict = (
        "which may be chance" if abs(shift) <= margin else f"so it is getting {'worse' if shift > 0 else 'better'}"
    )
    first, then = (briefly(f, of_decisions=now.of_decisions).lower() for f in (was, now))
    yield f"The gap that was clearest then, for {people(now)}, went from {first} to {then}, {verdict}."
