"""Folds batches of rows into small additive tables: the one reduction, for every back end.

Spark sends this module to its executors with the job, so it imports nothing of Evenhand's.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Array = np.ndarray[Any, Any]
Coded = tuple[Array, Array]
"""A code for each row, and the value that each code stands for."""
Table = tuple[list[Array], list[Array], list[Array], list[Array]]
"""For each cell that occurs: its keys, its sums with the count of rows first, and its least and greatest values."""
Kept = tuple[str | None, list[str]]
"""The column that marks the rows to keep, if not all are, and the columns to keep of them."""
T = TypeVar("T")

HOLDER = "holder"
NO_BIN = 204_800
"""The bin of a missing value, beyond every other."""
_TINY = 1e-15
"""Sizes under this share of the largest share a bin."""
_MOST_WAITING = 24 * 2**20
"""The bytes of chosen rows that may wait to be folded."""
_FEW_CELLS, _LANES = 16, 8
_FIRST_ROWS, _SELDOM, _SLOT_BITS = 2_000, 3, 14
"""Where a text is seldom among the first rows, others are likely to follow."""
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)


class LogScale(NamedTuple):
    """Bins of equal width in log size, mirrored for negatives and ordered like the values.

    They are counted from `largest`, so a change of currency moves nothing into another bin. With `starts`, the bins
    are joined into bands that start at those.
    """

    largest: float
    per_log_unit: int
    origin: float = 0.0
    starts: tuple[int, ...] | None = None

    def bins(self, values: Array) -> Coded:
        values = values - self.origin if self.origin else values
        steps = np.abs(values, dtype=np.float64)
        steps /= self.largest or 1.0
        np.log(np.maximum(steps, _TINY, out=steps), out=steps)
        steps *= self.per_log_unit
        steps += 35 * self.per_log_unit + 0.5
        # The steps are positive, so making integers of them rounds them down.
        if not values.min() > 0:
            steps = np.nan_to_num(steps * np.sign(values), nan=NO_BIN)
        codes, bins = _coded(steps.astype(np.intp))
        return codes, bins if self.starts is None else np.searchsorted(self.starts, bins, side="right")


class Digit(NamedTuple):
    """A column of codes from 0, or of numbers to cut at some `edges`. It has `size` levels after any `pooling`."""

    column: str
    size: int
    pooling: Array | None = None
    edges: tuple[float, ...] | None = None

    def codes(self, column: Any) -> Array:
        if self.edges is None:
            return _array(column) if self.pooling is None else self.pooling.take(_array(column))
        values, codes = _array(column, np.nan), np.zeros(len(column), np.uint8)
        for edge in self.edges:
            codes += (values >= edge).view(np.uint8)
        if column.null_count and self.size > len(self.edges) + 1:
            codes[np.isnan(values)] = self.size - 1
        return codes


class Key(NamedTuple):
    """The combinations of some `digits`, or else a `column`'s bins on a `scale`, or else its distinct values."""

    digits: tuple[int, ...] = ()
    column: str = ""
    scale: LogScale | None = None


class Spec(NamedTuple):
    """A `Query` in terms of a batch's columns. Products and positives give positions among the sums.

    With `weights`, the count of rows is followed by that count and each of the sums, times each weight in turn.
    """

    keys: tuple[Key, ...]
    where: str | None
    sums: tuple[str, ...]
    ends: tuple[str, ...]
    per_holder: bool
    products: tuple[tuple[int, int], ...]
    positives: tuple[int, ...]
    sizes: LogScale | None
    heads: bool
    most: int | None
    weights: tuple[str, ...] = ()

    def columns(self, digits: Sequence[Digit]) -> list[str]:
        """Those that it reads in the rows that it chooses."""
        keys = [name for key in self.keys for name in [digits[at].column for at in key.digits] or [key.column]]
        return [*keys, *self.sums, *self.ends, *self.weights, *([HOLDER] if self.per_holder else [])]


class Fold:
    """The tables of some specs, so far. One with more cells than it may have is None.

    The rows that meet a condition may be few, as those with a claim are. So they wait until they fill a batch.
    """

    def __init__(self, specs: Sequence[Spec], digits: Sequence[Digit]) -> None:
        self._specs, self._digits = specs, digits
        self._parts: list[list[Table] | None] = [[] for _ in specs]
        self._members: dict[str | None, list[int]] = {}
        self._reads: dict[str | None, dict[str, None]] = {}
        for at, spec in enumerate(specs):
            self._members.setdefault(spec.where, []).append(at)
            self._reads.setdefault(spec.where, {}).update(dict.fromkeys(spec.columns(digits)))
        self._waiting: dict[str, list[Any]] = {where: [] for where in self._members if where is not None}

    def add(self, rows: Any) -> None:
        """Take in an Arrow batch. Where there are holders, it has all the rows of each, side by side."""
        whole = _Batch(rows, self._digits)
        for where in self._members:
            if where is None or rows[where].true_count == len(rows):
                self._fold(where, whole)
            elif rows[where].true_count:
                self._waiting[where].append(whole.chosen(where, list(self._reads[where]) or [where]))
                if sum(part.nbytes for part in self._waiting[where]) > _MOST_WAITING / len(self._waiting):
                    self._fold_waiting(where)

    def absorb(self, tables: Sequence[Table | None]) -> None:
        """Take in the `tables` of other rows."""
        for at, table in enumerate(tables):
            if table is None:
                self._parts[at] = None
            else:
                self._keep(at, table)

    def tables(self) -> list[Table | None]:
        for where in self._waiting:
            self._fold_waiting(where)
        for at in range(len(self._specs)):
            self._compact(at)
        return [None if parts is None else parts[0] if parts else ([], [], [], []) for parts in self._parts]

    def _fold_waiting(self, where: str) -> None:
        if parts := self._waiting[where]:
            self._waiting[where] = []
            self._fold(where, _Batch(_joined(parts), self._digits))

    def _fold(self, where: str | None, batch: "_Batch") -> None:
        # Figures are summed before they are checked, so some may be infinite.
        with np.errstate(all="ignore"):
            for at in self._members[where]:
                if self._parts[at] is not None:
                    self._keep(at, batch.table(self._specs[at]))

    def _keep(self, at: int, table: Table) -> None:
        parts = self._parts[at]
        if parts is not None and _length(table):
            parts.append(table)
            cells = sum(map(_length, parts))
            if cells > min(2 * _length(parts[0]) + 2_000, 2 * (self._specs[at].most or cells)) or len(parts) > 50:
                self._compact(at)

    def _compact(self, at: int) -> None:
        if parts := self._parts[at]:
            keys, sums, least, most = (
                [*map(np.concatenate, zip(*each, strict=True))] for each in zip(*parts, strict=True)
            )
            with np.errstate(all="ignore"):
                table = reduced([_coded(key) for key in keys], sums, least, most)
            self._parts[at] = [table] if _length(table) <= (self._specs[at].most or np.inf) else None


def whole_holders(batches: Iterable[Any]) -> Iterator[Any]:
    """Batches in which each holder's rows lie side by side, cut again so that no holder is in two."""
    rest = None
    for batch in batches:
        if len(batch):
            batch = batch if rest is None else _joined([rest, batch])
            holders = _holders(batch)
            last = int(np.searchsorted(holders, holders[-1]))
            rest = batch.slice(last)
            yield batch.slice(0, last)
    if rest is not None:
        yield rest


class _Rows(NamedTuple):
    """The rows of one table, before they are added up. A holder's lie side by side."""

    length: int
    keys: list[Coded]
    sums: list[Array]
    least: list[Array]
    most: list[Array]
    holder: Array | None
    weights: list[Array]

    def by_holder(self) -> "_Rows":
        """One row for each holder in each cell, with the mean of any weights."""
        assert self.holder is not None
        pair = self.holder
        if self.keys:
            cell, size, _ = _cells(self.keys)
            pair = pair * size + cell
        # The rows are in order of their holder already, and a merging sort makes use of that.
        order = np.argsort(pair, kind="stable")
        starts = np.flatnonzero(np.diff(pair[order], prepend=-1))
        first = order[starts]
        sums, least, most, weights = (
            [function.reduceat(values[order], starts) for values in columns]
            for function, columns in (
                (np.add, self.sums),
                (np.fmin, self.least),
                (np.fmax, self.most),
                (np.add, self.weights),
            )
        )
        weights = [total / np.diff(starts, append=len(order)) for total in weights]
        keys = [(codes[first], values) for codes, values in self.keys]
        return _Rows(len(first), keys, sums, least, most, self.holder[first], weights)

    @property
    def heads(self) -> Array | int:
        """Each row's part of a person, or the number of rows if each is one."""
        return self.length if self.holder is None else 1 / np.bincount(self.holder)[self.holder]


class _Batch:
    """Some rows. Each column is coded once, however many tables need it."""

    def __init__(self, rows: Any, digits: Sequence[Digit]) -> None:
        self._rows, self._digits = rows, digits
        self._known: dict[Hashable, object] = {}

    def chosen(self, where: str, names: Sequence[str]) -> Any:
        """Some columns in the rows that meet a condition."""
        # Arrow cannot pick from texts that are held as views.
        columns = {name: self._once((name, "plain"), partial(_without_views, self._rows[name])) for name in names}
        return pa.record_batch(columns).filter(self._rows[where])

    def table(self, spec: Spec) -> Table:
        if not len(self._rows):
            return [], [], [], []
        # Flags are far quicker to count as they are, where nothing else is done with them.
        is_plain = not (spec.keys or spec.per_holder or spec.products or spec.sizes)
        sums = [self._column(name) if is_plain else self._floats(name) for name in spec.sums]
        ends = [self._column(name, np.nan) for name in spec.ends]
        holder = self._once(HOLDER, lambda: _holders(self._rows)) if spec.per_holder else None
        weights = [self._floats(name) for name in spec.weights]
        rows = _Rows(len(self._rows), [self._key(key) for key in spec.keys], sums, ends, ends, holder, weights)
        if spec.per_holder:
            rows = rows.by_holder()
        keys, sums = rows.keys, rows.sums
        if scale := spec.sizes:
            find = partial(scale.bins, sums[0])
            keys = [*keys, find() if spec.per_holder else self._once((spec.sums[0], scale), find)]
        added: list[Array | int] = [rows.length, *sums, *(sums[one] * sums[other] for one, other in spec.products)]
        added += [sums[at] > 0 for at in spec.positives]
        added += [rows.heads] if spec.heads else []
        if rows.weights:
            added[1:] = [
                weight if isinstance(each, int) else weight * each for each in added for weight in rows.weights
            ]
        return reduced(keys, added, rows.least, rows.most)

    def _once(self, what: Hashable, compute: Callable[[], T]) -> T:
        if what not in self._known:
            self._known[what] = compute()
        return cast("T", self._known[what])

    def _column(self, name: str, missing: float = 0) -> Array:
        column = self._rows[name]
        return self._once((name, column.null_count and missing), lambda: _array(column, missing))

    def _floats(self, name: str) -> Array:
        return self._once((name, "floats"), lambda: self._column(name).astype(np.float64, copy=False))

    def _key(self, key: Key) -> Coded:
        if scale := key.scale:
            return self._once(key, lambda: scale.bins(self._column(key.column, np.nan)))
        if key.column:
            return self._once(key, lambda: _distinct(self._rows[key.column]))
        size = math.prod(self._digits[at].size for at in key.digits)
        # Narrow numbers are several times quicker to multiply.
        width = np.uint16 if size < 2**16 else np.intp
        cell = self._digit(key.digits[0], width)
        for at in key.digits[1:]:
            cell = cell * width(self._digits[at].size) + self._digit(at, width)
        return _numbered(cell.astype(np.intp, copy=False), size)

    def _digit(self, at: int, width: type[np.integer[Any]]) -> Array:
        digit = self._digits[at]
        return self._once((at, np.dtype(width)), lambda: digit.codes(self._rows[digit.column]).astype(width))


def reduced(keys: Sequence[Coded], sums: Sequence[Array | int], least: Sequence[Array], most: Sequence[Array]) -> Table:
    """Add up rows by their keys. The first of the sums is positive, or is the number of rows, to count them."""
    if not keys:
        added: list[Array] = [np.array([_total(values)], np.float64) for values in sums]
        lowest, highest = (
            [np.array([f.reduce(v)], np.float64) for v in side] for f, side in ((np.fmin, least), (np.fmax, most))
        )
        return [], added, lowest, highest
    cell, size, keys_at = _cells(keys)
    lanes = _LANES if size <= _FEW_CELLS and len(sums) > 2 else 1
    # Each addition to a slot must wait for the last, so a few cells get several slots each.
    slot = cell + np.resize(np.arange(lanes * 1024) % lanes * size, len(cell)) if lanes > 1 else cell
    # One column may be asked for under two names.
    counted = {id(values): np.zeros(size * lanes) for values in sums}
    for at, values in {id(values): values for values in sums}.items():
        np.add.at(counted[at], slot, 1.0 if isinstance(values, int) else values.astype(np.float64, copy=False))
    added = [counted[id(values)].reshape(lanes, size).sum(axis=0) for values in sums]
    held = np.flatnonzero(added[0] != 0)
    lowest, highest = (
        [_extreme(extreme, cell, values, size)[held] for values in side]
        for extreme, side in ((np.fmin, least), (np.fmax, most))
    )
    return keys_at(held), [values[held] for values in added], lowest, highest


def _total(values: Array | int) -> float:
    is_flags = not isinstance(values, int) and values.dtype == np.bool_
    return float(np.count_nonzero(values) if is_flags else np.sum(values, dtype=np.float64))


def _cells(keys: Sequence[Coded]) -> tuple[Array, int, Callable[[Array], list[Array]]]:
    """Each row's cell, the number of cells, and what gives the keys of some."""
    *leading, (codes, values) = keys
    if not leading:
        return codes, len(values), lambda cells: [values[cells]]
    outer, size, keys_at = _cells(leading)
    cell, numbers = _numbered(outer * np.intp(len(values)) + codes, size * len(values))

    def both(cells: Array) -> list[Array]:
        first, last = np.divmod(numbers[cells], len(values))
        return [*keys_at(first), values[last]]

    return cell, len(numbers), both


def _numbered(cell: Array, size: int) -> Coded:
    return (cell, np.arange(size)) if _is_dense(size, cell) else _coded(cell)


def _coded(keys: Array) -> Coded:
    """Numbers keep their order, with NaN last. Not every code need occur."""
    if keys.dtype == object:
        known: dict[object, int] = {}
        return np.array([known.setdefault(key, len(known)) for key in keys.tolist()]), np.array(list(known), object)
    if keys.dtype.kind == "i":
        least, most = int(keys.min()), int(keys.max())
        if _is_dense(most - least, keys):
            return keys - least, np.arange(least, most + 1)
    values, codes = np.unique(keys, return_inverse=True)
    return codes, values


def _is_dense(cells: int, rows: Array) -> bool:
    """Whether a slot for every cell is quicker than sorting the rows."""
    return cells <= 4 * len(rows) + 1_000


def _distinct(column: Any) -> Coded:
    if str(column.type) == "string_view" and (found := _few_texts(column)):
        return found
    encoded = column.dictionary_encode()
    values = encoded.dictionary
    is_number = pa.types.is_floating(values.type)
    listed = _array(values) if is_number else np.array(values.to_pylist(), object)
    return _array(encoded.indices).astype(np.intp), listed


def _few_texts(column: Any) -> Coded | None:
    """The codes of texts that all repeat those of the first rows, in a third of the time that hashing them takes.

    Arrow holds each text as a view of two words, and equal views are equal texts.
    """
    views = np.frombuffer(column.buffers()[1], np.uint64).reshape(-1, 2)[column.offset :][: len(column)]

    def slots(some: Array) -> Array:
        mixed: Array = some[:, 0] * _MIXERS[0]
        mixed += some[:, 1] * _MIXERS[1]
        mixed >>= 64 - _SLOT_BITS
        return mixed.view(np.intp)

    used, first, counts = np.unique(slots(views[:_FIRST_ROWS]), return_index=True, return_counts=True)
    if counts.min() < _SELDOM:
        return None
    position = np.zeros(2**_SLOT_BITS, np.intp)
    position[used] = np.arange(len(used))
    codes, texts = position.take(slots(views)), [column[at].as_py() for at in first.tolist()]
    is_exact = len(set(texts)) == len(texts) and np.array_equal(views[first].take(codes, axis=0), views)
    return (codes, np.array(texts, object)) if is_exact else None


def _holders(rows: Any) -> Array:
    column = rows[HOLDER]
    return np.append(0, np.cumsum(_array(pc.not_equal(column[1:], column[:-1]))))


def _extreme(function: np.ufunc, cell: Array, values: Array, size: int) -> Array:
    found = np.full(size, np.nan)
    function.at(found, cell, values.astype(np.float64, copy=False))
    return found


def _joined(batches: Sequence[Any]) -> Any:
    # A cluster's PyArrow may be too old for `concat_batches`.
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]


def _without_views(column: Any) -> Any:
    return column.cast(pa.large_string()) if str(column.type) == "string_view" else column


def _array(column: Any, missing: float = 0) -> Array:
    """Numbers or flags as they lie in memory. PyArrow's own `to_numpy` would import pandas."""
    if not len(column):
        return np.zeros(0, np.int8)
    is_flags = pa.types.is_boolean(column.type)
    if not is_flags and not pa.types.is_integer(column.type):
        column = column.cast(pa.float64(), safe=False)
    known, data = column.buffers()
    start, end = column.offset, column.offset + len(column)

    def bits(buffer: Any) -> Array:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), count=end, bitorder="little")[start:].view(np.bool_)

    values = bits(data) if is_flags else np.frombuffer(data, str(column.type), end)[start:]
    return np.where(bits(known), values, missing) if column.null_count else values


def _length(table: Table) -> int:
    return len(table[1][0]) if table[1] else 0
