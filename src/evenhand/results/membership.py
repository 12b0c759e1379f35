"""How far each row belongs to each group: wholly where the attribute is held, and by a share where it is not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from evenhand.book.attributes import Attribute
from evenhand.book.sample import Sample, numbered
from evenhand.errors import InputError
from evenhand.results.findings import BETWEEN_AREAS, REST
from evenhand.stats.agreement import Codes
from evenhand.stats.estimates import Floats
from evenhand.wording import amount

ESTIMATED = "estimated group"
"""The attribute under which groups known only by a share are listed."""
LEAST_CLUSTERS = 10
TOO_FEW_CLUSTERS = (
    f"There are under {LEAST_CLUSTERS} areas, which is too few for an interval. Rows with equal shares count as one "
    "area unless --area is given."
)
LEAST_PEOPLE = 30
TOO_FEW_PEOPLE = f"One side has under {LEAST_PEOPLE} people, which is too few for an interval."
AREA_SHARES = (
    "The shares are those of areas, so they cannot show a gap between people of one area. That takes the attribute "
    "itself, or each person's own probabilities."
)
_REPEATED = (
    "People have equal shares, as those of one area do, and such shares cannot show a gap within an area. If they are "
    "each person's own probabilities, give them unrounded, and name the --area."
)
_REPEATED_IN_AREA = (
    "Most people have the same shares as another of their area, as if these were the shares of smaller areas, which "
    "cannot show a gap within one. If they are each person's own probabilities, give them unrounded."
)
_MOST_REPEATED = 0.01
"""Even with ten areas to each person, a tenth of people would have the shares of another."""
_MOST_REPEATED_IN_AREA = 0.5
"""Neighbours with one surname have the same probabilities, so some are bound to repeat."""


@dataclass(frozen=True, eq=False)
class Membership:
    """`shares` is sparse, with a column for each of `labels`, and its rows add up to 1.

    Attributes:
        reference: The group that the others are compared with: the one named, or else the largest.
        areas: A number that rows share if they lie in one area: the one named, or else that of their equal shares.
        is_exact: Every share is 0 or 1.
        blind_spot: Why the shares cannot show a gap between people, if they cannot.
        varies_in_areas: They are people's own probabilities, and can be compared within each named area.
    """

    name: str
    labels: tuple[str, ...]
    shares: Any
    reference: int
    columns: tuple[str, ...]
    areas: Codes | None
    people: Floats
    exposure: Floats
    is_exact: bool = True
    blind_spot: str | None = None
    varies_in_areas: bool = False

    @property
    def compared(self) -> list[int]:
        return [group for group in range(len(self.labels)) if group != self.reference]

    def of(self, group: int) -> Floats:
        return np.asarray(self.shares[:, [group]].toarray().ravel())

    def against(self, group: int, other: int | None) -> dict[str, Any]:
        """The fields of a finding that compares a group with another, or with all the rest."""
        others = self.people.sum() - self.people[group] if other is None else self.people[other]
        people = min(self.people[group], others) or self.people[group]
        return {
            "attribute": self.name,
            "group": self.labels[group],
            "reference": REST if other is None else self.labels[other],
            "exposure": self.exposure[group],
            "people": int(np.ceil(round(people, 6))),
            "blind_spot": self.blind_spot,
            "note": BETWEEN_AREAS if self.blind_spot else None,
        }


def memberships(sample: Sample) -> list[Membership]:
    """One for each protected attribute, without their intersection, and one for the shares."""
    book = sample.book
    held = [_held(sample, attribute) for attribute in book.attributes if len(attribute.columns) == 1]
    return held + ([estimated(sample)] if book.has("protected_share") else [])


def favourable(sample: Sample) -> Floats:
    """1 for each row that got the decision which people want."""
    return 1 - sample["decision"] if sample.book.roles.adverse else sample["decision"]


def _held(sample: Sample, attribute: Attribute) -> Membership:
    groups, size = sample.groups(attribute), len(attribute.labels)
    shares = sparse.csc_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), shape=(len(groups), size))
    exposure = np.asarray(sample["exposure"] @ shares)
    reference = int(np.argmax(exposure.round(9))) if attribute.reference is None else attribute.reference
    people, areas = sample.people(groups, size), _named_areas(sample)
    return Membership(attribute.name, attribute.labels, shares, reference, attribute.columns, areas, people, exposure)


def estimated(sample: Sample) -> Membership:
    """The groups of `protected_share`. Whoever they leave over is the reference, or else the largest group is."""
    named = sample.book.roles.protected_share
    shares = np.column_stack([sample[f"protected_share{at}"] for at in range(len(named))])
    total = shares.sum(axis=1)
    if total.max() > 1 + 0.005 * (len(named) > 1) * len(named) + 1e-9:
        raise InputError(
            f"The columns of --protected-share add up to {amount(total.max())} in some rows. Give shares from 0 to 1 "
            "and not percentages, for groups that do not overlap."
        )
    is_whole = len(named) > 1 and total.min() > 1 - 0.005 * len(named)
    labels = tuple(named) if is_whole else (*named, REST)
    alike = numbered(pl.DataFrame(shares, orient="row").to_struct())
    is_known, areas = np.isin(shares, (0, 1)).all(axis=1), _named_areas(sample)
    is_exact, blind_spot = bool(is_known.all()), _blind_spot(sample, alike, is_known, areas)
    shares = shares / total[:, None] if is_whole else np.column_stack([shares, np.maximum(1 - total, 0)])
    exposure = sample["exposure"] @ shares
    return Membership(
        ESTIMATED,
        labels,
        sparse.csc_array(shares),
        reference=int(np.argmax(exposure.round(9))) if is_whole else len(named),
        columns=(),
        areas=alike if areas is None and not is_exact else areas,
        people=sample.person_shares @ shares,
        exposure=exposure,
        is_exact=is_exact,
        blind_spot=blind_spot,
        varies_in_areas=areas is not None and not is_exact and not blind_spot,
    )


def _named_areas(sample: Sample) -> Codes | None:
    area = sample.book.roles.area
    if area and sample.book.has("protected_share") and sample.rows.columns[area].has_nulls():
        raise InputError(f'Column "{area}" (--area) is empty in some rows. Fill them in.')
    return sample.areas


def _blind_spot(sample: Sample, alike: Codes, is_known: Any, areas: Codes | None) -> str | None:
    """Why shares may say nothing of people. `alike` numbers the distinct shares, and `is_known` marks the 0s and 1s.

    An area's shares give themselves away by being the same for its people, even if that area is not the one named.
    """
    cells = alike if areas is None else numbered(pl.Series(areas * len(sample) + alike))
    if areas is not None and cells.max() == areas.max():
        return AREA_SHARES
    if is_known.all():
        return None
    has_twin = sample.people(cells, cells.max() + 1)[cells] > 1
    repeated = np.average(has_twin[~is_known], weights=sample.person_shares[~is_known])
    if areas is None:
        return _REPEATED if repeated > _MOST_REPEATED else None
    return _REPEATED_IN_AREA if repeated > _MOST_REPEATED_IN_AREA else None
