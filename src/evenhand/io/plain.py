"""Options as plain Python values, which compare, print and save alike whichever library made them."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, also inside a list or a table. Anything else stays the same object."""
    if isinstance(value, np.generic | np.ndarray):
        # Of the widest floats `tolist` makes no Python number.
        return value.astype(float).tolist() if value.dtype.kind == "f" else value.tolist()
    if isinstance(value, Mapping) and _holds_numpy(value):
        return {plain(name): plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple) and _holds_numpy(value):
        return [plain(part) for part in value]
    return value


def plain_options(job: Callable[P, T]) -> Callable[P, T]:
    """A job that is given its arguments `plain`."""

    @wraps(job)
    def run(*arguments: Any, **options: Any) -> T:
        return job(*map(plain, arguments), **{name: plain(value) for name, value in options.items()})

    return run


def _holds_numpy(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_numpy, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return any(map(_holds_numpy, value))
    return isinstance(value, np.generic | np.ndarray)
