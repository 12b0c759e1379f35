"""Turns Evenhand's floats and text back into the values and the type that a model takes."""

import datetime
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np
import polars as pl

from evenhand.book.label_matching import label_finder, label_identity
from evenhand.book.memory import Memory
from evenhand.book.rows import Rows, numbered
from evenhand.errors import RowsError
from evenhand.io.text import MISSING
from evenhand.models.remarks import NeverSeen
from evenhand.models.stored import Stored
from evenhand.wording import as_label, nearest, quoted

Cell: TypeAlias = str | float | None
"""A value as Evenhand's rows hold it."""
Scalar: TypeAlias = str | int | float | bool
Kind: TypeAlias = Literal["text", "integer", "float", "boolean", "date", "datetime", "time", "interval"]
_SPELT_OUT = ("date", "datetime", "time", "interval")
"""The kinds that JSON lacks, whose values are stored as text."""


class ColumnType(Stored, tag="column type", dict=True, omit_defaults=True):
    """One column as a model takes it. It is fixed at the fit, so that no batch of quotes can change it.

    Attributes:
        name: The model's name for it.
        is_number: Whether Evenhand's rows hold it as floats, or else as text.
        holds: The kind of its values.
        dtype: The name that pandas has for the type of its values.
        values: Its categories in their order, or else its labels.
        spellings: The book's text for numbers that it writes in a way of its own, such as `1,5`.
        strangers: If the model takes only its `values`, the book's labels that are not among them.
        has_gaps: Whether the book has missing values, for which pandas makes floats of integers.
        gap_is_none: Whether Python objects are missing as None, or else as NaN.
    """

    name: str
    is_number: bool
    holds: Kind
    dtype: str
    values: tuple[Scalar, ...] = ()
    category: Literal["unordered", "ordered"] | None = None
    spellings: dict[str, str] = msgspec.field(default_factory=dict)
    strangers: tuple[str, ...] | None = None
    has_gaps: bool = False
    gap_is_none: bool = False

    def as_pandas(self, column: pl.Series) -> Any:
        import pandas as pd

        if self.is_number and self.holds in ("integer", "float") and not (self.values or self.category):
            return self._typed(pd.Series(column.to_numpy(), dtype="float64"))
        values = [self._values(cell, partial(self._value, cell, column)) for cell in column.unique().sort()]
        if self.category:
            categories = dict.fromkeys([*self._known, *(value for value in values if value is not None)])
            index = pd.Index(self._typed(pd.Series(list(categories), dtype=object)))
            place = {value: at for at, value in enumerate(categories)}
            codes = [place.get(value, -1) for value in values]
            distinct = pd.Series(pd.Categorical.from_codes(codes, index, ordered=self.category == "ordered"))
        else:
            gap = None if self.gap_is_none else np.nan
            distinct = self._typed(pd.Series([gap if value is None else value for value in values], dtype=object))
        return distinct.take(numbered(column)).reset_index(drop=True)

    def as_polars(self, column: pl.Series) -> pl.Series:
        series = self.as_pandas(column)
        if self.category:
            labels = pl.Series(pl.from_pandas(series.astype("string")))
            return labels.cast(pl.Enum(map(str, series.cat.categories)) if series.cat.ordered else pl.Categorical)
        converted = pl.Series(pl.from_pandas(series))
        if self.holds == "integer" and self._fit_integers(series):
            return converted.cast(pl.Series(np.empty(0, self._numpy_type)).dtype)
        plain = {"text": pl.String, "boolean": pl.Boolean, "date": pl.Date, "time": pl.Time}
        return converted.cast(plain.get(self.holds, converted.dtype))

    def knows(self, cell: Cell) -> bool:
        """Whether a cell is a spelling of one of the `values`, or is missing."""
        text = MISSING if cell is None else as_label(cell)
        return self._find(self.spellings.get(text, text)) is not None or is_missing(text)

    def note_new_labels(self, rows: Rows, name: str) -> None:
        """A label that is new to the book is left to the model, unless that is known to take only the `values`."""
        if not self.values:
            return
        column, strangers = rows.columns[name], set(self.strangers or ())
        new = [cell for cell in column.unique().sort() if not self.knows(cell) and as_label(cell) not in strangers]
        if not new:
            return
        which = column.is_in(new).fill_null(False).to_numpy()
        if self.strangers is not None and not rows.accept_unseen:
            raise RowsError(
                f'Column "{name}" holds {quoted(map(as_label, new), most=5)}, which the fit never saw. '
                f"{nearest(as_label(new[0]), map(as_label, self.values))} Or give --unseen average, to leave such "
                "levels to the model.",
                np.flatnonzero(which).tolist(),
            )
        rows.remark(NeverSeen(f'a level of "{name}" that the fit never saw, left to the model'), which)

    def _value(self, cell: Cell, column: pl.Series) -> Any:
        text = MISSING if cell is None else as_label(cell)
        text = self.spellings.get(text, text)
        if cell is None and text == MISSING:
            return None
        if (at := self._find(text)) is not None:
            return self._known[at]
        if is_missing(text) and text not in self.spellings.values():
            return None
        try:
            return self._parsed(text)
        except ValueError as error:
            raise RowsError(
                f'Column "{self.name}" holds {quoted([text])}, where the model takes values of the type {self.holds}.',
                (column == cell).arg_true().to_list(),
            ) from error

    def _parsed(self, text: str) -> Any:
        import pandas as pd

        if self.holds == "text":
            return text
        text = text.strip()
        if self.holds in ("integer", "float"):
            return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
        if self.holds == "boolean":
            return bool(["no", "yes"].index(label_identity(text, yes_no=True)))
        if self.holds == "time":
            return datetime.time.fromisoformat(text)
        if self.holds == "interval":
            left, right = map(float, text[1:-1].split(","))
            closed = {"(]": "right", "[)": "left", "[]": "both"}.get(text[0] + text[-1], "neither")
            return pd.Interval(left, right, closed)
        # Only the year first is read, since 01/02/2024 is two different days.
        moment = pd.to_datetime(text, format="ISO8601")
        if self.holds == "date":
            return moment.date()
        zone = getattr(pd.Series(dtype=self.dtype).dtype, "tz", None)
        return moment.tz_convert(zone) if zone and moment.tz else moment.tz_localize(zone)

    @cached_property
    def _values(self) -> Memory:
        return Memory()

    @cached_property
    def _known(self) -> list[Any]:
        return [self._parsed(str(value)) if self.holds in _SPELT_OUT else value for value in self.values]

    @cached_property
    def _find(self) -> Callable[[str], int | None]:
        """The position among the `values`: as spelt, or else as the same label, or else as the same number."""
        texts = [as_label(value) for value in self.values]
        spelt, by_label = {text: at for at, text in enumerate(texts)}, label_finder(texts)
        by_value = {value: at for at, value in enumerate(self._known)}

        def find(text: str) -> int | None:
            if text in spelt or is_missing(text):
                return spelt.get(text)
            if (at := by_label(text)) is not None:
                return at
            try:
                return by_value.get(self._parsed(text))
            except ValueError:
                return None

        return find

    def _typed(self, series: Any) -> Any:
        """A pandas Series in the `dtype`, unless that would lose a value."""
        has_gaps = (self.has_gaps and not self.category) or series.isna().any()
        would_lose_gaps = has_gaps and self.dtype == self._numpy_type
        if self.holds == "integer" and (would_lose_gaps or not self._fit_integers(series)):
            return series.astype("float64")
        if self.dtype == "bool" and has_gaps:
            return series.astype(object)
        if self.dtype == "str":  # Before version 3, pandas would write a gap as the text "nan".
            return series.astype("str").where(series.notna())
        return series.astype(self.dtype)

    def _fit_integers(self, series: Any) -> bool:
        numbers, limits = series.dropna().to_numpy(dtype=np.float64), np.iinfo(self._numpy_type)
        return bool(((np.floor(numbers) == numbers) & (numbers >= limits.min) & (numbers <= limits.max)).all())

    @property
    def _numpy_type(self) -> str:
        """NumPy's type for an integer, whichever way pandas stores it."""
        found = re.search(r"u?int\d+", self.dtype.lower())
        return found[0] if found else "int64"


def is_missing(text: str) -> bool:
    return label_identity(text, yes_no=False) == MISSING
