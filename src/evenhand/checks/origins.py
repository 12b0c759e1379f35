"""Where a gap in loss ratio comes from: from within like policies, or from the mix over a factor or over prices."""

from dataclasses import replace

import numpy as np

from evenhand.checks.allowances import Allowances
from evenhand.checks.experience import Experience, Tally
from evenhand.checks.levels import divisions
from evenhand.checks.price_bands import PriceBands
from evenhand.checks.sides import against
from evenhand.data.sides import others
from evenhand.findings import Finding
from evenhand.stats.claims import relative_ratio
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.shocks import Levels, Parts, parts, rescaled

WITHIN = "relative_within_levels"
MIX = "relative_from_mix"
SPREAD = "shock_spread"
_MOST_FACTORS = 3
_FEE = "Cheap policies claim less for their price than dear ones, as they do under a fixed fee."


def origin_findings(allowances: Allowances) -> list[Finding]:
    """For each group, both parts of its gap over price bands, the factors that move it most and those with shocks.

    Their segment is the name of the factor.
    """
    book, whole = allowances.book, allowances.experience
    attribute, bands = whole.attribute, PriceBands.of(book)
    banded = Tally.of(book, attribute, [bands.dimension]).experience()
    cells = whole.cells(attribute.compared)
    ratios, factors = allowances.with_covers(cells), divisions(book, attribute)
    names = [bands.dimension.name, *(each.factor.name for each in factors)]
    splits = [_over_bands(banded), *(each.parts for each in factors)]
    within = [rescaled(ratios, split.within[cells], split.within_error[cells]) for split in splits]
    mixes = [rescaled(ratios, split.mix[cells], split.mix_error[cells]) for split in splits]
    spreads = {names.index(each.factor.name, 1): each.shocks.spread[cells] for each in allowances.shocked}
    # Shocks move a comparison within any levels but their own. Price follows territory, so they move its mix too.
    within = [each if at in spreads else allowances.with_shocks(each, cells) for at, each in enumerate(within)]
    mixes[0] = allowances.with_shocks(mixes[0], cells)
    # Every factor was tried, so each p-value of a mix allows for them all.
    mixes = [mix._replace(p_value=np.minimum(len(mixes) * mix.p_value, 1)) for mix in mixes]
    fee = _FEE if _rises_with_price(banded) and not book.is_weighted_forecast else None
    their_people = others(attribute, whole.people)
    findings = []
    for at, cell in enumerate(zip(*cells, strict=True)):
        fields = against(attribute, cell[1], whole.exposure[cell], whole.people[cell], their_people[cell])
        known = [split for split in range(len(splits)) if np.isfinite(mixes[split].p_value[at])]
        moves = {split: _least_move(mixes[split].low[at], mixes[split].high[at]) for split in known if split}
        for split in sorted({0, *sorted(moves, key=moves.__getitem__, reverse=True)[:_MOST_FACTORS], *spreads}):
            blank = Finding("calibration", "", segment=names[split], **fields)
            if split in known:
                findings.append(replace(blank, metric=WITHIN, **within[split].at(at)))
                findings.append(replace(blank, metric=MIX, note=None if split else fee, **mixes[split].at(at)))
            if split in spreads:
                findings.append(replace(blank, metric=SPREAD, estimate=spreads[split][at]))
    return findings


def _least_move(low: float, high: float) -> float:
    """How far an interval lies from 1, in logs. It is negative if it includes 1."""
    with np.errstate(divide="ignore"):
        return round(float(max(np.log(low), -np.log(high))), 6)


def _over_bands(banded: Experience) -> Parts:
    own, theirs = banded.claims, banded.others
    noise = np.add(*(divide(side.amounts**2, side.counts, 0.0).sum(axis=-1) for side in (own, theirs)))
    split = parts(Levels(own.expected, theirs.expected, own.actual, theirs.actual, noise))
    return Parts(*(array[None] for array in split))


def _rises_with_price(banded: Experience) -> bool:
    """Whether the dearer half of the bands has a loss ratio above that of the cheaper by more than chance."""
    claims, half = banded.claims, len(banded.people) // 2
    cheap, dear = (claims[bands].map(_pooled) for bands in (slice(half), slice(half, None)))
    return bool(relative_ratio(dear, cheap).low[0] > 1)


def _pooled(sums: Floats) -> Floats:
    return np.asarray(sums.sum(axis=(0, 1)))[None]
