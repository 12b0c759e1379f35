"""The name and hash that a result records of its input."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from evenhand.data.table import LINE, Table
from evenhand.engine.backends import fingerprint
from evenhand.errors import InputError


def describing(table: Table) -> Callable[[], dict[str, str | None]]:
    """Start to hash a table's files, beside other work. The function returned waits for the answer."""
    if not table.paths:
        return lambda: {"name": None, "hash": fingerprint(table.frame.drop(LINE, strict=False))}
    hashed: Future[str] = Future()
    # An executor's thread would hold up the exit, after an error, until the last file was read.
    threading.Thread(target=_hash_into, args=(hashed, table.paths), daemon=True).start()
    return lambda: {"name": table.title.strip('"'), "hash": f"sha256:{hashed.result()}"}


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
