"""Books of applications that a score refers for checking, where the truth is learnt of only some."""

import numpy as np
import polars as pl
from scipy import special

from benchmarks.trial.people import described
from benchmarks.trial.truth import Book, against_largest

_ROLES = {
    "all": {},
    "some, as unknown": {"missing": "unknown"},
    "some, at random": {"missing": "random"},
    "some, by a known chance": {"missing": "unknown", "chance_checked": "chance"},
    "only if referred": {"missing": "unknown"},
}


def decision_book(rng, recipe, people):
    """A score is the true log odds, plus any bias, plus noise. Noise and outcome are the same on a person's rows."""
    private = people.each(lambda n: rng.normal(0, 1.2, n))
    log_odds = rng.uniform(-3, -1.2) + private - (people.age - 45) / 60 + 0.1 * people.product + people.local_risk
    bias = np.log(people.first_group(recipe.size if recipe.wrong == "a biased score" else 1))
    if recipe.wrong == "a score that marks down territories":
        bias = bias + np.log(recipe.size) * people.is_redlined[:, None]
    noise, threshold = rng.uniform(0.4, 1), np.quantile(log_odds, rng.uniform(0.7, 0.92))
    margin, misstates = log_odds[:, None] + bias - threshold, special.expit(log_odds)
    spot_checks = rng.uniform(0.03, 0.3)
    columns, roles = described(rng, recipe, people)
    roles |= {"decision": "referred", "outcome": "misstated", "adverse": True} | _ROLES[recipe.labels]

    def year(rng):
        score = people.own(margin) + people.each(lambda n: rng.normal(0, noise, n))
        chance = np.where(score > 0, 1.0, _chance_checked(recipe.labels, spot_checks, score))
        outcome = np.where(people.each(rng.random) < chance, people.each(rng.random) < misstates, np.nan)
        seen = {"referred": score > 0, "misstated": pl.Series(outcome, nan_to_null=True).cast(pl.Boolean)}
        return pl.DataFrame(columns | seen | ({"chance": chance} if "chance_checked" in roles else {}))

    referred, yes, largest = special.ndtr(margin / noise), misstates[:, None], np.bincount(people.group).argmax()
    gaps = {
        "false positive ratio": against_largest(referred * (1 - yes), 1 - yes, people.chances, largest),
        "false negative ratio": against_largest((1 - referred) * yes, yes, people.chances, largest),
        "selection ratio": against_largest(referred, 1, people.chances, largest),
    }
    return Book(recipe, year(rng), roles, gaps, {}, year)


def _chance_checked(labels, spot_checks, score):
    """For those who are not referred. Where the chance is recorded, near misses are checked more often."""
    if labels == "some, by a known chance":
        return spot_checks * (0.5 + 2 * special.expit(2 * score))
    return {"all": 1.0, "only if referred": 0.0}.get(labels, spot_checks)
