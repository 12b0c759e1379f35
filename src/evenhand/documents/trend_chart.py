"""A ratio period by period."""

from collections.abc import Sequence

from evenhand.documents.charts import Spec, Tolerance, log_axis, marks_of, number
from evenhand.documents.drawing import MUTED
from evenhand.results.findings import Finding


def trend_plot(periods: Sequence[Finding], so_far: Finding | None, axis: str, limit: Tolerance | None) -> Spec:
    """Each period's ratio and interval on a log scale, and last that of all of them `so_far`."""
    rows = [(finding.where[0].label, finding) for finding in periods]
    rows += [("So far", so_far)] if so_far and so_far.estimate is not None else []
    y, inside = log_axis([finding for _, finding in rows], axis)
    data = [{"label": text, **marks_of(finding, inside)} for text, finding in rows]
    x = {"x": {"field": "label", "type": "ordinal", "sort": None, "title": None, "axis": {"labelAngle": -45}}}
    colour = {"color": {"field": "colour", "scale": None}}
    layers = [
        {"data": {"values": [{"y": 1}]}, "mark": {"type": "rule", "color": MUTED}, "encoding": {"y": number("y", **y)}},
        {
            "mark": {"type": "rule", "strokeWidth": 2},
            "encoding": {"y": number("low", **y), "y2": {"field": "high"}, **x, **colour},
        },
        {
            "mark": {"type": "point", "filled": True, "size": 75, "opacity": 1},
            "encoding": {"y": number("estimate", **y), "shape": {"field": "shape", "scale": None}, **x, **colour},
        },
    ]
    if limit:
        band = {"values": [{"from": inside(limit.min), "to": inside(limit.max)}]}
        encoding = {"y": number("from", **y), "y2": {"field": "to"}}
        layers.insert(0, {"data": band, "mark": {"type": "rect", "color": "#e4edf5"}, "encoding": encoding})
    return {"data": {"values": data}, "width": min(560, 80 * len(rows)), "height": 220, "layer": layers}
