"""Finds the letters that no font of this machine can draw in a PDF, and numbers the words that they spell."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from evenhand.documents.blocks import Grid

_SPECIMENS = b"#set page(width: 3em, height: 3em, margin: 0pt)\n#json(bytes(sys.inputs.letters)).map(page).join()"
_NEVER_A_LETTER = "\U0010ffff"


def with_stand_ins(data: Any) -> tuple[Any, dict[str, str]]:
    """Nested data with `[word 1]` and so on for each run of letters that would be empty boxes, and those stand-ins.

    A number is short enough for a chart's label, where code points would be cut off and look alike again.
    """
    letters: set[str] = set()
    _each_text(data, letters.update)
    stand_ins: dict[str, str] = {}
    if not (missing := _undrawable(letters)):
        return data, stand_ins

    def stand_in(word: re.Match[str]) -> str:
        return stand_ins.setdefault(word[0], f"[word {len(stand_ins) + 1}]")

    words = re.compile(f"[{missing}]+")
    return _each_text(data, lambda text: words.sub(stand_in, text)), stand_ins


def key(stand_ins: Mapping[str, str]) -> Grid:
    """The table that says which letters each stand-in has."""
    rows = [
        (shown, unicodedata.name(word[0], ""), " ".join(f"U+{ord(letter):04X}" for letter in word))
        for word, shown in stand_ins.items()
    ]
    return Grid("What each number stands for", ("Printed as", "First letter", "Letters, in Unicode"), rows)


def _each_text(data: Any, change: Callable[[str], object]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, Mapping):
        return {name: _each_text(value, change) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(value, change) for value in data]
    return data


def _undrawable(letters: set[str]) -> str:
    """Typst does not say when it lacks a letter, so each is drawn and compared with the box that it draws then."""
    import typst

    doubtful = [letter for letter in sorted(letters) if not letter.isascii() and unicodedata.category(letter) != "Cs"]
    if not doubtful:
        return ""
    specimens = json.dumps([_NEVER_A_LETTER, *doubtful])
    box, *drawn = typst.compile(_SPECIMENS, format="svg", sys_inputs={"letters": specimens})
    return "".join(letter for letter, drawing in zip(doubtful, drawn, strict=True) if drawing == box)
