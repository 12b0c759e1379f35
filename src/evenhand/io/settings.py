"""Reads the TOML files in which users keep their settings, and holds settings to their forms."""

import json
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec

from evenhand.errors import InputError, require
from evenhand.io.decoding import read_text
from evenhand.wording import nearest

FORMAT = 1


def read_toml(path: Path) -> dict[str, Any]:
    """The settings in a file. Its `format`, which may be left out, must be one that this version reads."""
    try:
        settings = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f'"{path.name}" is not valid TOML: {error}.') from error
    if settings.get("format", FORMAT) != FORMAT:
        raise InputError(f'"{path.name}" has format {settings["format"]}, and this Evenhand reads format {FORMAT}.')
    return settings


def refuse_unknown(given: Iterable[str], known: Collection[str], place: str) -> None:
    """A misspelt key would otherwise leave its setting at the default, unnoticed."""
    for name in given:
        if name not in known:
            raise InputError(f'"{name}" is not a key of {place}. {nearest(name, known)}')


def converted(value: object, form: Any, name: str) -> Any:
    """A setting in its `form`: a type that is `Annotated` last with the words for it, which an error quotes."""
    try:
        return msgspec.convert(value, form)
    except msgspec.ValidationError:
        if isinstance(value, dict) and len(value) > 1:
            for entry in value.items():  # Show only the entry that is wrong.
                converted(dict([entry]), form, name)
        require(False, name, get_args(form)[-1], value)


def convert_fields(settings: Any) -> None:
    """Bring each `Annotated` field of a dataclass into its form. None stands for an empty table."""
    values = vars(settings)
    for spec in fields(settings):
        if values[spec.name] is None and spec.default_factory is not MISSING:
            values[spec.name] = spec.default_factory()
        elif get_origin(spec.type) is Annotated and values[spec.name] is not spec.default:
            values[spec.name] = converted(values[spec.name], spec.type, spec.name)


def as_toml(settings: Mapping[str, object]) -> str:
    """Settings that are texts, numbers, switches or lists of those, which JSON and TOML spell alike."""
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
