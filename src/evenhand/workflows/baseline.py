"""What changed since an earlier audit."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, require
from evenhand.findings import Finding
from evenhand.workflows.result import FORMAT, Result

_SUBJECT = ("check", "metric", "attribute", "group", "reference", "segment", "scenario")
_SETUP = ("input", "roles", "profile", "settings", "versions")


@dataclass(frozen=True)
class Baseline:
    """A saved audit."""

    name: str
    verdict: str
    stances: dict[str, str]
    setup: dict[str, Any]
    findings: list[Finding]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Baseline":
        require(isinstance(path, str | os.PathLike), "baseline", "the path of a result.json", path)
        path = Path(path, "result.json") if Path(path).is_dir() else Path(path)
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT or saved["command"] != "audit":
                raise InputError(
                    f'"{path.name}" is a result of {saved["command"]} in format {saved["format"]}. A baseline is a '
                    f"result of audit in format {FORMAT}."
                )
            findings = [Finding(**row) for row in saved["findings"]]
            return cls(
                path.name, saved["verdict"], dict(saved["stances"]), {part: saved[part] for part in _SETUP}, findings
            )
        except OSError as error:
            raise InputError(f'Cannot read "{path}": {error.strerror}.') from error
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f'"{path.name}" is not the whole result.json of an audit.') from error

    def changes(self, result: Result) -> dict[str, Any]:
        """Which parts of the set-up differ, and each judged finding that is new, gone or different."""
        now = json.loads(json.dumps(result.to_dict()))
        before, after = (
            {tuple(getattr(f, name) for name in _SUBJECT): f for f in findings if f.verdict}
            for findings in (self.findings, result.findings)
        )
        pairs = [(before.get(subject), after.get(subject)) for subject in after | before]
        changed = [[f and f.row() for f in pair] for pair in pairs if _differ(*pair)]
        return {
            "name": self.name,
            "verdict": self.verdict,
            "stances": self.stances,
            "differs": [part for part in _SETUP if _content(self.setup[part]) != _content(now[part])],
            "unchanged": len(pairs) - len(changed),
            "changed": [{"before": old, "after": new} for old, new in changed],
        }


def _content(part: Any) -> Any:
    """A file is the same under another name."""
    return {key: value for key, value in part.items() if key != "name"} if isinstance(part, dict) else part


def _differ(old: Finding | None, new: Finding | None) -> bool:
    if old is None or new is None or old.verdict != new.verdict:
        return True
    if old.estimate is None or new.estimate is None:
        return old.estimate != new.estimate
    return abs(old.estimate - new.estimate) > 1e-6 * max(abs(old.estimate), 1e-3)
