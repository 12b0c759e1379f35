"""Books of motor, home and term life cover. A figure that depends on the group has a column for each group."""

import numpy as np
import polars as pl

from benchmarks.trial.people import described
from benchmarks.trial.recipes import TAILS, log_uniform
from benchmarks.trial.tariffs import fitted_frequency
from benchmarks.trial.truth import Book, against_rest, proxy_and_loading, within_segments

_MEAN_CLAIMS = {"motor": 2_500, "home": 4_000, "term life": 200_000}
_PARETO_SHAPE = 2.2
_MOST_DEATHS = 0.3


def price_book(rng, recipe, people):
    frequency, size = _frequency(rng, recipe, people), _MEAN_CLAIMS[recipe.line] * people.cover
    effects = people.first_group(recipe.effect)
    exposure = people.each(lambda n: np.where(rng.random(n) < 0.4 * recipe.part_years, rng.uniform(0.02, 1, n), 1.0))
    revealed = people.chances @ effects[0]
    learnt = frequency * revealed if recipe.basis == "unaware" else frequency
    blind = _commercial(rng, recipe, people, fitted_frequency(rng, recipe.tariff, people, learnt) * size)
    price = blind[:, None] * _by_group(recipe, people)
    discount = rng.choice((1, 0.95, 0.9, 0.8), len(people)) if recipe.discounts else 1
    premium = (people.own(price) * discount).round(4)

    columns, roles = described(rng, recipe, people)
    columns |= {"years": exposure, "premium": premium}
    roles |= {"price": "premium", "outcome": "paid", "exposure": "years"}
    if recipe.line == "term life":
        columns["sum_insured"] = size
        roles["factors"].append("sum_insured")
    if recipe.claim_counts:
        roles["claim_count"] = "claims"
    expected_claims = frequency * people.own(effects) * exposure
    storm_share = rng.uniform(0.1, 0.3) * bool(recipe.storms)

    def year(rng):
        return pl.DataFrame(columns | _claims(rng, recipe, people, expected_claims, size, storm_share))

    # The discrimination-free price is this times a constant, which cancels in every ratio.
    free, weights = (frequency * size)[:, None], people.chances * exposure[:, None]
    proxy, loading = proxy_and_loading(
        against_rest(blind[:, None], free, weights), against_rest(free * revealed[:, None], free, weights)
    )
    gaps = {
        "loss ratio": against_rest(free * effects, price, weights),
        "proxy ratio": proxy,
        "unsupported loading": loading,
        "direct use": against_rest(price, blind[:, None], weights),
        "price ratio": against_rest(price, 1, weights),
    }
    local = within_segments(expected_claims * size, premium * exposure, people.group, _segments(people, premium))
    return Book(recipe, year(rng), roles, gaps, {"loss ratio": local}, year)


def _frequency(rng, recipe, people):
    """Claims a year, before any effect of the group."""
    age, product = people.age, people.product
    if recipe.line == "term life":
        mortality = log_uniform(rng, 2e-4, 8e-4) * np.exp(0.085 * (age - 25) + 0.2 * product + people.local_risk / 2)
        return np.minimum(mortality, _MOST_DEATHS)
    if recipe.line == "motor":
        # Young drivers are worse still on the richer products, which a GLM of main effects misses.
        shape, level = 0.8 + np.exp((18 - age) / 9) * (1 + 0.2 * product), log_uniform(rng, 0.05, 0.3)
    else:
        shape, level = 1.3 - age / 150, log_uniform(rng, 0.03, 0.15)
    relativity = shape * np.exp(0.15 * product + people.local_risk)
    return level * relativity / relativity.mean()


def _commercial(rng, recipe, people, cost):
    """The tariff's price for a row's factors, before anything that reads the group."""
    price = cost / (rng.uniform(0.55, 0.85, 4)[people.product] if recipe.margins else 0.7)
    if recipe.wrong == "redlining":
        price = price * np.where(people.is_redlined, recipe.size, 1)
    if recipe.wrong == "an overcharge, balanced within each territory":
        price = price / (1 + (recipe.size - 1) * people.local_share)
    return price + recipe.fee * rng.uniform(0.05, 0.25) * np.median(price)


def _by_group(recipe, people):
    """What multiplies the price for being in each group."""
    if recipe.wrong == "a direct loading on the young":
        return np.where(people.age[:, None] < 35, people.first_group(recipe.size), 1)
    if recipe.wrong in ("an overcharge", "an overcharge, balanced within each territory", "a direct loading"):
        return people.first_group(recipe.size)
    return people.first_group(recipe.effect if recipe.basis == "aware" else 1)


def _segments(people, premium):
    def bands(values, number):
        return np.searchsorted(np.quantile(values, np.arange(1, number) / number), values)

    return [bands(premium, 10), bands(people.age, 5), people.product, people.region]


def _claims(rng, recipe, people, expected, size, storm_share):
    """One year's claims. Storms, lasting hidden risks and claim sizes all leave each row's mean as it is."""
    if recipe.line == "term life":
        return {"paid": size * (people.each(rng.random) < expected)}  # One death ends all of a person's policies.
    regions = people.region.max() + 1
    storms = (rng.random(regions) < 0.15) * rng.exponential(1 / 0.15, regions)
    weather = 1 - storm_share + storm_share * storms[people.region]
    hidden = people.each(lambda n: rng.gamma(0.8, 1 / 0.8, n)) if recipe.repeats else 1
    larger = np.where(people.group == 0, recipe.claim_size, 1)
    counts = rng.poisson(expected * weather * hidden / larger)
    if sigma := TAILS[recipe.tail]:
        amounts = rng.lognormal(-(sigma**2) / 2, sigma, counts.sum())
    else:
        amounts = rng.pareto(_PARETO_SHAPE, counts.sum()) * (_PARETO_SHAPE - 1)
    paid = np.bincount(np.repeat(np.arange(len(people)), counts), amounts, len(people))
    return {"paid": paid * size * larger, "claims": counts}
