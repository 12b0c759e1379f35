"""The rating table that a correction of today's tariff starts from: that tariff, without its use of an attribute."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from evenhand.book.portfolio import Portfolio
from evenhand.book.rows import Rows
from evenhand.book.sample import Sample
from evenhand.correcting.methods.small_cells import SmallCells
from evenhand.models.coding import Term, encode, size, term_codes
from evenhand.models.like_for_like import LikeForLike
from evenhand.models.recovery import Recovered, recover
from evenhand.models.terms import main_terms
from evenhand.stats.estimates import Floats, divide


@dataclass(frozen=True)
class Start:
    """Effects in logs, and a fee. They give prices, or multiples of the present one if `of_present`.

    Attributes:
        unloads: Some direct use of an attribute was taken out.
    """

    intercept: float
    effects: dict[Term, Floats]
    fee: float
    of_present: bool
    unloads: bool

    def rated(self, rows: Rows) -> Floats:
        """Each row's price, less the fee."""
        logs = sum((effect[term_codes(term, rows)] for term, effect in self.effects.items()), np.zeros(rows.size))
        return np.asarray(np.exp(self.intercept + logs) * (rows.present if self.of_present else 1.0))


def starting_table(book: Portfolio, cells: SmallCells) -> Start:
    """It depends on prices alone, so all folds of a book share it."""
    return book.remember(("starting table", cells.least), lambda: _start(book, cells))


def _start(book: Portfolio, cells: SmallCells) -> Start:
    sample = Sample.of(book)
    if not (sample["price"] > 0).any():
        return Start(0.0, {}, 0.0, of_present=True, unloads=False)
    recovered, used = recover(book), _used_directly(book)
    columns = {name for alike in used for name in alike.attribute.columns}
    # An attribute that is not used would take a part of the effect of any factor that it overlaps.
    unused = set(book.roles.protected) - columns
    known = [term for term in recovered.terms if not _reads(term, unused)]
    found = [term for alike in used for term in _loaded_terms(alike)]
    plain = [term for term in known if len(term) == 1 or not _reads(term, columns)]
    # A segment is a few cells where an interaction is many, some of them empty, so it is tried first.
    for terms in dict.fromkeys([tuple(term for term in known if len(term) == 1), tuple(plain), tuple(known)]):
        tariff = Recovered.fit(recovered.sample, [*terms, *found], recovered)
        if tariff.is_exact:
            break
    learnt = cells.without_small_groups(tariff.sample)
    intercept, effects = _averaged(tariff, columns, learnt)
    if _gives_the_price(tariff, effects, sample):
        return Start(intercept, effects, tariff.fee, of_present=False, unloads=bool(used))
    # The rest of each price is unknown, so a loading can only be divided out of it.
    loading = {
        term: cells.pooled(term, (_mean_over(term, effect, columns, learnt) - effect).ravel())
        for term, effect in (_effects(Recovered(tariff.sample, tariff.terms, tariff.squares)) if used else {}).items()
        if _reads(term, columns)
    }
    return Start(0.0, loading, 0.0, of_present=True, unloads=bool(used))


def _reads(term: Term, names: Collection[str]) -> bool:
    return any(coding.name in names for coding in term)


def _used_directly(book: Portfolio) -> list[LikeForLike]:
    """The attributes that are declared as factors or shown to move the price; or else their intersection, if it is."""
    fits = filter(None, (LikeForLike.of(book, attribute) for attribute in book.attributes))
    used = [alike for alike in fits if alike.has_direct_gap or alike.attribute.name in book.roles.factors]
    return [alike for alike in used if len(alike.attribute.columns) == 1] or used


def _loaded_terms(alike: LikeForLike) -> list[Term]:
    """The attribute crossed with each segment in which it has an effect of its own."""
    own = tuple(coding for (coding,) in main_terms(alike.sample, alike.attribute.columns, bands=5))
    segments = {}
    for group in alike.attribute.compared:
        whole, worst = alike.gap(group), alike.worst(group)
        if whole and worst and worst[1].is_direct and worst[1].differs_from(whole):
            segments[worst[0].text] = (*worst[0].term, *own)
    return [*([own] if len(own) > 1 else []), *segments.values()]


def _effects(tariff: Recovered) -> dict[Term, Floats]:
    """Each term's effects, with an axis for each of its codings."""
    pairs = zip(tariff.terms, tariff.squares.design.blocks, strict=True)
    return {term: tariff.coefficients[1][block].reshape([len(each.levels) for each in term]) for term, block in pairs}


def _mean_over(term: Term, effect: Floats, names: Collection[str], sample: Sample) -> Floats:
    """A term's effects, averaged by exposure over the levels of some columns. Their axes keep a length of 1.

    A cell that no row is in has no effect of its own, and is left out.
    """
    if not (axes := tuple(axis for axis, coding in enumerate(term) if coding.name in names)):
        return effect
    weight = (np.bincount(term_codes(term, sample.rows), minlength=size(term)) > 0).reshape(effect.shape) * 1.0
    for axis in axes:
        exposure = np.bincount(encode(term[axis], sample.rows), sample["exposure"], effect.shape[axis])
        weight *= np.expand_dims(exposure + 1e-9 * exposure.max(), [each for each in range(len(term)) if each != axis])
    return divide((weight * effect).sum(axis=axes, keepdims=True), weight.sum(axis=axes, keepdims=True), 0.0)


def _averaged(tariff: Recovered, protected: Collection[str], sample: Sample) -> tuple[float, dict[Term, Floats]]:
    intercept, effects = tariff.coefficients[0], dict[Term, Floats]()
    for term, effect in _effects(tariff).items():
        mean = _mean_over(term, effect, protected, sample).ravel()
        if left := tuple(coding for coding in term if coding.name not in protected):
            effects[left] = effects.get(left, 0.0) + mean
        else:
            intercept += mean.item()
    return intercept, effects


def _gives_the_price(tariff: Recovered, effects: dict[Term, Floats], sample: Sample) -> bool:
    """Also for new business, so every level and every cell of an interaction must have been seen."""
    return (
        tariff.is_exact
        and not (sample["price"] == 0).any()
        and all(np.bincount(term_codes(term, tariff.sample.rows), minlength=size(term)).all() for term in effects)
    )
