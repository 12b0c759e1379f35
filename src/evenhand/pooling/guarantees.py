"""What a forecast can guarantee to one person, and what can be won from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from evenhand.stats.estimates import Floats, divide

RUIN = 1 / 200
_LEAST_PAID = 30


class Contracts(NamedTuple):
    """For each person: the best action, and the insurance that makes its payoff certain."""

    action: NDArray[np.intp]
    payout: Floats
    bad_if_event: NDArray[np.bool_]
    chance_of_payout: Floats
    premium: Floats
    certain_payoff: Floats

    @classmethod
    def of(cls, forecast: Floats, payoffs: Floats, loading: float) -> "Contracts":
        """`payoffs` are people × actions × a pair: if the event happens, and if not. One row may stand for all.

        Each takes the action with the highest certain payoff, and of equals the first.
        """
        happens, fails = np.broadcast_to(payoffs, (len(forecast), *payoffs.shape[1:])).T
        payout, chance = np.abs(happens - fails), np.where(happens < fails, forecast, 1 - forecast)
        premium = chance * payout * (1 + loading)
        certain = np.maximum(happens, fails) - premium
        action = np.argmax(certain, axis=0)
        best = action, np.arange(len(action))
        return cls(action, payout[best], (happens < fails)[best], chance[best], premium[best], certain[best])

    def of_rows(self, rows: NDArray[Any]) -> "Contracts":
        parts: list[Any] = [each[rows] for each in self]
        return Contracts(*parts)

    def profit(self, outcome: Floats) -> Floats:
        return np.asarray(self.premium - self.payout * (self.bad_if_event == outcome))

    @property
    def variance(self) -> Floats:
        """Of the profit, if the forecast is right."""
        return self.payout**2 * self.chance_of_payout * (1 - self.chance_of_payout)

    def most_worth_paying(self, risk_aversion: float) -> Floats:
        """The premium at which a person of constant absolute risk aversion is indifferent."""
        chance = self.chance_of_payout
        terms = np.stack([risk_aversion * self.payout, np.zeros_like(chance)])
        return np.asarray(special.logsumexp(terms, b=np.stack([chance, 1 - chance]), axis=0) / risk_aversion)

    def capital(self, weight: Floats, person: NDArray[np.intp], outcome: Floats | None = None) -> float:
        """What the forecaster needs to keep ruin under 1 in 200, if forecasts are right.

        The payouts of one `person`, who may stand for a whole area, come together as far as they can, unless the
        `outcome` shows that they do not.
        """
        amount, chance = weight * self.payout, self.chance_of_payout
        apart = np.bincount(person, weight**2 * self.variance)
        apart_third = (weight**2 * amount * (1 - 2 * chance)) @ self.variance
        together, together_third = _moments_together(amount, chance, person)
        share = 1.0
        if outcome is not None:
            surprise = amount * ((self.bad_if_event == outcome) - chance)
            share = _share_together(surprise, person, together - apart)
        variance = share * together.sum() + (1 - share) * apart.sum()
        third = share * together_third.sum() + (1 - share) * apart_third
        z = special.ndtri(1 - RUIN)
        # The normal power approximation, and never more than every payout at once.
        claims = amount @ chance + z * np.sqrt(variance) + (z**2 - 1) / 6 * divide(third, variance, 0.0)
        return max(0.0, float(min(claims, amount.sum()) - weight @ self.premium))


def _moments_together(amount: Floats, chance: Floats, person: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The variance and third moment of each person's total, if every payout brings all their likelier ones."""
    order = np.lexsort((-chance, person))
    amount, chance, person = amount[order], chance[order], person[order]
    before = np.cumsum(amount) - amount
    before -= before[np.searchsorted(person, person)]
    mean, square, cube = (np.bincount(person, chance * ((before + amount) ** k - before**k)) for k in (1, 2, 3))
    return np.maximum(square - mean**2, 0), cube - 3 * mean * square + 2 * mean**3


def _share_together(surprise: Floats, person: NDArray[np.intp], most: Floats) -> float:
    """How much of the `most` covariance that each person's rows could have is there, at the top of its interval."""
    seen = np.bincount(person, surprise) ** 2 - np.bincount(person, surprise**2)
    # Few payouts may all miss each other by chance, and would then show a spread that is too small as well.
    paid = np.bincount(person, surprise > 0)[np.bincount(person) > 1]
    if np.count_nonzero(paid) < _LEAST_PAID or most.sum() <= 0:
        return 1.0
    share = seen.sum() / most.sum()
    error = np.linalg.norm(seen - share * most) / most.sum()
    return float(np.clip(share + special.ndtri(1 - RUIN) * error, 0, 1))


def stakes(cells: NDArray[np.intp], size: int, excess: Floats, variance: Floats) -> Floats:
    """A stake from −1 to 1 on the event in each cell: nothing within one standard error, and all from three."""
    z = divide(np.bincount(cells, excess, size), np.sqrt(np.bincount(cells, variance, size) + 1e-12))
    return np.asarray(np.sign(z) * np.clip((np.abs(z) - 1) / 2, 0, 1))
