"""A recorded search for a price or decision with a narrower gap between groups that serves the same need."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from evenhand.book.classes import refuse_classes
from evenhand.book.memory import cached_property
from evenhand.book.partly_checked import Checking
from evenhand.book.portfolio import Portfolio
from evenhand.book.roles import ASSIGNED
from evenhand.book.sample import Sample
from evenhand.correcting.methods.catalogue import every_correction
from evenhand.correcting.methods.group_rates import clear_sizes
from evenhand.correcting.methods.prices import PriceCorrection
from evenhand.correcting.methods.restating import refuse_misfit, refuse_periods, restated
from evenhand.correcting.scenarios import TODAY
from evenhand.engine.threads import one_thread
from evenhand.errors import InputError
from evenhand.models.additive import Additive
from evenhand.models.coding import Codes, Term
from evenhand.models.parallel import announced, results
from evenhand.models.terms import main_terms
from evenhand.results.findings import Finding
from evenhand.results.membership import memberships
from evenhand.reviewing.placing import placed, ranked, top
from evenhand.reviewing.remedied import Candidate, Scoring, blind_rules, retrained
from evenhand.stats.estimates import Floats, divide
from evenhand.stats.regression import jackknifed, leaving_out

CHECK = "alternatives"
CHOOSING, JUDGING = "choosing rows", "judging rows"
LEAST_KEPT = 0.9
"""An alternative serves the same need if it keeps this share of what today's rule gains over ignoring every factor."""
LEAST_NARROWING = 0.1
LEAST_PEOPLE = 100
"""A smaller group has too few in each part of the rows for its gap to guide a search."""
LEANS = "It leans on proxies of the attribute on purpose."
_LEARN, _CHOOSE = 0.4, 0.7
_BLOCKS = 20


@one_thread()
def search(
    book: Portfolio, progress: Callable[[str], object] = lambda step: None, estimator: Any = None
) -> list[Finding]:
    """Fit each alternative on 40% of policyholders, choose on 30%, and judge the winner on the other 30%.

    Raises:
        InputError: The book does not allow a search, or the user's `estimator` cannot be refitted.
    """
    _require_roles(book, estimator)
    if not book.has("price"):
        refuse_periods(book, "The search among decisions")
    book = restated(book)
    refuse_misfit(book, "solidarity", None)  # The gap that is sought is one of mean prices.
    sample = ranked(book) if _is_of_classes(book) else Sample.of(book).exposed
    draw = sample["draw"]
    learn = sample.part(draw < _LEARN)
    choosing, judging = (_Trial(sample.where(rows)) for rows in ((draw >= _LEARN) & (draw < _CHOOSE), draw >= _CHOOSE))
    findings, eligible = choosing.figures(TODAY, choosing.today, CHOOSING), {}
    own = list(_candidates(learn)) if any(map(book.has, ("price", "score", "classes"))) else []
    theirs = [] if estimator is None else retrained(sample, learn, estimator, progress)
    # A model of the user's may be called only on this thread.
    trials = chain(
        results([partial(_tried, each, choosing) for each in own], len(sample)),
        (_tried(each, choosing) for each in theirs),
    )
    names = announced([each.name for each in (*own, *theirs)], "Trying: {}", progress)
    for name, (rule, found) in zip(names, trials, strict=True):
        findings += found
        figures = {finding.metric: finding for finding in found}
        if rule is not None and is_eligible(figures, findings[0]):
            gap = figures["gap"].estimate or 0
            is_plain = LEANS not in figures["gap"].remarks and gap <= (findings[0].estimate or 0) / 2
            eligible[name] = ((not is_plain, gap), rule)
    if eligible:
        # Leaning on proxies may be unlawful itself, so whatever halves the gap without it comes first.
        winner = min(eligible, key=lambda name: eligible[name][0])
        findings += judging.figures(TODAY, judging.today, JUDGING)
        findings += judging.figures(winner, eligible[winner][1](judging.sample), JUDGING)
    return findings


def _is_of_classes(book: Portfolio) -> bool:
    return book.has("classes") and not book.has("price")


def _require_roles(book: Portfolio, estimator: Any) -> None:
    is_ordered = _is_of_classes(book)
    if not (book.has("factors") and (book.has("outcome") or (is_ordered and book.has("true_class")))):
        raise InputError(f"Needs {'--outcome or --true-class,' if is_ordered else '--outcome'} and --factor.")
    is_decided = book.is_of_decisions and book.has("decision") and book.outcome.is_yes_no
    if estimator is not None and not is_decided:
        refuse_classes(book.roles, "Refitting an estimator")
        raise InputError("An estimator is refitted for a book with a decision, an outcome of yes or no, and no price.")
    if not (book.has("price") or is_ordered or (is_decided and (book.has("score") or estimator is not None))):
        raise InputError("Needs --price; or --score, an outcome of yes or no, and --decision, --threshold or --top-k.")
    Checking.of(book).require_whole("Measuring accuracy")


def is_eligible(figures: Mapping[str, Finding], todays_gap: Finding) -> bool:
    """Whether an alternative, by its figures, narrows the gap and serves the same need."""
    gap, kept = (figures[metric].estimate if metric in figures else None for metric in ("gap", "accuracy_kept"))
    return gap is not None and gap < (1 - LEAST_NARROWING) * (todays_gap.estimate or 0) and (kept or 0) >= LEAST_KEPT


def _tried(candidate: Candidate, choosing: "_Trial") -> tuple[Scoring | None, list[Finding]]:
    """An alternative and its figures, or none and the reason."""
    try:
        rule = candidate.make()
        gap, *others = choosing.figures(candidate.name, rule(choosing.sample), CHOOSING)
    except InputError as error:
        return None, [Finding(CHECK, "gap", segment=CHOOSING, scenario=candidate.name, note=f"Not tried. {error}")]
    return rule, [gap.noting(LEANS) if candidate.leans else gap, *others]


def _candidates(learn: Sample) -> Iterator[Candidate]:
    roles, is_price = learn.book.roles, learn.book.has("price")
    if roles.decision and roles.score and not is_price:
        yield Candidate("the score alone", lambda: partial(_score, _direction(learn)))
    terms = dict(zip(roles.factors, main_terms(learn, roles.factors), strict=True))
    for name, term in terms.items():
        if name in roles.permitted:
            continue
        others = [each for other, each in terms.items() if other != name]
        yield Candidate(f"drop {name}", partial(_refitted, learn, list(terms.values()), others))
        (coarse,) = main_terms(learn, [name], most=2, bands=3)
        if len(coarse[0].levels) < len(term[0].levels):
            yield Candidate(f"coarsen {name}", partial(_refitted, learn, list(terms.values()), [*others, coarse]))
    if is_price:
        yield from (Candidate(name, partial(_corrected, learn, each)) for name, each in every_correction(None))
    elif not roles.classes:
        yield from blind_rules(learn, _direction(learn))


def _refitted(learn: Sample, terms: list[Term], fewer: list[Term]) -> Scoring:
    """Today's log price or score, with the part that all factors explain swapped for the part that fewer do."""
    is_price, has_score = learn.book.has("price"), learn.book.has("score")
    if not (is_price or has_score):
        return _reclassed(learn, fewer)
    usable = learn.where(learn["price"] > 0) if is_price else learn
    if not len(usable):
        raise InputError("No price is above zero.")
    direction = 1 if is_price else _direction(learn)
    values = np.log(usable["price"]) if is_price else _score(direction, usable)
    fit = partial(Additive.fit, rows=usable.rows, target=values, weight=usable["exposure"])
    full = learn.remember("every factor", lambda: fit(terms))
    reduced = fit(fewer) if fewer else None

    def rule(sample: Sample) -> Floats:
        shift = (reduced.predict(sample.rows) if reduced else full.mean) - full.predict(sample.rows)
        return np.asarray(sample["price"] * np.exp(shift) if is_price else _score(direction, sample) + shift)

    return rule


def _reclassed(learn: Sample, fewer: list[Term]) -> Scoring:
    """Classes without a score are too coarse to take a part out of, so they are fitted to the factors anew."""
    if not fewer:
        return lambda sample: np.zeros(len(sample))
    model = Additive.fit(fewer, learn.rows, _decided(learn), learn["exposure"])
    return lambda sample: model.predict(sample.rows)


def _decided(sample: Sample) -> Floats:
    """Today's decisions, which are higher for those who are selected, or placed better."""
    return -sample[ASSIGNED] if sample.book.has("classes") else sample["decision"]


def _direction(learn: Sample) -> int:
    """−1 if it is the low scores that are selected, as where a credit score decides who is declined."""
    weight, score = learn["exposure"], learn["score"]
    return -1 if (weight * _decided(learn)) @ (score - np.average(score, weights=weight)) < 0 else 1


def _score(direction: int, sample: Sample) -> Floats:
    return direction * sample["score"]


def _corrected(learn: Sample, correction: PriceCorrection) -> Scoring:
    fitted = correction.fit_sample(learn, is_trial=True)
    if fitted.needs_protected:
        raise InputError("It reads the attribute at quote time.")

    def rule(sample: Sample) -> Floats:
        price = fitted.price(sample.rows)
        return np.where(np.isnan(price), sample["price"], price)

    return rule


@dataclass(frozen=True)
class _Trial:
    """Rows on which alternatives are measured, at today's revenue or today's share selected."""

    sample: Sample

    def __post_init__(self) -> None:
        sample, is_ordered = self.sample, _is_of_classes(self.sample.book)
        has_truth = (is_ordered and sample.book.has("true_class")) or np.nansum(sample["outcome"]) > 0
        if not (len(sample) and self._sides and has_truth and (not is_ordered or np.ptp(sample[ASSIGNED]))):
            raise InputError(f"Needs two groups of {LEAST_PEOPLE} people or more, and outcomes above zero.")

    @property
    def today(self) -> Floats:
        return self.sample["price"] if self.sample.book.has("price") else _decided(self.sample)

    def figures(self, name: str, values: Floats, segment: str) -> list[Finding]:
        gaps, losses = zip(self._measure(values), *self._yardsticks, strict=True)
        figures = {"gap": gaps[0], "accuracy_kept": 1 - divide(losses[0] - losses[1], np.abs(losses[2] - losses[1]))}
        if name != TODAY:
            figures |= {"gap_change": gaps[0] - gaps[1], "loss_change": divide(losses[0], losses[1]) - 1}
        blank = Finding(CHECK, "", segment=segment, scenario=name, people=self.sample.head_count)
        found = {metric: jackknifed(each[:1], each[1:, None]).at(0) for metric, each in figures.items()}
        findings = [replace(blank, metric=metric, **numbers) for metric, numbers in found.items()]
        undefined = "Its base is zero on these rows."
        return [replace(f, p_value=None, note=undefined if f.estimate is None else None) for f in findings]

    @cached_property
    def _yardsticks(self) -> list[tuple[Floats, Floats]]:
        """The measures of today's rule, and of ignoring every factor."""
        return [self._measure(self.today), self._measure(None)]

    @cached_property
    def _sides(self) -> list[list[tuple[Floats, Floats]]]:
        """For each comparison and each side of it: every row's exposure there, and the totals of that."""
        sample, sides = self.sample, []
        attributes = {attribute.name: attribute for attribute in sample.book.attributes}
        for groups in memberships(sample):
            attribute = attributes[groups.name]
            is_clear = clear_sizes(sample, attribute) >= LEAST_PEOPLE * (1 - _CHOOSE)
            exposures = sample["exposure"] * sample.shares(attribute.unblurred).T
            sides += [
                [(own, self._totals(own)) for own in exposures[[group, groups.reference]]]
                for group in groups.compared
                if is_clear[group] and is_clear[groups.reference]
            ]
        return sides

    def _totals(self, values: Floats) -> Floats:
        """The sum over all rows, and then with each block of policyholders left out."""
        return leaving_out(np.bincount(self._blocks, values, _BLOCKS).astype(np.float64))

    @cached_property
    def _blocks(self) -> Codes:
        return (self.sample.second_draw * _BLOCKS).astype(np.intp)

    def _measure(self, values: Floats | None) -> tuple[Floats, Floats]:
        """The widest gap between a group and its reference, and the loss. None stands for ignoring every factor."""
        treatments, loss = self._treated(values)
        means = [
            [divide(self._totals(own * treated), whole) for own, whole in sides]
            for sides in self._sides
            for treated in treatments
        ]
        # Noise can take the mean of an inferred group below zero, which would turn the widest gap into the narrowest.
        gaps = [divide(np.maximum(*pair), np.maximum(np.minimum(*pair), 0)) - 1 for pair in means]
        return np.max(gaps, axis=0), self._totals(loss)

    def _treated(self, values: Floats | None) -> tuple[Floats, Floats]:
        """Prices or favourable decisions, with a row of them for each cut between classes; and each row's loss."""
        sample, weight = self.sample, self.sample["exposure"]
        if _is_of_classes(sample.book):
            return placed(sample, values)
        outcome = sample["outcome"]
        if sample.book.has("price"):
            treated = np.ones(len(sample)) if values is None else values
            level = divide(outcome.sum(), weight @ treated, 0.0)
            return treated[None], sample.book.outcome.deviances(outcome, treated * level, weight)
        selected = top(values, weight, float(weight @ sample["decision"]))
        loss = sample.checked_weight * np.nan_to_num(np.abs(selected - outcome))
        return (1 - selected if sample.book.roles.adverse else selected)[None], loss
