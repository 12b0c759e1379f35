"""Stocks as the rules see them: predicted from factors, and split into what was chosen and what was not."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
from scipy import special

from evenhand.allocation.solvers import Indices
from evenhand.book.portfolio import Portfolio
from evenhand.book.rows import Rows
from evenhand.book.sample import Sample
from evenhand.errors import InputError
from evenhand.io.table import LINE, key
from evenhand.models.additive import Additive
from evenhand.models.design import Design
from evenhand.models.glm import fit_glm
from evenhand.models.terms import fine_terms, main_terms
from evenhand.stats.estimates import Floats

FOLDS = 5


def _everyone(book: Portfolio, names: Sequence[str]) -> Rows:
    return Rows(book.rows_read, {name: book.every_row(nw.col(key(book.table.find(name, "")))) for name in names})


def positions(sample: Sample) -> Indices:
    """Where each row of a sample stands among all the rows of its book."""
    return np.searchsorted(sample.book.every_row(nw.col(LINE)).to_numpy(), sample.frame[LINE].to_numpy())


def cross_fitted(book: Portfolio, actual: Floats) -> Floats:
    """Each value as predicted from the factors other than protected ones, by a fit that did not see them."""
    names = [name for name in book.roles.factors if name not in book.roles.protected]
    sample = Sample.of(book)
    if not names or sample.head_count < 2 * FOLDS:
        raise InputError(f"--cross-fit needs a --factor to predict from, and at least {2 * FOLDS} people.")
    terms, everyone, predicted = main_terms(sample, names), _everyone(book, names), np.empty(len(actual))
    fold, at = np.zeros(len(actual), dtype=np.intp), positions(sample)
    for number, (_, held_out) in enumerate(folds := list(sample.folds(FOLDS))):
        fold[at[held_out]] = number
    for number, (learn, held_out) in enumerate(folds):
        known, rows = actual[at[~held_out]], everyone.where(fold == number)
        if np.isin(actual, (0, 1)).all() and np.ptp(known):
            fit = fit_glm(Design.of(terms, learn.rows), terms, "binomial", known, np.ones(len(known)), learn.units)
            predicted[fold == number] = special.expit(Additive(terms, fit.effects, fit.intercept).predict(rows))
        else:
            found = Additive.fit(terms, learn.rows, known, np.ones(len(known))).predict(rows)
            predicted[fold == number] = np.clip(found, known.min(), known.max())
    return predicted


def luck_and_choice(book: Portfolio, stock: Floats) -> tuple[Floats | None, Floats | None]:
    """The parts of each stock that circumstances explain, and that the accountable factors do, each given the other."""
    roles, sample = book.roles, Sample.of(book)
    names = list(dict.fromkeys([*roles.protected, *roles.factors]))
    model = Additive.fit(fine_terms(sample, names), sample.rows, stock[positions(sample)], np.ones(len(sample)))
    parts, is_chosen = model.contributions(_everyone(book, names)), np.isin(names, roles.accountable)
    # Differences that are only rounding must not decide who comes first.
    unit = 1e-8 * (np.abs(stock).max() or 1)
    luck, choice = (np.rint(parts @ side / unit) * unit if side.any() else None for side in (~is_chosen, is_chosen))
    return luck, choice
