"""Charts as SVG, in the one style that they share."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from evenhand.documents import vega

INK, MUTED, RULE, ACCENT = "#1c2733", "#5b6773", "#dfe4e9", "#1f4e79"
TONES = {"flagged": "#b3261e", "within_tolerance": "#1b6b44", "inconclusive": "#8a6100", "not_assessed": MUTED}
_STYLE = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "labelColor": MUTED,
        "titleColor": MUTED,
        "titleFontWeight": "normal",
        "labelFontSize": 11,
        "titleFontSize": 11.5,
        "gridColor": "#eef1f4",
        "domainColor": RULE,
        "tickColor": RULE,
    },
    "text": {"color": INK, "fontSize": 11.5, "lineBreak": "\n"},
    "title": {"color": INK, "fontSize": 12, "anchor": "start", "frame": "group", "limit": 300},
}
_draw: Callable[[dict[str, Any]], str] = vega.draw
_DRAWING = threading.Lock()


def to_svg(spec: Mapping[str, Any]) -> str:
    with _DRAWING:
        return _draw({**spec, "config": _STYLE})


@contextmanager
def drawing_apart() -> Iterator[None]:
    """Draw in a second process, which starts now.

    Vega takes a third of a second to start, and holds Python's lock as it works, so a thread could not hide that.
    """
    global _draw
    command = [sys.executable, "-P", vega.__file__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    _draw = partial(_ask, process)
    try:
        yield
    finally:
        _draw = vega.draw
        process.kill()
        process.communicate()


def _ask(process: "subprocess.Popen[str]", spec: dict[str, Any]) -> str:
    assert process.stdin is not None
    assert process.stdout is not None
    # That the process has ended is told below. It must not be taken for a reader who closed our own output.
    with suppress(BrokenPipeError):
        print(json.dumps(spec), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"The process that draws the charts ended with status {process.wait()}.")
    return str(json.loads(answer))
