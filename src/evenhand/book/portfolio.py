"""A book of policies with its columns named once, and checked."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NoReturn, Self

import narwhals as nw
import polars as pl

from evenhand.book.attributes import Attribute
from evenhand.book.claims.account import Account
from evenhand.book.columns import Column
from evenhand.book.grouping import Grouping
from evenhand.book.likely_mistakes import likely_mistakes
from evenhand.book.memory import Memory
from evenhand.book.opening import open_book
from evenhand.book.outcomes import AMOUNTS, OutcomeKind
from evenhand.book.overview import Overview
from evenhand.book.partly_checked import as_forecast
from evenhand.book.periods import Periods
from evenhand.book.roles import Missing, Roles
from evenhand.book.selecting import TopScores, threshold_of, with_decisions
from evenhand.engine.backends import Frame, collect, refuse_distributed
from evenhand.engine.planner import Planner
from evenhand.engine.query import Query, View
from evenhand.engine.totals import Dimension, Totals, Values
from evenhand.errors import require
from evenhand.io.plain import plain
from evenhand.io.provenance import Provenance
from evenhand.io.table import Reading, Table
from evenhand.wording import count


@dataclass(frozen=True)
class _Run:
    """What one job learns of a book as it goes. It ends with the job."""

    planner: Planner
    grouping: Grouping
    cautions: list[str]
    remember: Memory = field(default_factory=Memory)


class Portfolio:
    """A book of policies, and the part that each column plays. It never changes once it is made.

    Args:
        source: A path, or a Polars, pandas, Arrow, DuckDB or Spark frame. It is never changed, and a file is never
            held whole.
        price: The rate per unit of exposure, such as the annual premium.
        earned: In place of `price`, the row's amount, already multiplied by exposure.
        exposure: Time at risk, or a weight. 1 if absent.
        outcome: The row's total: claim amount, claim count, or 0/1.
        outcome_kind: `"amount"`, `"count"` or `"binary"`. By default it is told from the values.
        claim_count: The number of claims, to split frequency from severity.
        claims: A path or a frame with a row for each claim, to join on `id`. `outcome` then names its amounts, and
            the claims are counted.
        claim_policy: Its column that holds the `id`, if that has another name there.
        claim_reference: Its column that tells claims apart, where one has a row for each payment.
        claim_date: Its date of loss, where a policy has a row for each term.
        term_start: The book's first day of each term, or its calendar year.
        term_end: The last day of each term. It is the next term's if that starts on it.
        unmatched_claims: For claims with no policy: `"stop"`, or `"drop"` them and report them.
        large_loss_cap: The amount at which each claim is cut in every figure. Without `claims`, each row's total is.
        expected_loss: Expected claims per unit of exposure, such as a technical price.
        sum_insured: What the row's death would cost. `outcome` is then 0/1 or that sum, and `price` the premium for it.
        mortality_table: A path or a frame of yearly `q` by `age` and by any columns of the book, for expected deaths.
        age: For that table, the exact age at the start of exposure, which is in years and ends at a death.
        age_last_birthday: `age` is the age last birthday, so half a year is added.
        duration: For a select table, the years since issue at the start of exposure.
        mortality_multiple: The rating of each life, such as 1.5 or 150%, by which its hazard is multiplied.
        mortality_by: The columns to match the table on, or `{"sex": "gender"}` if the book names one otherwise. By
            default, those that both have, but no protected one other than sex.
        challengers: Other prices to set beside it in `compare`, by name: `{"new GLM": "premium_2027"}`. They are
            rates if `price` is given, and amounts if `earned` is.
        score: A probability or a risk score.
        decision: A yes/no decision, or with `classes` an ordered one.
        classes: The values of an ordered decision, best first: `["preferred", "standard", "declined"]`.
        unranked: Its values that stand outside that order, such as `["refer"]`.
        true_class: The class that turned out to be right, where that is known. An `outcome` of classes is taken as it.
        chance_checked: Each row's chance that its outcome was seen, where only some were checked.
        threshold: In place of `decision`: those with a score of at least this are selected.
        top_k: In place of `decision`: the highest scores are selected, up to this number of rows, or this share of
            the exposure if it is below 1. Equal scores are never parted, so fewer may be.
        positive: The values that mean yes, in a decision or outcome that is not 0/1, true/false or yes/no. For one
            column alone: `{"defaulted": 0}`.
        adverse: Being selected is bad for the person, as a refusal is. By default it is the favourable decision.
        protected: The protected attributes. Two or more are also audited as their intersection.
        permitted: Protected attributes that the tariff may lawfully use, such as age. They are audited against their
            claims, and count as rating factors, which corrections keep.
        protected_share: Where the attribute is not held, a column for each group of the probability of being in it,
            or of its share of the row's area: `{"Black": "p_black"}`, or just the columns.
        surname: With any of the next three, infers the attribute `race`, as `infer_race` does. No name is kept.
        first_name: The first name, which sharpens the inference.
        zip_code: The ZIP code. With `tract`, it serves the rows whose tract is not found.
        tract: The census tract, in eleven digits.
        census: A folder of your own tables of names and areas, in place of those of the 2020 Census.
        area: The area that a row lies in. Rows of one area share storms and other shocks, and any `protected_share`.
        period: The quarter, month, year or date of a row. Checks then compare groups within periods, and an audit
            shows the trend and allows for having been run at each period.
        controls: The columns that regressions hold fixed, as a list, or by kind: `{"age": "driver_age"}`.
        external: The factors that are external consumer data.
        factors: The rating factors.
        accountable: The factors for which people are held responsible. They count as rating factors too.
        id: The policyholder, where one has several rows. By default a column that behaves as such a key is used, and
            the summary says so. `"none"` says that all rows are independent.
        categorical: Columns whose numbers are codes, such as postcodes.
        bands: Edges at which to cut numeric columns: `{"age": [25, 40, 60]}`.
        reference: The group to compare others with, in place of all the rest: `{"sex": "M"}`.
        groups: Further groups to calibrate, which may overlap: `{"young men": "sex = M, age < 25"}`.
        best_estimate: Columns of expected loss made elsewhere, as if each row were in each group:
            `{"F": "cost_if_female", "M": "cost_if_male"}`. They replace the model that Evenhand would fit.
        propensity: Columns of the probability of each group given the factors, in the same form.
        population: The shares that groups have in the population: `{"sex": {"F": 0.51, "M": 0.49}}`.
        responsibility: For each factor, its `status` (charged, pooled or undecided), `why`, and whether it is
            `causal` and `controllable`. Charged factors are accountable.
        labels: A column's name in words, or a table of its `name`, the words for its `values`, its `unit`, and its
            wording as a `reason`: `{"smoker": {"name": "Tobacco use", "values": {"Y": "Smoker"}}}`. Reports and notices
            use them.
        currency: The sign or code that reports put before money, such as `"€"` or `"CHF"`. Nothing is converted.
        data_sources: Where each factor's data comes from, as a notice is to say it.
        figures: Further columns of numbers, by the role that a job such as `allocate` gives them.
        missing: For empty figures: `"stop"`, `"zero"` (outcomes only), `"drop"` the rows and report them,
            `"unknown"` for decisions whose outcome was never seen, or `"random"` if outcomes were seen at random
            among those with the same decision.
        as_given: Accept a `price` that looks earned, or the reverse.
        whole: Keep the columns that have no role too, for a job that writes the rows back.
        sheet: The sheet of a workbook.
        decimal: `"point"` or `"comma"`, where a column leaves it open.
        separator: The sign between the cells of a text file, where it is not found correctly.
        encoding: The encoding of a text file, where it is not found correctly.
        claims_sheet: The sheet of a workbook of claims.
        date_order: `"day-first"`, `"month-first"` or `"year-first"`, where a column of dates leaves it open.
        spark: The URL of a Spark master or Spark Connect server, to read Parquet files there.

    Raises:
        InputError: The data or the roles cannot be used. The message says why, and what to do.
    """

    table: Table
    roles: Roles
    reading: Reading
    pandas_columns: Mapping[int, Any]
    provenance: Provenance
    account: Account | None
    """What became of the claims, if they have a file of their own or a cap."""
    rows_read: int
    overview: Overview
    view: View
    """Which of the planner's rows are the book's."""
    unit: str | None
    """The column whose values are independent of each other. None if rows are."""
    threshold: float | None
    attributes: Sequence[Attribute]
    """Those that the tariff may not use, unless the book is seen `with_permitted`."""
    _every_attribute: Sequence[Attribute]
    defined_groups: Sequence[Attribute]
    dropped: Mapping[str, Mapping[str, int]]
    """The rows left out for a missing value, by attribute and group."""
    is_weighted_forecast: bool = False
    given_tariff: object = None
    """The user's rating table. `models.todays_tariff` sets it and reads it."""
    ordered: "Portfolio | None" = None
    """The book of ordered classes that this one reads as yes or no."""
    has_own_rows: bool = True
    """False for a book that was made `with_rows`, whose prices may be other ones."""
    is_restated: bool = False
    """Its periods have been put on one level, for a correction to be fitted on."""
    _arguments: Mapping[str, Any] | None
    _all_rows: Frame
    _grouping: Grouping
    _cautions: Sequence[str]
    _started: _Run | None = None

    def __init__(
        self,
        source: Any,
        *,
        price: str | None = None,
        earned: str | None = None,
        exposure: str | None = None,
        outcome: str | None = None,
        outcome_kind: str | None = None,
        claim_count: str | None = None,
        claims: Any = None,
        claim_policy: str | None = None,
        claim_reference: str | None = None,
        claim_date: str | None = None,
        term_start: str | None = None,
        term_end: str | None = None,
        unmatched_claims: Literal["stop", "drop"] | None = None,
        large_loss_cap: float | None = None,
        expected_loss: str | None = None,
        sum_insured: str | None = None,
        mortality_table: Any = None,
        age: str | None = None,
        age_last_birthday: bool = False,
        duration: str | None = None,
        mortality_multiple: str | None = None,
        mortality_by: Mapping[str, str] | Sequence[str] = (),
        challengers: Mapping[str, str] | Sequence[str] = (),
        score: str | None = None,
        decision: str | None = None,
        classes: Sequence[object] = (),
        unranked: Sequence[object] = (),
        true_class: str | None = None,
        chance_checked: str | None = None,
        threshold: float | None = None,
        top_k: float | None = None,
        positive: Any = (),
        adverse: bool = False,
        protected: Sequence[str] = (),
        permitted: Sequence[str] = (),
        protected_share: Mapping[str, str] | Sequence[str] = (),
        surname: str | None = None,
        first_name: str | None = None,
        zip_code: str | None = None,
        tract: str | None = None,
        census: str | os.PathLike[str] | None = None,
        area: str | None = None,
        period: str | None = None,
        controls: Mapping[str, str] | Sequence[str] = (),
        external: Sequence[str] = (),
        factors: Sequence[str] = (),
        accountable: Sequence[str] = (),
        id: str | None = None,
        categorical: Sequence[str] = (),
        bands: Mapping[str, Sequence[float]] | None = None,
        reference: Mapping[str, object] | None = None,
        groups: Mapping[str, str] | None = None,
        best_estimate: Mapping[str, str] | None = None,
        propensity: Mapping[str, str] | None = None,
        population: Mapping[str, Mapping[str, float]] | None = None,
        responsibility: Mapping[str, Mapping[str, Any]] | None = None,
        labels: Mapping[str, str | Mapping[str, Any]] | None = None,
        currency: str | None = None,
        data_sources: Mapping[str, str] | None = None,
        figures: Mapping[str, str] | None = None,
        missing: Missing = "stop",
        as_given: bool = False,
        whole: bool = False,
        sheet: str | None = None,
        decimal: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        claims_sheet: str | None = None,
        date_order: str | None = None,
        spark: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        roles = Roles(**{spec.name: plain(given[spec.name]) for spec in fields(Roles)})
        reading = Reading(**{spec.name: given[spec.name] for spec in fields(Reading) if spec.name != "spark"})
        # Results record `reading`, and the URL may hold a token.
        opened = open_book(
            source, roles, replace(reading, spark=spark), claims=claims, mortality=mortality_table, whole=whole
        )
        table, roles, grouping = opened.table, opened.roles, opened.grouping
        # Categories, their order and Python's own objects are lost in reading, and a model of the user's needs them.
        found = [table.find(name, "") for name in roles.grouping] if table.is_pandas else []
        threshold, cautions = threshold_of(Planner(opened.rows), opened.view, roles, opened.overview), opened.cautions
        if roles.top_k is not None and threshold is not None:
            cautions.append(TopScores.of(roles.top_k, threshold))
        attributes = grouping.attributes()
        vars(self).update(
            table=table,
            roles=roles,
            reading=reading,
            pandas_columns={at: source.iloc[:, at] for at in found if at < len(getattr(source, "columns", ()))},
            provenance=opened.provenance,
            account=opened.account,
            rows_read=opened.rows_read,
            overview=opened.overview,
            view=opened.view,
            unit="id" if "id" in opened.rows.collect_schema() else None,
            threshold=threshold,
            attributes=_restricted(attributes),
            _every_attribute=attributes,
            defined_groups=grouping.defined_groups(),
            dropped=grouping.dropped(attributes) if opened.overview.rows < opened.rows_read else {},
            _all_rows=with_decisions(opened.rows, threshold),
            _grouping=grouping,
            _cautions=tuple(cautions),
            _arguments=None if table.is_pandas else given,
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f'A Portfolio cannot be changed. Make another with the "{name}" that you want.')

    def __repr__(self) -> str:
        roles = ", ".join(f"{name}={value!r}" for name, value in self.roles.as_dict().items())
        return f"<Portfolio of {count(self.overview.rows, 'row')}: {roles}>"

    def has(self, role: str) -> bool:
        """Whether a role is filled. An earned amount is a price, a threshold a decision, and either a forecast.

        An ordered decision has `classes`, and is no `decision`, since that says yes or no.
        """
        if role == "deaths":
            return self.roles.counts_deaths and not self.is_weighted_forecast
        if role == "decision" and self.roles.classes:
            return False
        if role == "forecast":
            span = self.overview.score_span
            return (
                self.has("price") or self.roles.is_held_to_table or (span is not None and span[0] >= 0 and span[1] <= 1)
            )
        stand_in = {
            "price": self.roles.earned,
            "protected": self.attributes or self.roles.inferred,
            "decision": self.threshold is not None,
            "accountable": self.roles.responsibility,
        }.get(role)
        return bool(getattr(self.roles, role) or stand_in)

    @property
    def outcome(self) -> OutcomeKind:
        return self.overview.outcome

    @property
    def periods(self) -> Periods | None:
        return self._grouping.periods

    @property
    def is_of_decisions(self) -> bool:
        """Whether it has scores or decisions, and no price."""
        return not self.has("price") and any(map(self.has, ("score", "decision", "classes")))

    @property
    def forecast(self) -> "Portfolio":
        """The book to calibrate: this one if it has a price or a table, and else its known outcomes with the score."""
        if self.has("price") or self.roles.is_held_to_table:
            return self

        def scored() -> "Portfolio":
            view, roles = as_forecast(self)
            return self._seeing(view, **roles)._with(is_weighted_forecast=True)

        return self.remember("forecast", scored).with_attributes(self.attributes)

    @property
    def planner(self) -> Planner:
        return self._run.planner

    @property
    def remember(self) -> Memory:
        return self._run.remember

    @property
    def grouping(self) -> Grouping:
        return self._run.grouping

    @property
    def frame(self) -> Frame:
        return self.view.of(self.planner.frame)

    def column(self, name: str) -> Column:
        """A protected attribute or factor."""
        return self.grouping.column(name)

    @property
    def binning(self) -> list[Query]:
        """What the second pass must find before every factor can be cut into bands."""
        return self.grouping.needs(self.planner)

    def factors_beside(self, attribute: Attribute) -> list[str]:
        """The rating factors, less those that the attribute is made of."""
        return [name for name in self.roles.factors if name not in attribute.columns]

    def query(self, by: Sequence[Dimension | Values] = (), where: nw.Expr | None = None, **more: Any) -> Query:
        """A query of the book's rows, or of those `where` a condition holds."""
        return Query(self.view.narrowed(where), by, **more)

    def answer(self, query: Query) -> Totals:
        return self.planner.answer(query)

    def totals(self, by: Sequence[Dimension], **sums: nw.Expr) -> Totals:
        """Sums by cell, always with `exposure`. Their `rows` count people, where there is an `id`."""
        return self.answer(self.query(by, sums={"exposure": nw.col("exposure"), **sums}, per_holder=True))

    def for_run(self) -> Self:
        """The book with caches and cautions of its own, so that no run can affect another.

        A book that a run has made already is returned as it is: the steps of one run share their work.
        """
        return self if self._started else self._with(_started=self._run)

    def with_permitted(self, *, intersection: bool = True) -> Self:
        """The book as an audit sees it: its permitted attributes have groups too, and so has their `intersection` with
        the others. It shares the run, and the sample and models, for which they stay plain factors.
        """
        every = self._every_attribute
        return self.with_attributes([a for a in every if intersection or not a.is_permitted or len(a.columns) == 1])

    def without_permitted(self) -> Self:
        """The book as it was made, in which a permitted attribute is a plain factor."""
        return self.with_attributes(_restricted(self._every_attribute))

    def without_inferred(self) -> Self:
        """The book with only the attributes that it holds."""
        return self.with_attributes([attribute for attribute in self.attributes if not attribute.inferred])

    def with_roles(self, **roles: Any) -> Self:
        """The same rows, read in another way that changes no figure of theirs."""
        return self._with(roles=replace(self.roles, **roles), _started=replace(self._run, remember=Memory()))

    def as_yes_no(self, yes: nw.Expr, among: nw.Expr | None = None) -> Self:
        """A book of ordered classes as one of yes or no. It shares the run's passes and sample."""
        return self._with(
            _started=replace(self._run, remember=Memory()),
            ordered=self,
            roles=replace(self.roles, classes=(), unranked=(), true_class=None, chance_checked=None, missing="stop"),
            view=View(self.view.where, {**self.view.columns, "decision": yes.cast(nw.Float64)}).narrowed(among),
            overview=replace(self.overview, unchecked=0, outcome=AMOUNTS),
        )

    def with_reference(self, attribute: str, group: str) -> Self:
        """The same book, with the others of an attribute compared with one group."""
        roles = replace(self.roles, reference={**self.roles.reference, attribute: group})
        run = replace(self._run, grouping=replace(self.grouping, roles=roles))
        return self._with(roles=roles, _started=run).with_columns([])

    def with_rows(self, frame: Frame, **roles: Any) -> Self:
        """The same roles and groups on other rows, such as a sample with new prices. `roles` replace some."""
        planner = Planner(frame, self.unit, self.overview.rows)
        return self._with(_started=replace(self._run, planner=planner), has_own_rows=False)._seeing(View(), **roles)

    def restated(self, frame: Frame) -> Self:
        """The book's own rows, with the figures of all periods on one level."""
        return self.with_rows(frame)._with(is_restated=True, has_own_rows=self.has_own_rows)

    def with_figures(self, columns: Mapping[str, nw.Expr], price_span: tuple[float, float] | None = None) -> Self:
        """The same rows with some figures rescaled. It shares the passes of the run, and none of its models."""
        overview = replace(self.overview, price_span=price_span or self.overview.price_span)
        view = View(self.view.where, {**self.view.columns, **columns})
        return self._with(_started=replace(self._run, remember=Memory()), view=view, overview=overview)

    def with_given_tariff(self, tariff: object) -> Self:
        return self._with(given_tariff=tariff).with_roles()

    def with_factors(self, names: Sequence[str]) -> Self | None:
        """The book read again with more factors. None for a pandas frame, which may have been changed since."""
        if self._arguments is None:
            return None
        return type(self)(**{**self._arguments, "factors": [*self.roles.factors, *names]})

    def without(self, rows: nw.Expr) -> Self:
        """The book as if some rows had never been in it, with the same groups and bands."""
        run = replace(self._run, cautions=list(self._run.cautions))
        other = self._with(_started=run, _all_rows=self._all_rows.filter(~rows))._seeing(self.view.narrowed(~rows))
        other = other._with(rows_read=self.rows_read - self.overview.rows + other.overview.rows)
        if self.roles.top_k is None:
            return other
        # Otherwise the number selected, less those of the other rows, would tell the decisions of these.
        threshold = threshold_of(other.planner, other.view, other.roles, other.overview)
        return other._with(threshold=threshold).with_rows(with_decisions(other.frame, threshold))

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """The same book with some of its columns divided in another way, and so with other groups."""
        grouping = self.grouping.with_columns(columns)
        attributes = grouping.attributes()
        return self._with(
            _started=_Run(self.planner, grouping, list(self._run.cautions)),
            attributes=_restricted(attributes),
            _every_attribute=attributes,
            defined_groups=grouping.defined_groups(),
            dropped=grouping.dropped(attributes) if self.dropped else {},
        )

    def every_row(self, value: nw.Expr) -> pl.Series:
        """A value for each row that was read, in order. Dropped rows have no exposure."""
        refuse_distributed(self._all_rows)
        return collect(self._all_rows.with_columns(value=value).select("value"))["value"]

    def caution(self, text: str) -> None:
        """Add to the cautions of this run. Books made `with_rows` share them."""
        if text not in self._run.cautions:
            self._run.cautions.append(text)

    def cautions(self) -> list[str]:
        """What even a reader of the summary alone must know about the data."""
        lost = self.rows_read - self.overview.rows
        return [
            *(f"Not counted: {note[0].lower()}{note[1:]}" for note in self.table.notes),
            *[f"Left out for a missing value: {count(lost, 'row')}."] * bool(lost),
            *self._run.cautions,
            *likely_mistakes(self.table, self.roles, self.overview),
        ]

    def notes(self) -> list[str]:
        """The cautions, and whatever else a reader of the results should know about the data."""
        as_given = "The price was taken as given, without the test for a mix-up of rate and earned amount."
        return [*self.cautions(), *self.overview.notes, *[as_given] * self.roles.as_given, *self.grouping.notes()]

    @property
    def _run(self) -> _Run:
        """Outside a run, nothing that is learnt is kept."""
        if self._started:
            return self._started
        planner = Planner(self._all_rows, self.unit, self.rows_read)
        return _Run(planner, self._grouping.on(planner), list(self._cautions))

    def _seeing(self, view: View, **changes: Any) -> Self:
        """Another view of the planner's rows."""
        run, roles = replace(self._run, remember=Memory()), replace(self.roles, **changes)
        overview = Overview.of(run.planner.answer(Overview.query(view, roles)), roles)
        return self._with(_started=run, view=view, roles=roles, overview=replace(overview, outcome=self.outcome))

    def with_attributes(self, attributes: Sequence[Attribute]) -> Self:
        """The book with some of its attributes. It shares the run."""
        return self if tuple(attributes) == self.attributes else self._with(attributes=tuple(attributes))

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        return other


def start_run(book: Portfolio) -> Portfolio:
    """What every public job does first with the book that it was given."""
    require(isinstance(book, Portfolio), "The book", "a Portfolio", book)
    return book.for_run()


def _restricted(attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
    return tuple(attribute for attribute in attributes if not attribute.is_permitted)
