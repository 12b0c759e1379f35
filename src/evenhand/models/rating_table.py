"""A base rate and relativities: the form in which a rating engine takes a tariff."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from evenhand.book.rows import Rows
from evenhand.models.coding import Term, inputs_of, size, term_codes
from evenhand.models.stored import Stored, expect
from evenhand.stats.estimates import Floats


class RatingTable(Stored, tag="rating table"):
    """A price is `base`, times a relativity from each term, plus `addend`.

    Each term's relativities average 1 over the fitted exposure, so a level without one can be given 1.
    """

    base: float
    terms: tuple[Term, ...]
    relativities: tuple[tuple[float, ...], ...]
    addend: float = 0.0

    def __post_init__(self) -> None:
        expect(list(map(size, self.terms)) == list(map(len, self.relativities)), "a level has no relativity")

    @classmethod
    def from_logs(
        cls, intercept: float, terms: Sequence[Term], effects: Sequence[Floats], rows: Rows, weight: Floats
    ) -> "RatingTable":
        """The table of exp(intercept + the sum of effects)."""
        raw, shares = [np.exp(effect) for effect in effects], weight / weight.sum()
        means = [each.take(term_codes(term, rows)) @ shares for term, each in zip(terms, raw, strict=True)]
        relativities = tuple(tuple((each / mean).tolist()) for each, mean in zip(raw, means, strict=True))
        return cls(float(math.exp(intercept) * math.prod(means)), tuple(terms), relativities)

    @property
    def inputs(self) -> dict[str, bool]:
        return inputs_of(self.terms)

    def factors(self, rows: Rows) -> Iterator[Floats]:
        """Each row's relativity in each term."""
        # The code of an unseen level is −1, which picks the 1 at the end.
        pairs = zip(self.terms, self.relativities, strict=True)
        return (np.array([*relativities, 1.0]).take(term_codes(term, rows)) for term, relativities in pairs)

    def price(self, rows: Rows) -> Floats:
        price = np.full(rows.size, self.base)
        for factor in self.factors(rows):
            price *= factor
        price += self.addend
        return price

    def scaled(self, factor: float, addend: float = 0.0) -> "RatingTable":
        """The table of `factor` times this price, plus `addend`."""
        return RatingTable(
            float(self.base * factor), self.terms, self.relativities, float(self.addend * factor + addend)
        )

    def to_frame(self) -> pl.DataFrame:
        """A row for the base and for each level. An interaction's second factor is in columns ending in `_2`."""
        rows: list[dict[str, object]] = [{"factor": "(base)", "relativity": self.base}]
        for term, relativities in zip(self.terms, self.relativities, strict=True):
            table = np.reshape(relativities, [len(coding.levels) for coding in term])
            for parts in itertools.product(*(coding.entries() for coding in term)):
                row: dict[str, object] = {"relativity": float(table[tuple(level for level, _ in parts)])}
                for number, (coding, (_, entry)) in enumerate(zip(term, parts, strict=True)):
                    suffix = f"_{number + 1}" * (number > 0)
                    row |= {name + suffix: value for name, value in ({"factor": coding.name} | entry).items()}
                rows.append(row)
        if self.addend:
            rows.append({"factor": "(add)", "relativity": self.addend})
        columns = {"factor": pl.String(), "level": pl.String(), "from": pl.Float64(), "below": pl.Float64()}
        suffixes = ["", *(f"_{number + 1}" for number in range(1, max(map(len, self.terms), default=1)))]
        schema = {name + suffix: dtype for suffix in suffixes for name, dtype in columns.items()}
        return pl.DataFrame(rows, schema=schema | {"relativity": pl.Float64()})
