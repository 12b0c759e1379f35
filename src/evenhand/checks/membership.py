"""How far each row belongs to each group: wholly where the attribute is held, and by a share where it is not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from evenhand.data.attributes import Attribute
from evenhand.data.sample import Sample
from evenhand.errors import InputError
from evenhand.findings import REST
from evenhand.models.coding import Codes
from evenhand.stats.estimates import Floats
from evenhand.wording import amount

ESTIMATED = "estimated group"
"""The attribute under which groups known only by a share are listed."""
LEAST_CLUSTERS = 10
TOO_FEW_CLUSTERS = (
    f"There are under {LEAST_CLUSTERS} areas, which is too few for an interval. Rows with equal shares count as one "
    "area unless --area is given."
)


@dataclass(frozen=True, eq=False)
class Membership:
    """`shares` is sparse, with a column for each of `labels`, and its rows add up to 1.

    Attributes:
        reference: The group that the others are compared with: the one named, or else the largest.
        clusters: A number that rows share if they are not independent.
    """

    name: str
    labels: tuple[str, ...]
    shares: Any
    reference: int
    columns: tuple[str, ...]
    clusters: Codes
    people: Floats
    exposure: Floats

    @property
    def compared(self) -> list[int]:
        return [group for group in range(len(self.labels)) if group != self.reference]

    def of(self, group: int) -> Floats:
        return np.asarray(self.shares[:, [group]].toarray().ravel())

    def against(self, group: int) -> dict[str, Any]:
        """The fields of a finding that compares a group with the reference."""
        people = min(self.people[group], self.people[self.reference]) or self.people[group]
        names = {"attribute": self.name, "group": self.labels[group], "reference": self.labels[self.reference]}
        return names | {"exposure": self.exposure[group], "people": int(np.ceil(round(people, 6)))}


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
    people = sample.people(groups, size)
    return Membership(
        attribute.name, attribute.labels, shares, reference, attribute.columns, sample.units, people, exposure
    )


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
    clusters = _areas(sample, shares)
    shares = shares / total[:, None] if is_whole else np.column_stack([shares, np.maximum(1 - total, 0)])
    people = sample.person_shares @ shares
    exposure = sample["exposure"] @ shares
    reference = int(np.argmax(exposure)) if is_whole else len(named)
    return Membership(ESTIMATED, labels, sparse.csc_array(shares), reference, (), clusters, people, exposure)


def _areas(sample: Sample, shares: Floats) -> Codes:
    """People of one area share more than its population, so they are not independent."""
    if area := sample.book.roles.area:
        names = sample.rows.columns[area]
        if names.has_nulls():
            raise InputError(f'Column "{area}" (--area) is empty in some rows. Fill them in.')
    elif np.isin(shares, (0, 1)).all():
        return sample.units
    else:
        names = pl.DataFrame(shares, orient="row").to_struct()
    return names.rank("dense").to_numpy().astype(np.intp) - 1
