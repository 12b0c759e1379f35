"""Any model, explained by what it predicts for rows that mix one person's values with another's."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.book.chosen_rows import rows_of
from evenhand.book.portfolio import Portfolio, start_run
from evenhand.book.rows import Rows
from evenhand.book.sample import SEED, Sample
from evenhand.engine.threads import one_thread
from evenhand.errors import missing_extra
from evenhand.io.plain import plain_options
from evenhand.models.supplied import SuppliedModel, for_explaining
from evenhand.stats.estimates import Floats

_BACKGROUND = 200
_NEIGHBOURS = 5_000


@dataclass(frozen=True)
class Mixer:
    """A model and some rows. A mixed row takes each column's value from the row whose number it is given."""

    model: SuppliedModel
    columns: Mapping[str, pl.Series]

    @classmethod
    def of(cls, sample: Sample, model: Any, first: Rows | None = None) -> "Mixer":
        """The rows of a sample, after any rows that are to come `first`."""
        outside = for_explaining(model, sample.book)
        parts = [*([first] if first else []), sample.rows]
        return cls(outside, {name: pl.concat([part.columns[name] for part in parts]) for name in outside.columns})

    def __call__(self, sources: Any) -> Floats:
        numbers = np.asarray(sources).astype(np.int64)
        columns = {name: column.gather(numbers[:, at]) for at, (name, column) in enumerate(self.columns.items())}
        return self.model.as_given(Rows(len(numbers), columns))

    def whole(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Some rows, unmixed."""
        return np.repeat(rows[:, None], len(self.columns), axis=1)

    def switched(self, start: NDArray[np.intp], end: NDArray[np.intp], order: NDArray[np.intp]) -> Floats:
        """Pairs × columns: what each column adds as one row turns into another, a column at a time in `order`."""
        sources, pairs, changes = self.whole(start), np.arange(len(start)), np.empty(order.shape)
        before = self(sources)
        for column in order.T:
            sources[pairs, column] = end
            after = self(sources)
            changes[pairs, column], before = after - before, after
        return changes


def gap_drivers(mixer: Mixer, own: Floats, theirs: Floats) -> Floats:
    """Each column's Shapley share of the gap between the mean predictions under two sets of weights on the rows.

    The shares are linear in each side's weights. So where those of inferred groups are negative, a side is taken as
    one set of rows less another.
    """
    return np.asarray(
        sum(
            size * their_size * _paired_drivers(mixer, part, their_part)
            for (size, part), (their_size, their_part) in itertools.product(_by_sign(own), _by_sign(theirs))
        )
    )


def _by_sign(weight: Floats) -> list[tuple[float, Floats]]:
    parts = np.maximum(weight, 0), np.minimum(weight, 0)
    return [(part.sum(), part / part.sum()) for part in parts if part.any()]


def _paired_drivers(mixer: Mixer, own: Floats, theirs: Floats) -> Floats:
    """Rows of the two sides are paired so that each keeps its weight exactly.

    Within a pair the columns are switched one at a time, in a random order and its reverse. So the shares add up to
    the gap, and for an additive model they are exact.
    """
    rng = np.random.default_rng(SEED)
    members = [rng.permutation(np.flatnonzero(weight)) for weight in (own, theirs)]
    ranks = [np.cumsum(weight[rows]) / weight.sum() for weight, rows in zip((own, theirs), members, strict=True)]
    cuts = np.unique(np.concatenate([[0.0], *ranks]))
    middles, weight = (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts)
    end, start = (
        rows[np.minimum(np.searchsorted(rank, middles), len(rows) - 1)]
        for rows, rank in zip(members, ranks, strict=True)
    )
    orders = rng.permuted(np.tile(np.arange(len(mixer.columns)), (len(weight), 1)), axis=1)
    return np.asarray(sum(weight @ mixer.switched(start, end, order) for order in (orders, orders[:, ::-1])) / 2)


def shap_values(book: Portfolio, model: Any, rows: Any) -> pl.DataFrame:
    """SHAP values on the scale of the model's prediction, by the shap library: the `explain` extra.

    Args:
        rows: The numbers of the rows to explain, counted from 1.

    Returns:
        A row for each, with a column for each input of the model and `(base)`. They add up to the prediction.
    """
    try:
        import shap
    except ImportError as error:
        raise missing_extra("Explaining one row of a model of your own", "explain") from error
    book = start_run(book)
    sample, explained = Sample.of(book), rows_of(book, np.atleast_1d(rows).tolist()).rows
    mixer = Mixer.of(sample, model, explained)
    masker = shap.maskers.Independent(
        mixer.whole(explained.size + _drawn(sample, _BACKGROUND)).astype(float), _BACKGROUND
    )
    # The library takes values within a relative 1e-5 for equal, and row numbers must never be.
    masker.invariants = lambda row: masker.data == row
    found = shap.PermutationExplainer(mixer, masker, seed=SEED)(
        mixer.whole(np.arange(explained.size)).astype(float), silent=True
    )
    values = dict(zip(mixer.columns, found.values.T, strict=True))
    return pl.DataFrame(values | {"(base)": np.ravel(found.base_values)})


class LocalSurrogate(NamedTuple):
    """What having this person's value of each column adds, near them; and the share of variance that explains."""

    effects: dict[str, float]
    fidelity: float


@plain_options
@one_thread()
def local_surrogate(book: Portfolio, model: Any, row: int) -> LocalSurrogate:
    """A ridge regression, in the manner of LIME, on seeded mixtures of one row with others, weighted by nearness."""
    from sklearn.linear_model import Ridge

    book = start_run(book)
    sample, rng = Sample.of(book), np.random.default_rng(SEED)
    mixer = Mixer.of(sample, model, rows_of(book, [row]).rows)
    kept = rng.random((_NEIGHBOURS, len(mixer.columns))) < 0.5
    predictions = mixer(np.where(kept, 0, mixer.whole(1 + _drawn(sample, _NEIGHBOURS))))
    nearness = np.exp(-(~kept).mean(axis=1) / 0.75**2)
    fit = Ridge().fit(kept, predictions, nearness)
    return LocalSurrogate(
        dict(zip(mixer.columns, fit.coef_.tolist(), strict=True)), float(fit.score(kept, predictions, nearness))
    )


def _drawn(sample: Sample, number: int) -> NDArray[np.intp]:
    weight = sample["exposure"]
    return np.random.default_rng(SEED).choice(len(weight), number, p=weight / weight.sum())
