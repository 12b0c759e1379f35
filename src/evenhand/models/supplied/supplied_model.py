"""A model of the user's, with the columns that it takes."""

import itertools
from collections.abc import Mapping
from typing import Any, Literal, Self

import msgspec
import numpy as np
import polars as pl

from evenhand.book.rows import Rows
from evenhand.errors import InputError
from evenhand.models.stored import Stored, expect
from evenhand.models.supplied import libraries
from evenhand.models.supplied.column_types import Cell, ColumnType
from evenhand.stats.estimates import Floats
from evenhand.wording import amount, exact, listing

_PLAIN_TYPES = {"float": "float64", "integer": "int64", "boolean": "bool", "text": "str"}


class SuppliedModel(Stored, tag="outside model", dict=True):
    """A model of the user's. It is code, so it is not saved: whoever loads the correction brings it again.

    Attributes:
        columns: The columns that the model reads, under Evenhand's names. A file may give just the kind of each.
        stand_ins: For each group, the values to give the protected columns. Empty for a model of the propensity.
        classes: For a model of the propensity, the position of each group among its outputs.
        order: The model's names for all that it is given. Any that are not `columns` it drops, and they are filled.
        positive: Which outputs of a classifier add up to its prediction.
        scale: What its predictions are multiplied by.
        probes: Some made-up rows, by which it can be told from another model.
        signature: A mean of its predictions for those.
    """

    columns: dict[str, ColumnType | Literal["float", "integer", "boolean", "text"]]
    stand_ins: tuple[dict[str, Cell], ...]
    classes: tuple[int, ...]
    wants_pandas: bool
    wants_array: bool = False
    order: tuple[str, ...] = ()
    positive: tuple[int, ...] = (-1,)
    scale: float = 1.0
    probes: dict[str, tuple[Cell, ...]] = msgspec.field(default_factory=dict)
    signature: float | None = None

    def __post_init__(self) -> None:
        expect(len({frozenset(values) for values in self.stand_ins}) <= 1, "a group has no value for the model")
        expect(sorted(self.classes) == list(range(len(self.classes))), "a group has no output of the model")

    def attach(self, model: Any) -> Self:
        vars(self)["model"] = libraries.owner(model)
        return self

    def but(self, **changes: Any) -> Self:
        """The same model, taken in another way."""
        return self._like(msgspec.structs.replace(self, **changes), self.notes)

    def noting(self, *notes: str) -> Self:
        return self._like(msgspec.structs.replace(self), (*self.notes, *notes))

    def _like(self, other: Self, notes: tuple[str, ...]) -> Self:
        vars(other)["notes"] = notes
        return other.attach(self.model)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know of how the model was taken. They are about one book, and are not saved."""
        return tuple(vars(self).get("notes", ()))

    @property
    def model(self) -> Any:
        return vars(self)["model"]

    @property
    def option(self) -> str:
        """The keyword under which a correction takes it."""
        return "propensity" if self.classes else "model"

    @property
    def group_count(self) -> int:
        return len(self.classes or self.stand_ins)

    @property
    def types(self) -> dict[str, ColumnType]:
        return {
            name: kind if isinstance(kind, ColumnType) else self._plain_type(name, kind)
            for name, kind in self.columns.items()
        }

    @property
    def inputs(self) -> dict[str, bool]:
        given = self.stand_ins[0] if self.stand_ins else {}
        return {name: kind.is_number for name, kind in self.types.items() if name not in given}

    def predict(self, rows: Rows) -> Floats:
        """A column for each group: its chance, or the loss as if every row were in it."""
        types = self.types
        for name in self.inputs:
            types[name].note_new_labels(rows, name)
        if self.classes:
            return checked(self._chances(self.outputs(rows)), "The propensity model")
        return checked(self.as_each_group(rows), "The model")

    def as_each_group(self, rows: Rows) -> Floats:
        """A column for each group: the prediction as if every row were in it."""
        shared = self._converted({name: rows.columns[name] for name in self.inputs})
        predictions = np.empty((rows.size, len(self.stand_ins)))
        for group, values in enumerate(self.stand_ins):
            own = {name: self._series(name, [values[name]]).new_from_index(0, rows.size) for name in values}
            predictions[:, group] = self._one_number(self._call(shared | self._converted(own), rows.size))
        return predictions * self.scale

    def as_given(self, rows: Rows) -> Floats:
        """The prediction for each row as it is. It may be negative, as a score can."""
        return self._one_number(self.outputs(rows)) * self.scale

    def outputs(self, rows: Rows, filler: float = 0.0) -> Floats:
        """For each row as it is, a column for each class, or just one."""
        return self._call(self._converted({name: rows.columns[name] for name in self.columns}), rows.size, filler)

    def measured_signature(self) -> float:
        size = max(map(len, self.probes.values()), default=1)
        probes = Rows(size, {name: self._series(name, list(cells)) for name, cells in self.probes.items()})
        predictions = self.predict(probes).ravel()
        # Unequal weights tell apart models that give the same figures to other rows or groups.
        return float(np.average(predictions, weights=np.arange(1, len(predictions) + 1) ** 2))

    def refuse_another_model(self) -> None:
        if self.signature is not None and not np.isclose(found := self.measured_signature(), self.signature, 1e-5, 0):
            raise InputError(
                f"What was given as {self.option}= is not what the correction was fitted with. For some trial "
                f"rows it gives {amount(found, 6)} on average, and that gave {amount(self.signature, 6)}. Give the "
                "same model, or fit the correction again."
            )

    def _series(self, name: str, cells: list[Cell]) -> pl.Series:
        return pl.Series(cells, dtype=pl.Float64 if self.types[name].is_number else pl.String)

    def _plain_type(self, name: str, kind: Literal["float", "integer", "boolean", "text"]) -> ColumnType:
        is_category = kind == "text" and "model" in vars(self) and libraries.takes_no_text(self.model)
        category: Any = "unordered" if is_category else None
        return ColumnType(name, kind in ("float", "integer"), kind, _PLAIN_TYPES[kind], category=category)

    def _converted(self, columns: Mapping[str, pl.Series]) -> dict[str, Any]:
        types = self.types
        convert = ColumnType.as_pandas if self.wants_pandas else ColumnType.as_polars
        return {types[name].name: convert(types[name], column) for name, column in columns.items()}

    def _call(self, columns: Mapping[str, Any], size: int, filler: float = 0.0) -> Floats:
        import pandas as pd

        given = {
            name: columns[name] if name in columns else np.full(size, filler) for name in self.order or self.columns
        }
        frame = pd.DataFrame(given, index=pd.RangeIndex(size)) if self.wants_pandas else pl.DataFrame(given)
        types = listing((f'"{name}" ({frame[name].dtype})' for name in columns), most=12)
        try:
            answer = libraries.call(self.model, frame.to_numpy() if self.wants_array else frame)
        except Exception as error:
            library = "pandas" if self.wants_pandas else "Polars"
            raise InputError(
                f"The model failed on a {library} frame of {types}. It must read only factors and protected "
                f"attributes, as the book holds them. {type(error).__name__}: {' '.join(str(error).split())[:300]}"
            ) from error
        return _as_numbers(answer, size)

    def _one_number(self, outputs: Floats) -> Floats:
        return outputs[:, 0] if outputs.shape[1] == 1 else np.asarray(outputs[:, self.positive].sum(axis=1))

    def _chances(self, outputs: Floats) -> Floats:
        if outputs.shape[1] == 1 and len(self.classes) == 2:
            outputs = np.hstack([1 - outputs, outputs])
        if outputs.shape[1] != len(self.classes):
            raise InputError(f"The propensity model must give a column for each of {len(self.classes)} groups.")
        return outputs[:, self.classes]


def _as_numbers(answer: Any, size: int) -> Floats:
    try:
        outputs = np.asarray(answer, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model must give numbers, such as the chance of a class: {error}.") from error
    if outputs.shape[:1] != (size,) or outputs.ndim > 2:
        raise InputError(
            f"The model must give one number for each row. For {size:,} rows its shape was {outputs.shape}."
        )
    outputs = outputs.reshape(size, -1)
    _refuse(outputs, ~np.isfinite(outputs), "The model", "a finite number")
    return outputs


def checked(predictions: Floats, source: str) -> Floats:
    _refuse(predictions, ~(np.isfinite(predictions) & (predictions >= 0)), source, "zero or more")
    return predictions


def _refuse(predictions: Floats, bad: Any, source: str, wanted: str) -> None:
    if bad.any():
        examples = listing(itertools.islice(dict.fromkeys(map(exact, predictions[bad][:100])), 3))
        raise InputError(f"{source} gave {examples} for {bad.any(axis=1).sum():,} rows. Each must be {wanted}.")
