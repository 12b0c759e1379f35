"""What a forecast can guarantee to one person, and what can be won from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from evenhand.stats.estimates import Floats, divide

RUIN = 1 / 200


class Contracts(NamedTuple):
    """For each person: the best action, and the insurance that makes its payoff certain."""

    action: NDArray[np.intp]
    payout: Floats
    bad_if_event: NDArray[np.bool_]
    chance_of_payout: Floats
    premium: Floats
    certain_payoff: Floats

    @classmethod
    def of(cls, forecast: Floats, payoffs: Sequence[Sequence[float]], loading: float) -> "Contracts":
        """Each action's payoffs are a pair: if the event happens, and if it does not."""
        table = np.array(payoffs, dtype=np.float64)
        action = np.argmax(forecast[:, None] * table[:, 0] + (1 - forecast[:, None]) * table[:, 1], axis=1)
        happens, fails = table[action].T
        payout, chance = np.abs(happens - fails), np.where(happens < fails, forecast, 1 - forecast)
        premium = chance * payout * (1 + loading)
        return cls(action, payout, happens < fails, chance, premium, np.maximum(happens, fails) - premium)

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

    def capital(self, weight: Floats) -> float:
        """What the forecaster needs to keep ruin under 1 in 200, if forecasts are right and events independent."""
        variance = weight**2 @ self.variance
        third = (weight**3 * self.payout * (1 - 2 * self.chance_of_payout)) @ self.variance
        z = special.ndtri(1 - RUIN)
        # The normal power approximation, and never more than every payout at once.
        claims = (
            weight @ (self.payout * self.chance_of_payout)
            + z * np.sqrt(variance)
            + (z**2 - 1) / 6 * divide(third, variance, 0.0)
        )
        return max(0.0, float(min(claims, weight @ self.payout) - weight @ self.premium))


def stakes(cells: NDArray[np.intp], size: int, excess: Floats, variance: Floats) -> Floats:
    """A stake from −1 to 1 on the event in each cell: nothing within one standard error, and all from three."""
    z = divide(np.bincount(cells, excess, size), np.sqrt(np.bincount(cells, variance, size) + 1e-12))
    return np.asarray(np.sign(z) * np.clip((np.abs(z) - 1) / 2, 0, 1))
