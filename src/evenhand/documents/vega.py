"""Draws a Vega-Lite specification. Run as a script, it answers each line of JSON with the drawing, as another."""

import json
import signal
import sys
from typing import Any

_REHEARSAL = {
    "data": {"values": [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]},
    "encoding": {"x": {"field": "x", "type": "quantitative"}, "y": {"field": "y", "type": "ordinal"}},
    "layer": [{"mark": "rule"}, {"mark": "point"}, {"mark": "text", "encoding": {"text": {"field": "y"}}}],
}


def draw(spec: dict[str, Any]) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


if __name__ == "__main__":
    # Ctrl-C is for the command, which then ends this process. If that is killed, the end of the input does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    draw(_REHEARSAL)
    for line in sys.stdin:
        print(json.dumps(draw(json.loads(line))), flush=True)
