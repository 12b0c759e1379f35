"""The name and hash that a result records of its input."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any

from evenhand.engine.backends import fingerprint
from evenhand.errors import InputError
from evenhand.io.table import LINE, Table


class Provenance:
    """Starts to hash a table's files at once, beside other work. It may have those of `further` files, by role."""

    def __init__(self, table: Table, **further: Table) -> None:
        self._table, self._hashed = table, Future[str]()
        self._paths, self._further = table.paths, {role: Provenance(each) for role, each in further.items()}
        if table.paths:
            # An executor's thread would hold up the exit, after an error, until the last file was read.
            threading.Thread(target=_hash_into, args=(self._hashed, table.paths), daemon=True).start()

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that were read, which no output may replace."""
        return (*self._paths, *(path for each in self._further.values() for path in each.paths))

    @property
    def record(self) -> dict[str, Any]:
        return {**self._own_record, **{role: each.record for role, each in self._further.items()}}

    @cached_property
    def _own_record(self) -> dict[str, str | None]:
        if self._table.paths:
            encoding = {"encoding": self._table.encoding} if self._table.encoding else {}
            return {"name": self._table.title.strip('"'), "hash": f"sha256:{self._hashed.result()}", **encoding}
        return {"name": None, "hash": fingerprint(self._table.frame.drop(LINE, strict=False))}

    def __getstate__(self) -> dict[str, object]:
        return {"_own_record": self._own_record, "_paths": self._paths, "_further": self._further}


def _hash_into(hashed: Future[str], paths: Sequence[Path]) -> None:
    digest = hashlib.sha256()
    try:
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    except OSError as error:
        hashed.set_exception(InputError(f'Cannot read "{error.filename}": {error.strerror}.'))
    else:
        hashed.set_result(digest.hexdigest())
