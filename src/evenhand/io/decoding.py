"""Turns a user's file into text. Every text file, whatever it holds, is opened here."""

import gzip
import io
import re
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from evenhand.errors import InputError

_BLOCK = 1 << 18
_WORD = re.compile(rb"[^\0-@]+")
"""Bytes between spaces, digits and separators."""


def open_bytes(path: Path) -> BinaryIO:
    return cast("BinaryIO", gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def detect_encoding(file: BinaryIO, title: str) -> str:
    """Python's name for the encoding of some bytes, as the detector gives it."""
    found = chardet.detect(
        _sample(file), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, compat_names=False
    )
    if found["encoding"] is None:
        raise InputError(f"{title} does not hold text. Check that it is the right file, with the right ending.")
    return found["encoding"]


def open_text(path: Path, encoding: str | None = None) -> io.TextIOWrapper:
    """The file as text, in the encoding given or else in the one detected. Its `encoding` says which."""
    with open_bytes(path) as file:
        encoding = encoding or detect_encoding(file, f'"{path.name}"')
    return io.TextIOWrapper(open_bytes(path), encoding)


def read_text(path: Path) -> str:
    """The whole text of a small file, such as a config."""
    try:
        with open_text(path) as text:
            return text.read()
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from error
    except UnicodeError as error:
        raise InputError(f'"{path.name}" is not all in one encoding ({error}). Save it as UTF-8.') from error


def _sample(file: BinaryIO) -> bytes:
    """The first words that are not plain ASCII, each once.

    A book may not fit in memory, and is mostly figures and repeats, which drown what the detector goes by.
    """
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        if b"\0" in block:
            return block  # Its signs are not single bytes, so it cannot be cut into words.
        if not block.isascii():
            return b"\t".join(word for word in dict.fromkeys(_WORD.findall(block)) if not word.isascii())
    return b""
