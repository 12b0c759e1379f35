"""Which factors carry a proxy or an unsupported loading, and which of their labels carry most."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand.findings import Finding
from evenhand.models.additive import Additive
from evenhand.models.coding import Term, encode, term_name
from evenhand.models.proxies import Proxies
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.multiplicity import FAMILY_ERROR

SHARES = {"proxy_ratio": "proxy_share", "unsupported_loading": "unsupported_loading_share"}
AT_LABEL = {"proxy_ratio": "proxy_at_label", "unsupported_loading": "unsupported_loading_at_label"}
MAIN_SHARE = 0.2
"""A factor that carries this much is a main carrier."""
_MOST_LABELS = 10
_LEAST_PEOPLE = 10


def carriers(proxies: Proxies, group: int, price: Floats, gaps: Sequence[Finding]) -> Iterator[Finding]:
    """For a group's proxy ratio and its unsupported loading: each factor's share, and the labels of the main ones."""
    for gap, (by_group, by_row) in zip(gaps, proxies.carriers(group, price), strict=True):
        is_established = gap.p_value is not None and gap.p_value < FAMILY_ERROR
        if gap.estimate is None or gap.at_stake is None or gap.estimate == 1:
            continue
        if gap.metric != "proxy_ratio" and not is_established:
            continue
        blank = Finding(gap.check, SHARES[gap.metric], gap.attribute, gap.group, gap.reference, mirrored=gap.mirrored)
        shares = _shares(proxies, by_group, by_row)
        for term, share in shares.items():
            money = share * gap.at_stake
            yield replace(
                blank, segment=term_name(term), estimate=share, at_stake=money, exposure=gap.exposure, people=gap.people
            )
        for term, share in shares.items():
            if is_established and share >= MAIN_SHARE and len(term) == 1:
                yield from _labels(
                    proxies,
                    group,
                    term,
                    by_group,
                    price,
                    share * gap.at_stake,
                    replace(blank, metric=AT_LABEL[gap.metric]),
                )


def _shares(proxies: Proxies, by_group: Floats, by_row: Floats) -> dict[Term, float]:
    """Each term's share of a gap that is linear in the chances of the groups, the largest first."""
    sample, revealed = proxies.sample, proxies.revealed
    gaps = {term: by_row @ lift @ by_group for term, lift in revealed.lifts.items()}
    if revealed.terms:
        fitted = Additive.fit(revealed.terms, sample.rows, revealed.base @ by_group, sample["exposure"])
        gaps |= dict(zip(revealed.terms, by_row @ fitted.contributions(sample.rows), strict=True))
    shares = {term: float(divide(gap, sum(gaps.values()), 0.0)) for term, gap in gaps.items()}
    return dict(sorted(shares.items(), key=lambda item: -round(item[1], 9)))


def _labels(
    proxies: Proxies, group: int, term: Term, by_group: Floats, price: Floats, money: float, blank: Finding
) -> Iterator[Finding]:
    """Shares out a factor's `money` by the group's premium at each label, times how far it reveals the group."""
    sample, (coding,) = proxies.sample, term
    codes, levels, member = encode(coding, sample.rows), len(coding.levels), proxies.groups == group
    premium, score = sample["exposure"] * price, proxies.chances @ by_group
    lean = divide(np.bincount(codes, premium * score, levels), np.bincount(codes, premium, levels), 0.0)
    exposure, paid = (np.bincount(codes, each * member, levels) for each in (sample["exposure"], premium))
    excess = paid * (lean - np.average(score, weights=premium))
    amounts, people = (
        money * divide(excess, excess.sum(), 0.0),
        sample.people(np.where(member, codes, levels), levels + 1),
    )
    listed = np.flatnonzero((people[:levels] >= _LEAST_PEOPLE) & (amounts * money > 0))
    for at in listed[np.argsort(-np.abs(amounts[listed]), kind="stable")[:_MOST_LABELS]]:
        yield replace(
            blank,
            segment=f"{coding.name} = {coding.levels[at]}",
            estimate=amounts[at] / paid[at],
            at_stake=amounts[at],
            exposure=exposure[at],
            people=int(people[at]),
            mirrored=False,
        )
