"""From a seed to a book."""

import numpy as np

from benchmarks.trial.decisions import decision_book
from benchmarks.trial.people import draw_people
from benchmarks.trial.prices import price_book
from benchmarks.trial.recipes import ACTUARIAL, DECISIONS, FREE, WRONGS, draw_line, draw_recipe
from benchmarks.trial.truth import MEETS, WRONGED

FAIR, UNFAIR = KINDS = ("fair", "wronged")


def make_book(rng, recipe):
    return (decision_book if recipe.line == DECISIONS else price_book)(rng, recipe, draw_people(rng, recipe))


def draw_book(kind, seed):
    """A book with no wrong that meets one of the first two stances, or one whose wrong is past twice the tolerance.

    Recipes are drawn until the truth says so. Neither the year's claims nor any audit has a part in that choice.
    """
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    wrong = None if kind == FAIR else list(WRONGS)[seed % len(WRONGS)]
    line = draw_line(rng, wrong)
    while True:
        book = make_book(rng, draw_recipe(rng, line, wrong))
        if wrong is None and MEETS in (book.standing(ACTUARIAL), book.standing(FREE)):
            return book
        if wrong and book.standing(WRONGS[wrong][0]) == WRONGED:
            return book
