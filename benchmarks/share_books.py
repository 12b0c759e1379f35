"""Simulated books that hold shares of a group in place of the group, or whose areas differ by chance."""

import numpy as np
import polars as pl


def neighbours(rng, policies=40_000, *, areas=200, overcharge=1.0, telling=1.5):
    """A book in which a group pays `overcharge` times its cost, and each area as a whole pays its own cost.

    So no gap shows between areas. `share` is the area's share of the group. `chance` is the person's own probability,
    given the area and a name that is `telling` standard deviations apart between the groups. `cost` is the truth.
    """
    area = rng.integers(areas, size=policies)
    share = rng.beta(1.2, 2.5, areas)[area]
    member = rng.random(policies) < share
    name = rng.normal(telling * member)
    odds = share / (1 - share) * np.exp(telling * name - telling**2 / 2)
    cost = 300 * rng.lognormal(0, 0.1, areas)[area]
    return pl.DataFrame(
        {
            "area": area,
            "region": area % 20,
            "member": member * 1.0,
            "share": share,
            "chance": odds / (1 + odds),
            "cost": cost,
            "price": cost * np.where(member, overcharge, 1) / (1 + (overcharge - 1) * share),
            "loss": rng.poisson(2, policies) * cost / 2,
        }
    )


def calibrated_approvals(rng, people=50_000, *, rates=(0.93, 0.97)):
    """Applicants with calibrated probabilities of a small group, which is approved at the first of two `rates`."""
    chance = rng.beta(0.35, 2.3, people)
    approved = rng.random(people) < np.where(rng.random(people) < chance, *rates)
    return pl.DataFrame({"chance": chance, "age": rng.integers(20, 70, people), "approved": approved})


def local_offices(rng, people=4_000, *, areas=30, loading=1.0):
    """Areas of uneven size whose offices are dear or cheap, and strict or lenient, whatever their mix of groups.

    Group "a" also pays `loading` times the price.
    """
    area = rng.choice(areas, people, p=rng.dirichlet(np.full(areas, 1.5)))
    member = rng.random(people) < rng.beta(1, 2, areas)[area]
    price = 400 * rng.lognormal(0, 0.15, areas)[area] * rng.lognormal(0, 0.1, people) * np.where(member, loading, 1)
    approved = rng.random(people) < rng.uniform(0.55, 0.95, areas)[area]
    return pl.DataFrame({"area": area, "group": np.where(member, "a", "b"), "price": price, "approved": approved})
