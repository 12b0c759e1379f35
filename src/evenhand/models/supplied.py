"""Predictions that Evenhand did not make: the user's own model, or columns of the book."""

import itertools
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from evenhand.data.attributes import Attribute
from evenhand.data.columns import find_label
from evenhand.data.roles import option
from evenhand.data.rows import Rows
from evenhand.data.sample import Sample
from evenhand.data.text import MISSING, YES_WORDS
from evenhand.errors import InputError, require
from evenhand.models.stored import Stored
from evenhand.stats.estimates import Floats
from evenhand.wording import exact, listing, nearest, quoted


class Columns(Stored, tag="columns"):
    """A column of predictions for each group."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, role: str, given: Mapping[str, str], attribute: Attribute) -> "Columns":
        found = {find_label(attribute.labels, label): name for label, name in given.items()}
        if set(found) != set(range(len(attribute.labels))):
            raise InputError(
                f"{option(role)} needs one column for each group of {attribute.name}: {quoted(attribute.labels)}. "
                f"It was given for {quoted(given)}."
            )
        return cls(tuple(found[at] for at in range(len(found))))

    @property
    def inputs(self) -> dict[str, bool]:
        return dict.fromkeys(self.names, True)

    def predict(self, rows: Rows) -> Floats:
        return _checked(np.column_stack([rows.number(name) for name in self.names]), f"Columns {quoted(self.names)}")


class Outside(Stored, tag="outside model", dict=True):
    """A model of the user's. It is code, so it is not saved: whoever loads the correction brings it again.

    Attributes:
        columns: The columns that the model reads, each with the type that it had in the book.
        stand_ins: For each group, the values to give the protected columns. Empty for a model of the propensity.
        classes: For a model of the propensity, the position of each group among its outputs.
    """

    columns: dict[str, str]
    stand_ins: tuple[dict[str, str | float | None], ...]
    classes: tuple[int, ...]
    wants_pandas: bool

    @classmethod
    def of(cls, model: Any, sample: Sample, attribute: Attribute | None, *, propensity: bool = False) -> "Outside":
        """With no attribute, the model is only ever given rows as they are."""
        book = sample.book
        method = "predict_proba" if propensity else "predict"
        require(
            hasattr(model, method) or callable(model),
            "A model",
            f'"glm", "boosting", a function, or have {method}',
            model,
        )
        offered = (
            book.factors_beside(attribute) if attribute and propensity else [*book.roles.factors, *book.roles.protected]
        )
        names = _feature_names(model) or list(dict.fromkeys(offered))
        if absent := [name for name in names if name not in offered]:
            raise InputError(
                f'The model reads "{absent[0]}", which is not a factor here. {nearest(absent[0], offered)}'
            )
        outside = cls(
            {
                name: _type_name(book.table.dtype(book.table.find(name, "")), sample.rows.columns[name])
                for name in names
            },
            _stand_ins(sample, attribute) if attribute and not propensity else (),
            _classes(model, attribute) if attribute and propensity else (),
            wants_pandas=hasattr(model, method) or book.table.is_pandas,
        )
        outside.attach(model)
        return outside

    def attach(self, model: Any) -> None:
        vars(self)["model"] = model

    @property
    def inputs(self) -> dict[str, bool]:
        given = self.stand_ins[0] if self.stand_ins else {}
        return {name: kind in ("float", "integer") for name, kind in self.columns.items() if name not in given}

    def predict(self, rows: Rows) -> Floats:
        model = vars(self)["model"]
        if self.classes:
            chances = np.asarray(self._call(getattr(model, "predict_proba", model), rows, {}), dtype=np.float64)
            if chances.shape != (rows.size, len(self.classes)):
                raise InputError(f"The propensity model must give a column for each of {len(self.classes)} groups.")
            return _checked(chances[:, self.classes], "The propensity model")
        return _checked(np.column_stack([self._one_number(rows, values) for values in self.stand_ins]), "The model")

    def as_given(self, rows: Rows) -> Floats:
        """The prediction for each row as it is. It may be negative, as a score can."""
        predictions = self._one_number(rows, {})
        _checked(np.abs(predictions)[:, None], "The model")
        return predictions

    def _one_number(self, rows: Rows, values: Mapping[str, str | float | None]) -> Floats:
        model = vars(self)["model"]
        if hasattr(model, "predict_proba"):
            predictions = self._call(model.predict_proba, rows, values)[:, -1]
        else:
            predictions = self._call(getattr(model, "predict", model), rows, values)
        if np.size(np.asarray(predictions)) != rows.size:
            raise InputError("The model must give one number for each row.")
        return np.asarray(predictions, dtype=np.float64).ravel()

    def _call(self, function: Any, rows: Rows, values: Mapping[str, str | float | None]) -> Any:
        columns = {}
        for name, kind in self.columns.items():
            dtype = pl.Float64 if kind in ("float", "integer") else pl.String
            column = (
                pl.repeat(values[name], rows.size, dtype=dtype, eager=True) if name in values else rows.columns[name]
            )
            if kind == "boolean":
                column = column.str.to_lowercase().is_in(YES_WORDS)
            columns[name] = column.cast(pl.Int64) if kind == "integer" and (column % 1 == 0).all() else column
        frame = pl.DataFrame(columns)
        if not self.wants_pandas:
            return function(frame)
        # LightGBM and glum take text only as categories, and match them by name to those they were fitted on.
        as_categories = type(vars(self)["model"]).__module__.startswith(("lightgbm", "glum"))
        texts = [name for name, kind in self.columns.items() if kind == "text" and as_categories]
        return function(frame.to_pandas().astype(dict.fromkeys(texts, "category")))


def _feature_names(model: Any) -> list[str]:
    if hasattr(model, "feature_name"):
        return list(model.feature_name())
    if hasattr(model, "term_names_"):  # glum, whose terms are columns unless it was given a formula.
        return [] if model.formula else list(dict.fromkeys(model.term_names_))
    return [str(name) for name in getattr(model, "feature_names_in_", ())]


def _type_name(original: nw.dtypes.DType, column: pl.Series) -> str:
    if column.dtype.is_numeric():
        return "integer" if original.is_integer() else "float"
    return "boolean" if original == nw.Boolean else "text"


def _stand_ins(sample: Sample, attribute: Attribute) -> tuple[dict[str, str | float | None], ...]:
    """Each group's label, or for a band of numbers its middle value."""
    book, stand_ins = sample.book, {}
    for part in (known for known in book.attributes if len(known.columns) == 1 and known.name in attribute.columns):
        column, groups = sample.rows.columns[part.name], sample.groups(part)
        values: list[Any] = [None if label == MISSING else label for label in part.labels]
        if column.dtype.is_numeric():
            values = [column.filter(groups == at).quantile(0.5, "lower") for at in range(len(part.labels))]
        stand_ins[part.name] = values
    return tuple(
        {name: stand_ins[name][level] for name, level in zip(attribute.columns, cell, strict=True)}
        for cell in attribute.cells
    )


def _classes(model: Any, attribute: Attribute) -> tuple[int, ...]:
    classes = getattr(model, "classes_", attribute.labels)
    names = [exact(name) if isinstance(name, float) else str(name) for name in classes]
    found = [find_label(names, label) for label in attribute.labels]
    if None in found or len(names) != len(found):
        raise InputError(f"The propensity model knows {quoted(names)}, but the groups are {quoted(attribute.labels)}.")
    return tuple(at for at in found if at is not None)


def _checked(predictions: Floats, source: str) -> Floats:
    if (bad := ~(np.isfinite(predictions) & (predictions >= 0))).any():
        examples = listing(itertools.islice(dict.fromkeys(map(exact, predictions[bad][:100])), 3))
        raise InputError(f"{source} gave {examples} for {bad.any(axis=1).sum():,} rows. Each must be zero or more.")
    return predictions
