"""Who is in a book. Groups are drawn last, given the factors, so each row's chance of each group is known exactly."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from benchmarks.trial.recipes import pick

GROUPS = "ABCDEF"
_KEYS = ("policyholder_id", "customer_no", "client", "ref")


@dataclass(frozen=True)
class People:
    """Arrays with an entry for each row. The rows of one `person` are alike in all of them.

    Attributes:
        cover: The sum insured over its mean. It is 1 outside term life.
        local_risk: The log of the territory's own relativity.
        local_share: The territory's share of the first group.
        chances: The chance of each group given every factor, with a column for each.
    """

    person: np.ndarray
    territory: np.ndarray
    region: np.ndarray
    age: np.ndarray
    product: np.ndarray
    cover: np.ndarray
    local_risk: np.ndarray
    local_share: np.ndarray
    chances: np.ndarray
    group: np.ndarray

    def __len__(self):
        return len(self.person)

    def own(self, by_group):
        """From a figure for each row in each group, that of the row's own group."""
        return np.broadcast_to(by_group, self.chances.shape)[np.arange(len(self)), self.group]

    def each(self, draw):
        """One draw for each person, on all of their rows. `draw` takes a size."""
        return draw(self.person[-1] + 1)[self.person]

    def first_group(self, value):
        """A row of figures by group, which is `value` for the first and 1 for the others."""
        return np.where(np.arange(self.chances.shape[1]) == 0, value, 1.0)[None, :]

    @property
    def is_redlined(self):
        """The territories with the most of the first group, which hold about a quarter of the rows."""
        return self.local_share >= np.quantile(self.local_share, 0.75)


def draw_people(rng, recipe):
    person = np.arange(recipe.rows)
    if recipe.repeats:
        person = np.repeat(person, 1 + rng.poisson(rng.uniform(1, 4), recipe.rows))[: recipe.rows]
    size = person[-1] + 1
    region_of, odds, risk = _territories(rng, recipe)
    weight = rng.lognormal(0, 0.8, recipe.territories)
    territory = rng.choice(recipe.territories, size, p=weight / weight.sum())
    age, product = 18 + (62 * rng.beta(1.8, 2.4, size)).astype(int), rng.choice(4, size, p=(0.4, 0.3, 0.2, 0.1))
    wealth, spread = rng.normal(size=size), rng.uniform(0.6, 1.4) * (recipe.line == "term life")
    log_odds = odds[territory]
    if recipe.mix:
        traits = np.column_stack([(age - 45) / 13, product - 1, (np.abs(wealth) - 0.8) * 2 * (spread > 0)])
        log_odds = log_odds + traits @ rng.normal(0, 0.3, (3, len(recipe.groups)))
    chances = special.softmax(log_odds, axis=1)
    group = (rng.random((size, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    cover, share = np.exp(spread * wealth - spread**2 / 2).round(4) + 1e-4 * (spread > 0), special.softmax(odds, axis=1)
    columns = territory, region_of[territory], age, product, cover, risk[territory], share[territory, 0], chances, group
    return People(person, *(column[person] for column in columns))


def _territories(rng, recipe):
    """Each territory's region, log odds of the groups, and log relativity. Neighbours are alike in both."""
    regions = recipe.territories if recipe.territories <= 12 else min(rng.integers(10, 61), recipe.territories // 2)
    region = np.arange(recipe.territories) % regions

    def spatial(columns):
        return 0.6 * rng.normal(size=(regions, columns))[region] + 0.8 * rng.normal(size=(len(region), columns))

    lean, risk = spatial(len(recipe.groups)), spatial(1)[:, 0]
    if recipe.risk_follows_group:
        risk = 0.6 * lean[:, 0] + 0.8 * risk
    return region, np.log(recipe.groups) + recipe.segregation * lean, rng.uniform(0.08, 0.3) * risk


def described(rng, recipe, people):
    """The columns and roles that say who each row is."""

    def labels(prefix, codes):
        return prefix + pl.Series(codes).cast(pl.String)

    key = pick(rng, _KEYS)
    columns = {
        "policy_no": rng.permutation(len(people)),
        key: 100_000 + people.each(rng.permutation),
        "ethnicity": pl.Series(list(GROUPS)).gather(people.group),
        "age": people.age,
        "product": labels("plan ", people.product),
        "region": labels("R", people.region),
    }
    places = ["region"]
    if recipe.territories > 12 and not recipe.only_region_named:
        columns["postcode"] = labels("P", people.territory)
        places = ["postcode", "region"] if recipe.storms == "factor" else ["postcode"]
    roles = {"protected": ["ethnicity"], "factors": ["age", "product", *places]}
    if recipe.repeats == "named":
        roles["id"] = key
    if recipe.storms == "area":
        roles["area"] = "region"
    return columns, roles
