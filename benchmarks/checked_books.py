"""Books of referrals in which only some outcomes were checked. The column `truth` holds them all."""

import numpy as np
import polars as pl
from scipy import special

CHECKED_ROLES = {"score": "score", "threshold": 0.25, "outcome": "outcome", "adverse": True, "protected": ["group"]}


def referrals(rng, people, *, bias=0.0, passed=0.05, referred=1.0, in_b=1.0, borderline=0.0, copies=1):
    """Claims with a score that is their true chance of fraud, but for a `bias` in log odds against group b.

    Args:
        passed: The chance that a claim which was not referred is checked.
        referred: The same for one that was.
        in_b: How many times as often b's passed claims are checked.
        borderline: The chance that is added for a passed claim at the threshold, falling to none at a score of 0.
        copies: The rows of each person, who is checked or not as a whole.
    """
    is_b, history, size = rng.random(people) < 0.35, rng.normal(size=people), rng.normal(size=people)
    log_odds = -2.2 + 1.2 * history + 0.5 * size
    truth, score = rng.random(people) < special.expit(log_odds), special.expit(log_odds + bias * is_b)
    nearness = score / CHECKED_ROLES["threshold"]
    chance = np.where(nearness >= 1, referred, passed * np.where(is_b, in_b, 1) + borderline * nearness)
    rows = pl.DataFrame(
        {
            "person": np.arange(people),
            "group": np.where(is_b, "b", "a"),
            "history": history + bias * is_b / 1.2,
            "size": size,
            "years": rng.uniform(0.1, 2, people),
            "score": score,
            "truth": truth,
            "chance": chance,
            "outcome": pl.Series(np.where(rng.random(people) < chance, truth, np.nan), nan_to_null=True),
        }
    )
    return pl.concat([rows] * copies)


def true_ratios(bias):
    """Group b's false positive and false negative rates over a's, in the population that `referrals` draws from."""
    log_odds = -2.2 + 1.3 * special.ndtri((np.arange(200_000) + 0.5) / 200_000)
    fraud = special.expit(log_odds)
    in_b, in_a = (special.expit(log_odds + shift) >= CHECKED_ROLES["threshold"] for shift in (bias, 0))
    return {
        "false_positive_rate_ratio": (1 - fraud) @ in_b / ((1 - fraud) @ in_a),
        "false_negative_rate_ratio": fraud @ ~in_b / (fraud @ ~in_a),
    }
