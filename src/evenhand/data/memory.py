"""Results that several steps need, each computed once."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")


class Memory(dict[Hashable, object]):
    def __call__(self, what: Hashable, compute: Callable[[], T]) -> T:
        if what not in self:
            self[what] = compute()
        return cast("T", self[what])
