"""Whether people of different groups are ever alike. Where they are not, an attribute's effect cannot be told."""

import numpy as np

from evenhand.data.attributes import Attribute
from evenhand.data.columns import OTHER
from evenhand.data.sample import Sample
from evenhand.models.coding import Codes, encode, term_codes, term_name
from evenhand.models.fitting import group_glm, group_shares
from evenhand.stats.estimates import Floats, divide
from evenhand.wording import quoted

DETERMINED = 0.95
"""The share of the variance of group membership beyond which the factors all but determine it."""
_HIDDEN = 0.02
"""The share of that variance which may go unseen in pooled labels."""


def explained(chances: Floats, weight: Floats) -> Floats:
    """For each group, the share of the variance of membership that calibrated `chances` account for."""
    share = np.average(chances, axis=0, weights=weight)
    return 1 - divide(np.average(chances * (1 - chances), axis=0, weights=weight), share * (1 - share), 1.0)


def shares_by_level(codes: Codes, levels: int, groups: Codes, shares: Floats, weight: Floats) -> Floats:
    """The mix of groups at each level, drawn towards the overall `shares` by the weight of one average row."""
    exposure = np.bincount(codes * len(shares) + groups, weight, levels * len(shares)).reshape(levels, -1)
    smoothed = exposure + weight.mean() * shares
    return np.asarray(smoothed / smoothed.sum(axis=1, keepdims=True))


def lack_of_overlap(sample: Sample, attribute: Attribute) -> str | None:
    """Why nothing can be compared, if the factors all but determine the attribute."""
    model, weight, shares = group_glm(sample, attribute), sample["exposure"], group_shares(sample, attribute)

    def overall(chances: Floats) -> float:
        return float(np.average(explained(chances, weight), weights=shares * (1 - shares) + 1e-300))

    if overall(model.predict(sample.rows)) < DETERMINED:
        return None
    alone = {}
    for term in model.terms:
        codes = term_codes(term, sample.rows)
        alone[term_name(term)] = overall(
            shares_by_level(codes, codes.max() + 1, sample.groups(attribute), shares, weight)[codes]
        )
    names = [name for name, share in alone.items() if share >= max(alone.values()) / 2]
    return (
        f"{attribute.name} is all but determined by {quoted(names)}, so nobody has a like in another group and "
        "its own effect cannot be told apart. Leave such factors out."
    )


def hidden_by_pooling(sample: Sample, attribute: Attribute) -> list[str]:
    """The factors whose rare labels, which models treat as one, may reveal the attribute.

    Among the rows with such labels, two people with one label are compared for how alike their groups are, beyond
    what the model knows. With few such pairs, nothing rules it out.
    """
    model, weight = group_glm(sample, attribute), sample["exposure"]
    residuals = (sample.groups(attribute)[:, None] == np.arange(len(attribute.labels))) - model.predict(sample.rows)
    first = np.unique(sample.units, return_index=True)[1]
    names = []
    for coding, *others in model.terms:
        if others or OTHER not in coding.levels:
            continue
        is_pooled = encode(coding, sample.rows) == coding.levels.index(OTHER)
        people = first[is_pooled[first]]
        labels = sample.rows.columns[coding.name].gather(people).fill_null("").rank("dense").to_numpy()
        if np.average(is_pooled, weights=weight) * _most_alike(labels, residuals[people]) > _HIDDEN:
            names.append(coding.name)
    return names


def _most_alike(labels: Codes, residuals: Floats) -> float:
    """An upper bound on the correlation between the residuals of two people with one label."""
    sizes = np.bincount(labels)
    pairs, squares = (sizes * (sizes - 1)).sum() / 2, (residuals**2).sum()
    products = (sum((np.bincount(labels, each) ** 2).sum() for each in residuals.T) - squares) / 2
    return min(1.0, float(divide(products * len(labels), pairs * squares, 0.0) + divide(2, np.sqrt(pairs), 1.0)))
