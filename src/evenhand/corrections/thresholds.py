"""A threshold on the score for each group, so that an error rate is the same for all within a fixed budget."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.corrections.base import Correction, Fitted
from evenhand.data.checked import Checking
from evenhand.data.portfolio import Portfolio
from evenhand.data.rows import Rows
from evenhand.engine.backends import collect, summarise
from evenhand.engine.histogram import fine_bin
from evenhand.errors import InputError, RowsError, is_between, require
from evenhand.models import fitting
from evenhand.models.coding import Groups, inputs_of
from evenhand.models.stored import expect
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.thresholds import Cuts, Outcome, best_cuts
from evenhand.wording import exact, listing, percent

PARITIES = {
    "selection_rate": ("selection_rate",),
    "false_positive_rate": ("false_positive_rate",),
    "true_positive_rate": ("true_positive_rate",),
    "equalised_odds": ("false_positive_rate", "true_positive_rate"),
}
LEAST_PEOPLE = 30
"""A group with fewer people behind its rate keeps the common threshold, if two others have that many."""


class Cutoffs(Fitted, tag="cutoffs"):
    """A threshold for each group, or one for all if there are no `groups`. None selects nobody.

    Attributes:
        gap: The largest ratio between two groups' rates on the fitted book. None if one of them is zero.
        too_small: The groups that keep the common threshold, and are no part of that gap.
        common: The one threshold that the budget would allow for all. A group that the fit never saw may get it.
        span: The least and the greatest score of the fitted book.
    """

    score: str
    groups: Groups | None
    thresholds: tuple[float | None, ...]
    budget: float
    selected: float
    gap: float | None
    too_small: tuple[str, ...]
    common: float | None = None
    span: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        expect(len(self.thresholds) == (len(self.groups.labels) if self.groups else 1), "a group has no threshold")


class Ladder(NamedTuple):
    """What each group would have selected at each threshold, from the highest down. Column 0 selects nobody."""

    thresholds: Floats
    selected: Floats
    positives: Floats
    negatives: Floats
    people: dict[str, Floats]

    @classmethod
    def of(cls, book: Portfolio) -> "Ladder":
        attribute = fitting.joint_attribute(book)
        if book.survey.score_span is None or book.survey.outcome_kind != "binary":
            raise InputError("Thresholds need --score, and an --outcome of yes or no.")
        checking = Checking.of(book)
        checking.require_whole("Choosing thresholds")
        outcome = nw.col("outcome").fill_null(2.0).cast(nw.Int64)
        cell = fine_bin(nw.col("score"), *book.survey.score_span).cast(nw.Int64) * 3 + outcome
        stands_for = checking.stands_for.fill_null(0.0)
        wanted = {"weight": checking.weight, "heads": stands_for, "squares": stands_for * stands_for}
        rows = book.frame.with_columns(cell=cell * len(attribute.labels) + attribute.code, **wanted)
        found = collect(rows.group_by("cell").agg(nw.col("exposure", *wanted).sum(), nw.col("score").min(), nw.len()))
        rest, group = np.divmod(found["cell"].to_numpy(), len(attribute.labels))
        bins, rung = np.unique(-(rest // 3), return_inverse=True)
        sums = {name: np.zeros((3, len(attribute.labels), len(bins) + 1)) for name in ("exposure", "weight")}
        for name, table in sums.items():
            table[rest % 3, group, rung + 1] = found[name]
        thresholds = np.full(len(bins) + 1, np.inf)
        np.minimum.at(thresholds, rung + 1, found["score"].to_numpy())
        negatives, positives, _ = np.cumsum(sums["weight"], axis=2)
        people = _people(found, rest % 3, group, len(attribute.labels))
        return cls(thresholds, np.cumsum(sums["exposure"], axis=2).sum(axis=0), positives, negatives, people)

    def rates(self, metrics: tuple[str, ...]) -> Floats:
        """Groups × metrics × thresholds."""
        sums = {
            "selection_rate": self.selected,
            "false_positive_rate": self.negatives,
            "true_positive_rate": self.positives,
        }
        return np.stack([divide(sums[metric], sums[metric][:, -1:]) for metric in metrics], axis=1)

    def common(self, budget: float) -> int:
        """The lowest threshold for all that stays within the budget."""
        selected = self.selected.sum(axis=0)
        return int(np.searchsorted(selected, budget * selected[-1] * (1 + 1e-12), side="right")) - 1


def _people(found: pl.DataFrame, outcome: NDArray[np.intp], group: NDArray[np.intp], groups: int) -> dict[str, Floats]:
    """How many people each group's rates rest on. Where one checked row stands for many, they count as one."""
    rows, heads, squares = (
        np.bincount(outcome * groups + group, found[name].to_numpy(), 3 * groups).reshape(3, groups)
        for name in ("len", "heads", "squares")
    )
    # A small group may have none of the heavily weighted rows, which makes its rates no surer.
    usual = np.fmax(divide(squares.sum(axis=0), heads.sum(axis=0)), divide(squares.sum(), heads.sum(), 1.0))
    negatives, positives, _ = heads / usual
    return {"selection_rate": rows.sum(axis=0), "false_positive_rate": negatives, "true_positive_rate": positives}


@dataclass(kw_only=True)
class Thresholds(Correction):
    """Adds `fair_decision`: whether the score is at least the threshold of the person's group.

    The thresholds find the most true positives that parity and the budget allow. There is no lottery, so where
    ties in the score put parity out of reach, the gap is the least that can be had. It reads the protected attribute
    at decision time, which is direct discrimination, unless it is `blind`.

    Args:
        parity: `"selection_rate"`, `"false_positive_rate"`, `"true_positive_rate"` or `"equalised_odds"`.
        budget: The greatest share that may be selected. By default the share selected today.
        tolerance: The greatest ratio allowed between two groups' rates.
        least_use: The share of the budget that must be used, so that parity is not reached by selecting nobody.
        false_positive_cost: What a false positive costs, where a true positive gains 1.
        blind: One threshold for all: the best that never reads the attribute.
    """

    method: ClassVar[str] = "thresholds"
    column: ClassVar[str] = "fair_decision"
    dtype: ClassVar[type[pl.DataType]] = pl.Boolean

    parity: str = "false_positive_rate"
    budget: float | None = None
    tolerance: float = 1.05
    least_use: float = 0.95
    false_positive_cost: float = 0.0
    blind: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parity == "false_negative_rate":
            raise InputError(
                "Equal rates of false negatives are equal rates of true positives. Give --parity true_positive_rate."
            )
        require(
            isinstance(self.parity, str) and self.parity in PARITIES,
            "parity",
            listing(PARITIES, last="or"),
            self.parity,
        )
        require(self.budget is None or is_between(self.budget, 1e-9, 1), "budget", "a share, such as 0.2", self.budget)
        require(is_between(self.tolerance, 1, 1e9), "tolerance", "a ratio of 1 or more, such as 1.05", self.tolerance)
        require(is_between(self.least_use, 0, 1), "least_use", "from 0 to 1", self.least_use)
        require(
            is_between(self.false_positive_cost, 0, 1e9), "false_positive_cost", "0 or more", self.false_positive_cost
        )

    @classmethod
    def state_type(cls) -> Any:
        return Cutoffs

    @property
    def inputs(self) -> dict[str, bool]:
        return {self.fitted.score: True} | (inputs_of([self.fitted.groups.term]) if self.fitted.groups else {})

    def decide(self, rows: Rows) -> NDArray[np.bool_]:
        cutoffs: Cutoffs = self.fitted
        score, title = rows.number(cutoffs.score), f'Column "{cutoffs.score}"'
        if empty := np.flatnonzero(np.isnan(score)).tolist():
            raise RowsError(f"{title} is empty in some rows, and no decision can be made without it.", empty)
        are_chances = cutoffs.span is not None and cutoffs.span[0] >= 0 and cutoffs.span[1] <= 1
        if are_chances and (large := np.flatnonzero(score > 2).tolist()):
            raise RowsError(
                f"{title} ran from 0 to 1 when fitted, and here holds {exact(score[large[0]])}. Give it on that scale.",
                large,
            )
        rows.remark_outside(cutoffs.score, cutoffs.span)
        # The code of an unseen group is −1, which picks the common threshold at the end.
        thresholds = np.array([np.inf if each is None else each for each in (*cutoffs.thresholds, cutoffs.common)])
        groups = cutoffs.groups.encode(rows, strict=cutoffs.common is None) if cutoffs.groups else 0
        return np.asarray(score >= thresholds[groups])

    def _apply(self, rows: Rows) -> pl.Series:
        return pl.Series(self.decide(rows))

    def _fit(self, book: Portfolio) -> None:
        ladder, budget, attribute = Ladder.of(book), self.budget_for(book), fitting.joint_attribute(book)
        rungs, outcome, is_small = self.choose(ladder, budget)
        selected = outcome.selected / ladder.selected[:, -1].sum()
        if selected < self.least_use * budget * (1 - 1e-9) and not self.blind:
            raise InputError(
                f"Ties in the score allow selecting {percent(selected)} at most within a budget of {percent(budget)}. "
                "Change --budget, or lower --least-use."
            )
        *thresholds, common = (
            float(ladder.thresholds[rung]) if rung else None for rung in (*rungs, ladder.common(budget))
        )
        self._fitted = Cutoffs(
            protected=tuple(book.roles.protected),
            sample={"rows": book.survey.rows},
            score=book.roles.score or "",
            groups=None if self.blind else Groups.of(book, attribute),
            thresholds=tuple(thresholds[:1] if self.blind else thresholds),
            budget=budget,
            selected=float(selected),
            gap=float(outcome.gap) if np.isfinite(outcome.gap) else None,
            too_small=tuple(label for label, small in zip(attribute.labels, is_small, strict=True) if small),
            common=common,
            span=book.survey.score_span,
        )

    def budget_for(self, book: Portfolio) -> float:
        if self.budget is not None:
            return float(self.budget)
        if not book.has("decision"):
            raise InputError("Give --budget, or today's decision as --decision or --threshold to take it from.")
        selected = summarise(book.frame, total=(nw.col("decision") * nw.col("exposure")).sum())["total"]
        if not selected:
            raise InputError("Nobody is selected today, so there is no budget to keep. Give --budget.")
        return float(selected / book.survey.exposure)

    def choose(self, ladder: Ladder, budget: float) -> tuple[list[int], Outcome, NDArray[np.bool_]]:
        """Each group's place on the ladder, what that gives, and which groups are too small to compare."""
        metrics = PARITIES[self.parity]
        people = np.min([ladder.people[metric] for metric in metrics], axis=0)
        is_small = people < (LEAST_PEOPLE if (people >= LEAST_PEOPLE).sum() >= 2 else 1)
        if (~is_small).sum() < 2:
            raise InputError(
                f"Fewer than two groups have a {self.parity.replace('_', ' ')}, so there is no parity to seek."
            )
        rates, utility = ladder.rates(metrics), ladder.positives - self.false_positive_cost * ladder.negatives
        rates[is_small] = np.nan
        options, groups = [], []
        for group, selected in enumerate(ladder.selected):
            at = np.flatnonzero(np.diff(selected, prepend=-1) > 0)
            at = np.array([ladder.common(budget)]) if self.blind or is_small[group] else at
            options.append(at)
            groups.append(Cuts(selected[at], utility[group, at], rates[group][:, at]))
        most = budget * ladder.selected[:, -1].sum()
        outcome = best_cuts(groups, self.least_use * most * (1 - 1e-12), most * (1 + 1e-12), self.tolerance)
        return [int(at[chosen]) for at, chosen in zip(options, outcome.choice, strict=True)], outcome, is_small
