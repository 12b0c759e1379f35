"""Simulated books with storms, uneven sums insured or a mix of products, whose true loss ratios are known."""

import numpy as np
import polars as pl

ROLES = {"price": "price", "outcome": "loss", "protected": ["group"]}
WEATHER = {
    "calm": lambda rng, size: np.ones(size),
    "hail": lambda rng, size: np.where(rng.random(size) < 0.1, 2.8, 0.8),
    "hurricane": lambda rng, size: np.where(rng.random(size) < 0.04, 10.6, 0.6),
    "changeable": lambda rng, size: rng.gamma(9, 1 / 9, size),
}
"""A region's multiplier of claims in one year. Each has a mean of 1."""


def _losses(rng, frequency, sigma):
    """Each policy's total of lognormal claims with a mean of 1."""
    policy = np.repeat(np.arange(len(frequency)), rng.poisson(frequency))
    return np.bincount(policy, np.exp(rng.normal(-(sigma**2) / 2, sigma, len(policy))), len(frequency))


def _named(prefix, codes):
    return pl.Series([f"{prefix}{code}" for code in range(codes.max() + 1)]).gather(codes)


def _groups(codes):
    return pl.Series(list("abcdef")).gather(codes)


def stormy(
    rng, policies=60_000, *, regions=30, weather="hail", groups=2, overcharge=1.0, surcharge=1.0, sigma=1.0, spread=0.0
):
    """Groups live in different regions, and the price is the cost that is expected before the weather is known.

    Group "a" pays `overcharge` times that, and everyone pays `surcharge` times it where "a" is the majority.
    Sums insured have a log deviation of `spread` in group "a". The column `cost` holds the truth.
    """
    region = rng.choice(regions, policies, p=rng.dirichlet(np.full(regions, 3.0)))
    mix = rng.dirichlet(np.linspace(0.8, 2.4, groups) * 2 / groups, regions)
    group = (rng.random(policies)[:, None] > mix.cumsum(axis=1)[region, :-1]).sum(axis=1)
    age, cover = rng.integers(18, 80, policies), rng.integers(0, 3, policies)
    frequency = 0.12 * rng.lognormal(0, 0.25, regions)[region] * np.exp(0.2 * cover - 0.01 * age)
    size = 2500 * np.exp(np.where(group == 0, spread, 0) * rng.normal(size=policies))
    loading = np.where(group == 0, overcharge, 1) * np.where(mix[region, 0] > 0.5, surcharge, 1)
    columns = {"group": _groups(group), "region": _named("r", region), "age": age, "cover": _named("c", cover)}
    return pl.DataFrame(columns).with_columns(
        cost=frequency * size,
        price=frequency * size * loading,
        loss=size * _losses(rng, frequency * WEATHER[weather](rng, regions)[region], sigma),
    )


def lives(rng, policies=20_000, *, spreads=(1.8, 0.7), share=0.35, overcharge=1.0, jumbo=1.0):
    """Life cover, with the log deviation of sums insured in each group. One in 100 of "a" is `jumbo` times larger."""
    member, age = rng.random(policies) < share, rng.uniform(30, 75, policies)
    mortality = 0.001 * 2 ** ((age - 30) / 8)
    cover = 1e5 * np.exp(np.where(member, *spreads) * rng.normal(size=policies))
    cover *= np.where(member & (rng.random(policies) < 0.01), jumbo, 1)
    return pl.DataFrame({"group": _groups(1 - member), "age": age.astype(int)}).with_columns(
        cost=mortality * cover,
        price=mortality * cover * np.where(member, overcharge, 1),
        loss=cover * (rng.random(policies) < mortality),
    )


def mixed(rng, policies=100_000, *, margins=(1.0, 1.0, 1.0), fee=0.0, cheaper=1.0, overcharge=1.0, sigma=0.7):
    """Group "a" leans to the later products, which have their own `margins`. Its risk is `cheaper` times as much.

    Every policy pays a `fee` on top of a cost of about 200.
    """
    product = rng.integers(0, len(margins), policies)
    member = rng.random(policies) < np.linspace(0.15, 0.6, len(margins))[product]
    cost = 200 * rng.lognormal(0, 0.4, policies) * np.where(member, cheaper, 1)
    return pl.DataFrame({"group": _groups(1 - member), "product": _named("p", product)}).with_columns(
        cost=cost,
        price=(cost * np.array(margins)[product] + fee) * np.where(member, overcharge, 1),
        loss=1500 * _losses(rng, cost / 1500, sigma),
    )


def true_ratio(rows):
    """The expected loss ratio of group "a" over that of the rest."""
    ratio, member = pl.col("cost").sum() / pl.col("price").sum(), pl.col("group") == "a"
    return rows.filter(member).select(ratio).item() / rows.filter(~member).select(ratio).item()
