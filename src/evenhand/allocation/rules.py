"""The eight rules. Each says who is raised to which level, or who stands where in the queue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.allocation.solvers import Lottery, Share, by_queue, to_level
from evenhand.errors import InputError
from evenhand.stats.estimates import Floats, divide
from evenhand.wording import count, exact


@dataclass(frozen=True)
class Problem:
    """People, and what there is to share. With `places`, each gets one or none.

    Attributes:
        gain: How far a unit raises each stock.
        is_gain_known: If not, `gain` says only that everyone gains alike.
        cap: The most that each may get.
        luck: The part of each stock that circumstances explain.
        circumstances: If given, `opportunity` ranks people within these groups.
        inferred: The attribute that is only inferred, if there is one. No rule may read it.
    """

    stock: Floats
    gain: Floats
    cap: Floats
    budget: float
    places: bool
    lottery: Lottery
    is_gain_known: bool = True
    aversion: float = 1.0
    enough: float | None = None
    worst_first: bool = False
    deserved: Floats | None = None
    qualification: Floats | None = None
    luck: Floats | None = None
    circumstances: NDArray[np.intp] | None = None
    inferred: str | None = None

    def queue(self, *keys: Floats, demand: Floats | None = None, draw: bool = False) -> Share:
        """Serve in the order of the keys. Nobody gets more than their cap, or anything that does them no good."""
        wanted = np.where(self.gain > 0, self.cap if demand is None else np.minimum(demand, self.cap), 0.0)
        wanted = np.sign(wanted) if self.places else wanted
        return by_queue(keys, wanted, self.budget, self.lottery if self.places or draw else None)

    def require_gain(self) -> None:
        if not self.is_gain_known:
            unit = "a place" if self.places else "a unit of the budget"
            raise InputError(f"Who gets what depends on how far {unit} moves the probability. Give --gain.")

    def cost_of(self, gap: Floats) -> Floats:
        """The amount that would close each gap."""
        return divide(np.maximum(gap, 0), self.gain, 0.0)

    def level(self, start: Floats, cost: Floats, most: Floats | float = np.inf) -> Share:
        self.require_gain()
        return to_level(start, cost, np.where(self.gain > 0, np.minimum(most, self.cap), 0.0), self.budget)


def refusal_to_read(reader: str, inferred: str) -> str:
    return (
        f"{reader} would read each person's {inferred}, which is only inferred. That serves to compare groups, and "
        "never to decide for one person. Leave out the names or --protected-share, to use only what is held."
    )


def welfare(stock: Floats, aversion: float) -> Floats:
    """The isoelastic function: the log at an aversion of 1."""
    return np.log(stock) if aversion == 1 else np.asarray(stock ** (1 - aversion) / (1 - aversion))


def egalitarian(problem: Problem) -> Share:
    if problem.places:
        return problem.queue(-problem.stock, problem.gain)
    return problem.level(problem.stock, divide(1, problem.gain))


def prioritarian(problem: Problem) -> Share:
    stock, gain, aversion = problem.stock, problem.gain, problem.aversion
    if (low := stock <= 0).any():
        raise InputError(
            f"The prioritarian rule takes a log or a power of each stock, which is zero or less in "
            f"{count(low.sum(), 'row')} (the lowest is {exact(stock.min())}). Add the same amount to every stock, "
            "such as a subsistence income, or choose the egalitarian rule."
        )
    if problem.places:
        # The gain in welfare, written so that a small gain on a large stock loses no digits.
        rise = np.log1p(gain / stock)
        if aversion != 1:
            rise = np.expm1((1 - aversion) * rise) / (1 - aversion) * (stock / stock.min()) ** (1 - aversion)
        return problem.queue(rise)
    pull = (gain / (gain.max() or 1)) ** (1 / aversion)
    return problem.level(divide(stock, pull), divide(pull, gain))


def sufficiency(problem: Problem) -> Share:
    if problem.enough is None:
        raise InputError("The sufficiency rule needs --enough: the line that everyone should reach.")
    if not (problem.places and problem.worst_first):
        problem.require_gain()
    gap = problem.enough - problem.stock
    cost, closed = problem.cost_of(gap), np.minimum(problem.gain, gap) if problem.places else problem.gain
    if problem.worst_first:
        return problem.queue(closed, gap, demand=cost)
    can_reach = np.where(cost <= problem.cap * (1 + 1e-12), 1.0, 0.0)
    if problem.places:
        return problem.queue(can_reach, closed, gap, demand=cost)
    return problem.queue(can_reach, -np.minimum(cost, problem.cap), demand=cost, draw=True)


def desert(problem: Problem) -> Share:
    if problem.deserved is None:
        raise InputError("The desert rule needs --deserved: the stock that each person has earned.")
    problem.require_gain()
    gap = problem.deserved - problem.stock
    if problem.places:
        nearer = np.minimum(problem.gain, 2 * gap - problem.gain)
        return problem.queue(nearer, gap, demand=np.maximum(nearer, 0))
    return problem.queue(problem.gain, gap, demand=problem.cost_of(gap))


def opportunity(problem: Problem) -> Share:
    merit = problem.stock if problem.qualification is None else problem.qualification
    if problem.circumstances is not None:
        rows = pl.DataFrame({"merit": merit, "group": problem.circumstances})
        merit = rows.select(((pl.col("merit").rank() - 0.5) / pl.len()).over("group")).to_series().to_numpy()
    return problem.queue(merit)


def luck(problem: Problem) -> Share:
    if problem.inferred:
        raise InputError(refusal_to_read("The luck rule", problem.inferred))
    if problem.luck is None:
        raise InputError(
            "The luck rule needs circumstances: a --protected attribute, or a --factor that is not accountable."
        )
    cost = problem.cost_of(problem.luck.max() - problem.luck)
    if problem.places:
        return problem.queue(-problem.luck, demand=cost)
    return problem.level(problem.luck, divide(1, problem.gain), cost)


def utilitarian(problem: Problem) -> Share:
    return problem.queue(problem.gain)


class Rule(NamedTuple):
    """`first` completes "Served first are those who"; `no_claim` says why somebody is not in the queue at all."""

    solve: Callable[[Problem], Share]
    aim: str
    first: str
    no_claim: str = "it would do them no good, or their cap is zero"


RULES = {
    "egalitarian": Rule(egalitarian, "equal stocks", "are worst off"),
    "prioritarian": Rule(
        prioritarian, "the most good, counting the worse off for more", "gain most for how badly off they are"
    ),
    "sufficiency": Rule(
        sufficiency,
        "enough for everyone",
        "can best be brought to enough",
        "they have enough, or it would do them no good",
    ),
    "desert": Rule(
        desert,
        "to each what they have earned",
        "fall furthest short of what they deserve",
        "it would bring them no nearer to what they deserve",
    ),
    "opportunity": Rule(opportunity, "equal chances for equal qualification", "are best qualified"),
    "luck": Rule(
        luck,
        "undoing what nobody chose",
        "have the worst circumstances",
        "nobody's circumstances go with a higher stock than theirs, or it would do them no good",
    ),
    "maximin": Rule(egalitarian, "the best for the worst off", "are worst off"),
    "utilitarian": Rule(utilitarian, "the most gain in all", "gain most"),
}
