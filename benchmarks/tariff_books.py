"""Simulated books rated by postcode, and tariffs that load a group openly. Their truth is in columns of their own."""

import numpy as np
import polars as pl

POSTCODE_ROLES = {
    "price": "price",
    "outcome": "loss",
    "exposure": "years",
    "protected": ["group"],
    "factors": ["postcode", "cover"],
}
LOADED_ROLES = {"price": "price", "protected": ["group"], "factors": ["age", "power", "region"]}
_COVER = np.array([0.75, 0.9, 1.0, 1.2, 1.6])
_MEAN_CLAIM = 2000


def by_postcode(
    rng,
    policies=100_000,
    *,
    postcodes=2_000,
    shares=(0.25, 0.75),
    effects=(1.0, 1.0),
    link=0.0,
    surcharge=1.0,
    tariff="unaware",
    sigma=1.0,
    part_years=False,
    vehicles=0,
):
    """Groups "a", "b" and so on live apart, in postcodes of uneven size, and claim `effects` times as much.

    A postcode's own risk has correlation `link` with its share of "a". The `tariff` is the true `unaware` or `free`
    price, or is "rated" by credibility on five earlier years. It is `surcharge` times that where "a" is the majority.
    With `vehicles`, so many models of car also reveal the groups.
    """
    mix = rng.dirichlet(2.4 * np.array(shares), postcodes)
    lean = (mix[:, 0] - mix[:, 0].mean()) / mix[:, 0].std()
    risk = np.exp(0.25 * (link * lean + np.sqrt(1 - link**2) * rng.normal(size=postcodes)))
    sizes = rng.lognormal(0, 0.7, postcodes)
    postcode, cover = rng.choice(postcodes, policies, p=sizes / sizes.sum()), rng.integers(0, 5, policies)
    vehicle, chances = rng.integers(0, max(vehicles, 1), policies), mix[postcode]
    if vehicles:
        chances = chances * rng.lognormal(0, 0.8, (vehicles, len(shares)))[vehicle]
        chances /= chances.sum(axis=1, keepdims=True)
    group = (rng.random((policies, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    years = np.where(rng.random(policies) < 0.4 * part_years, rng.uniform(0.02, 1, policies), 1.0)
    base, effects = 0.1 * _MEAN_CLAIM * _COVER[cover] * risk[postcode], np.array(effects)
    prices = {"unaware": base * (chances @ effects), "free": base * np.average(effects[group], weights=years)}

    def losses(periods):
        claims = rng.poisson(periods * years * base * effects[group] / _MEAN_CLAIM)
        amounts = rng.lognormal(np.log(_MEAN_CLAIM) - sigma**2 / 2, sigma, claims.sum())
        return np.bincount(np.repeat(np.arange(policies), claims), amounts, policies)

    if tariff == "rated":
        weight = 5 * np.bincount(postcode, years * _COVER[cover], postcodes)
        earlier = np.bincount(postcode, losses(5), postcodes)
        mean = earlier.sum() / weight.sum()
        constant = _MEAN_CLAIM * np.exp(sigma**2) * mean / np.var(prices["unaware"] / _COVER[cover])
        prices["rated"] = _COVER[cover] * ((earlier + constant * mean) / (weight + constant))[postcode]
    return pl.DataFrame(
        {
            "group": pl.Series(list("abcdef")).gather(group),
            "postcode": np.char.add("P", postcode.astype(str)),
            "district": np.char.add("D", (postcode % 50).astype(str)),
            "vehicle": np.char.add("V", vehicle.astype(str)),
            "cover": pl.Series(list("UVWXY")).gather(cover),
            "years": years,
            "price": prices[tariff] * np.where(mix[postcode, 0] > 0.5, surcharge, 1.0),
            "loss": losses(1),
            "unaware": prices["unaware"],
            "free": prices["free"],
        }
    )


def true_ratio(rows, price, base, group="a"):
    """A group's total of one column over that of another, divided by the same for the rest."""
    own, rest = (rows.filter((pl.col("group") == group) == side) for side in (True, False))
    return (
        own[price].dot(own["years"])
        / own[base].dot(own["years"])
        / (rest[price].dot(rest["years"]) / rest[base].dot(rest["years"]))
    )


def log_error(rows, price):
    """The root mean square of the log of a price over the true discrimination-free one, whatever its level."""
    logs, weight = np.log(rows[price] / rows["free"]).to_numpy(), rows["years"].to_numpy()
    return float(np.sqrt(np.average((logs - np.average(logs, weights=weight)) ** 2, weights=weight)))


def unisex(rows):
    """The tariff of `with_loading`, before anything is added to it."""
    age, power = (np.asarray(rows[name], dtype=float) for name in ("age", "power"))
    region = np.searchsorted(list("ABCDE"), np.asarray(rows["region"]))
    return 400 * (0.8 + np.exp((18 - age) / 9)) * (power / 70) ** 0.4 * 1.12**region


def with_loading(
    rng, policies=15_000, *, loading=1.0, under=100, discount=0.0, unnamed=1.0, held=(0.7, 0.2), share=0.6
):
    """Group "a" pays `loading` times the `unisex` tariff if it is `under` an age.

    Everyone gets up to `discount` off at random. An `unnamed` factor multiplies the price, and is `held` by these
    shares of the group and of the rest.
    """
    member = rng.random(policies) < share
    rows = pl.DataFrame(
        {
            "group": pl.Series(["b", "a"]).gather(member.astype(int)),
            "age": np.minimum(18 + rng.gamma(3.5, 8, policies).astype(int), 85),
            "power": 5 * rng.binomial(24, np.where(member, 0.4, 0.3)) + 35,
            "region": pl.Series(list("ABCDE")).gather(rng.integers(0, 5, policies)),
        }
    )
    price = unisex(rows) * np.where(member & (rows["age"] < under).to_numpy(), loading, 1.0)
    price *= 1 - discount * rng.integers(0, 4, policies) / 3
    return rows.with_columns(price=price * np.where(rng.random(policies) < np.where(member, *held), unnamed, 1.0))
