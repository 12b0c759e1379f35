"""The distribution of a policy-year's loss around its best estimate."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from evenhand.book.attributes import Attribute
from evenhand.book.rows import Rows
from evenhand.book.sample import Sample
from evenhand.errors import InputError, require
from evenhand.models import fitting
from evenhand.models.fitted import LossModel
from evenhand.models.members import Members
from evenhand.models.stored import Stored
from evenhand.stats import loss_atoms
from evenhand.stats.estimates import Floats, divide
from evenhand.wording import amount

MOST_CLAIMS = 50
"""The greatest yearly frequency for which the Poisson sum is worked out."""
_POWER = 1.5


class Law(Stored, tag="law"):
    is_proportional: ClassVar[bool] = False
    """Whether every loss doubles if the costs do and nothing else changes."""

    @property
    def inputs(self) -> dict[str, bool]:
        return {}

    def parameters(self, rows: Rows, costs: Floats) -> Floats:
        """Whatever else differs by row, as rows × groups."""
        return np.zeros_like(costs)

    def atoms(self, chances: Floats, costs: Floats, parameters: Floats, alpha: float) -> tuple[Floats, Floats]:
        raise NotImplementedError


class PoissonGamma(Law, tag="poisson-gamma"):
    """Claims arrive at a fitted frequency, and their gamma sizes make up the best estimate."""

    is_proportional: ClassVar[bool] = True

    frequency: LossModel
    shape: float

    @classmethod
    def fit(cls, sample: Sample, attribute: Attribute, own_cost: Floats) -> "PoissonGamma":
        members, number = Members.of(sample, attribute), fitting.paid_claims(sample)
        terms, fits = fitting.group_glm(sample, attribute).terms, fitting.group_loss_fits(sample, attribute)[:1]
        frequency = fitting.combined(sample, terms, fits, members, total=number.sum())
        size = own_cost / members.own(frequency.predict(sample.rows))
        misses = divide(np.maximum(sample["outcome"], 0), size, 0.0) - number
        return cls(frequency, float(np.clip(divide(number.sum(), misses @ misses * sample.rates[0], np.inf), 0.01, 20)))

    @property
    def inputs(self) -> dict[str, bool]:
        return self.frequency.inputs

    def parameters(self, rows: Rows, costs: Floats) -> Floats:
        return self.frequency.predict(rows)

    def atoms(self, chances: Floats, costs: Floats, parameters: Floats, alpha: float) -> tuple[Floats, Floats]:
        return _compound(chances, parameters, self.shape, costs / (parameters * self.shape), alpha)


class Tweedie(Law, tag="tweedie"):
    power: float
    dispersion: float

    @classmethod
    def fit(cls, sample: Sample, own_cost: Floats) -> "Tweedie":
        """The dispersion from the squared claims, which a sample keeps: a compound Poisson has Var = E[Σ claim²]."""
        claims, expected = np.maximum(sample["outcome"], 0), own_cost * sample["exposure"]
        exposure = sample["exposure"] * np.where(sample["outcome"] != 0, *sample.rates)
        variance = (claims**2 * sample.rates[0] - expected * own_cost * exposure) / np.maximum(own_cost, 1e-300)
        dispersion = float(variance.sum() / (sample["exposure"] @ own_cost ** (_POWER - 1)))
        if not dispersion > 0:
            raise InputError("The outcomes hardly vary about their expected values, so they give no loss distribution.")
        return cls(_POWER, dispersion)

    def atoms(self, chances: Floats, costs: Floats, parameters: Floats, alpha: float) -> tuple[Floats, Floats]:
        return _compound(chances, *loss_atoms.tweedie_parts(costs, self.power, self.dispersion), alpha)


class Lognormal(Law, tag="lognormal"):
    sigma: float
    limit: float

    def atoms(self, chances: Floats, costs: Floats, parameters: Floats, alpha: float) -> tuple[Floats, Floats]:
        if costs.max() >= self.limit:
            raise InputError(f"An expected loss of {amount(costs.max())} is not below the limit, {amount(self.limit)}.")
        return loss_atoms.limited_lognormal(chances, costs, self.sigma, self.limit, alpha)


class Scenarios(Law, tag="scenarios"):
    is_proportional: ClassVar[bool] = True

    multiples: tuple[float, ...]
    probabilities: tuple[float, ...]

    @classmethod
    def of(cls, given: Sequence[Sequence[float]]) -> "Scenarios":
        form = "pairs of a loss and its probability, with probabilities that add up to 1"
        require(all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given), "scenarios", form, given)
        losses, probabilities = np.array(given, dtype=np.float64).reshape(-1, 2).T
        is_valid = abs(probabilities.sum() - 1) < 1e-9 and min(*losses, *probabilities) >= 0 < losses @ probabilities
        require(bool(is_valid), "scenarios", form, given)
        return cls(tuple((losses / (losses @ probabilities)).tolist()), tuple(probabilities.tolist()))

    def atoms(self, chances: Floats, costs: Floats, parameters: Floats, alpha: float) -> tuple[Floats, Floats]:
        return loss_atoms.scenarios(chances, costs, np.array(self.multiples), np.array(self.probabilities))


LossLaw: TypeAlias = PoissonGamma | Tweedie | Lognormal | Scenarios


def _compound(chances: Floats, frequency: Floats, shape: float, scale: Floats, alpha: float) -> tuple[Floats, Floats]:
    if frequency.max() > MOST_CLAIMS:
        raise InputError(
            f"The fitted frequency reaches {amount(frequency.max())} claims per unit of exposure, and the limit is "
            f"{MOST_CLAIMS}. Give a lognormal distribution or scenarios."
        )
    return loss_atoms.poisson_gamma(chances, frequency, shape, scale, alpha)
