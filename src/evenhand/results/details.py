"""What is particular to one job's result, and is not a finding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

from evenhand.results.findings import Finding


@dataclass(frozen=True)
class Details(Mapping[str, Any]):
    """Each job has a subclass. Its fields are the keys of the JSON, and one that is `optional` may be absent.

    By attribute a value has its type, and by key it is as the JSON holds it.
    """

    def __iter__(self) -> Iterator[str]:
        return iter(_keys(self))

    def __len__(self) -> int:
        return len(_keys(self))

    def __getitem__(self, key: str) -> Any:
        if key not in _keys(self):
            raise KeyError(key)
        return as_json(getattr(self, key))

    def __or__(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, **changes)


def optional() -> Any:
    """A field that the JSON leaves out while it is None."""
    return field(default=None, metadata={"optional": True})


def _keys(record: Any) -> list[str]:
    return [each.name for each in fields(record) if not each.metadata or getattr(record, each.name) is not None]


def as_json(value: object) -> Any:
    """A value as plain dictionaries and lists."""
    if isinstance(value, Finding):
        return value.row()
    if is_dataclass(value):
        return {key: as_json(getattr(value, key)) for key in _keys(value)}
    if isinstance(value, Mapping):
        return {key: as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(part) for part in value]
    return value
