"""The rating table nearest to prices that are not a product of relativities, and how far off it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.sample import Sample
from evenhand.errors import InputError
from evenhand.models.additive import Additive
from evenhand.models.rating_table import RatingTable
from evenhand.models.terms import main_terms
from evenhand.stats.estimates import Floats


@dataclass(frozen=True)
class Distilled:
    """Errors are shares of the price, on the rows that the table was distilled on."""

    table: RatingTable
    of_present: bool
    mean_error: float
    largest_error: float

    def to_frame(self) -> pl.DataFrame:
        frame = self.table.to_frame()
        if self.of_present:
            frame[0, "level"] = "times the present price"
        error = {"factor": "(error)", "level": f"mean {self.mean_error:.2%}, largest {self.largest_error:.2%}"}
        return pl.concat([frame, pl.DataFrame([error])], how="diagonal")


def distil(sample: Sample, names: Sequence[str], price: Floats, *, of_present: bool) -> Distilled:
    """Least squares on the log of the price, or of its ratio to the present one, brought to the same revenue."""
    if not names:
        raise InputError("A rating table needs a --factor.")
    terms = main_terms(sample, names)
    base = sample.rows.present if of_present else np.ones_like(price)
    usable = (price > 0) & (base > 0) & (sample["exposure"] > 0)
    rows, price, base, weight = sample.rows.where(usable), price[usable], base[usable], sample["exposure"][usable]
    logs = Additive.fit(terms, rows, np.log(price / base), weight)
    table = RatingTable.from_logs(logs.mean, terms, logs.effects, rows, weight)
    table = table.scaled(float(weight @ price / (weight @ (table.price(rows) * base))))
    errors = np.abs(table.price(rows) * base / price - 1)
    return Distilled(table, of_present, float(np.average(errors, weights=weight)), float(errors.max()))
