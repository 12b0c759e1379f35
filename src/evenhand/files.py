"""Write a set of files whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from evenhand.errors import OutputError

Content = str | Callable[[Path], object]
"""A file's text, or a function that writes the file at the path it is given."""


def write_files(folder: Path, files: Mapping[str, Content | None], *, inputs: Iterable[Path] = ()) -> None:
    """Write `files` into `folder`. Each is finished under another name before any takes its place.

    A name with no content is removed, so that an earlier run's file is not taken for part of this one.
    """
    try:
        _refuse_overwriting([folder / name for name in files], list(inputs))
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".evenhand-") as drafts:
            for name, content in files.items():
                if content is not None:
                    _write(Path(drafts, name), content)
            for name, content in files.items():
                if content is None:
                    (folder / name).unlink(missing_ok=True)
                else:
                    Path(drafts, name).replace(folder / name)
    except OSError as error:
        raise OutputError(f'Cannot write into "{folder}": {error.strerror or error}.') from error


def _refuse_overwriting(targets: list[Path], inputs: list[Path]) -> None:
    for target in targets:
        if target.is_dir():
            raise OutputError(f'"{target}" is a folder. Move it, or write somewhere else with --out.')
        if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
            raise OutputError(f'"{target}" is an input of this run. Write somewhere else with --out.')


def _write(path: Path, content: Content) -> None:
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8", newline="\n")
    else:
        content(path)
    # Some file systems report a full disk only when the data is flushed.
    with path.open("rb+") as written:
        os.fsync(written.fileno())
