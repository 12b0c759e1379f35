"""Results that several steps need, each computed once."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")
_COMPUTING: dict[Hashable, "threading.RLock"] = {}


class Memory(dict[Hashable, object]):
    """A thread that asks for what another is computing waits for it."""

    def __call__(self, what: Hashable, compute: Callable[[], T]) -> T:
        if what not in self:
            with _COMPUTING.setdefault(place := (id(self), what), threading.RLock()):
                try:
                    if what not in self:
                        self[what] = compute()
                finally:
                    _COMPUTING.pop(place, None)
        return cast("T", self[what])
