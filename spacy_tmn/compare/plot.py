"""The comparison as a picture: every system's accuracy, and the two sweeps."""

from pathlib import Path
from typing import Any

from ..errors import import_extra
from .systems import HOPS, REFERENCE, TOPIC_COUNTS

_SWEEPS = {
    "hops": {"tmn": {n: f"tmn-h{n}" for n in HOPS}},
    "topics": {name: {k: f"{name}-k{k}" for k in TOPIC_COUNTS} for name in ("tmn", "cnn-tewe")},
}
_OURS, _OTHER = "#d55e00", "#0072b2"


def plot(report: dict[str, Any], path: Path) -> None:
    systems = report["systems"]
    measure = "exact match" if report["multi_label"] else "accuracy"
    measure = f"{measure} on {report['split']}, %"
    sweeps = {}
    for axis, lines in _SWEEPS.items():
        found = {
            line: {x: systems[name] for x, name in names.items() if name in systems}
            for line, names in lines.items()
        }
        if drawn := {line: points for line, points in found.items() if len(points) > 1}:
            sweeps[axis] = drawn

    heights = [1 + 0.25 * len(systems), *[2.5] * len(sweeps)]
    make_figure = import_extra("matplotlib.figure", "compare").Figure
    figure = make_figure(figsize=(7, sum(heights)), layout="constrained")
    first, *others = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _rank(first, systems)
    first.set_xlabel(f"{measure}, with its 95% interval")
    for axes, (axis, drawn) in zip(others, sweeps.items(), strict=True):
        for line, points in drawn.items():
            scores = [100 * row["accuracy"] for row in points.values()]
            axes.plot(list(points), scores, "o-", label=line, color=_colour(line))
        ticks = sorted({x for points in drawn.values() for x in points})
        axes.set(xlabel=axis, ylabel=measure, xticks=ticks)
        axes.legend()
    figure.savefig(path, dpi=150)


def _rank(axes: Any, systems: dict[str, Any]) -> None:
    names = sorted(systems, key=lambda name: systems[name]["accuracy"])
    for y, name in enumerate(names):
        score = 100 * systems[name]["accuracy"]
        low, high = (100 * end for end in systems[name]["accuracy_interval"])
        axes.hlines(y, low, high, color=_colour(name))
        axes.plot(score, y, "o", color=_colour(name))
        axes.annotate(f"{score:.1f}", (high, y), (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(-0.6, len(names) - 0.4)
    axes.margins(x=0.1)
    axes.grid(axis="x", alpha=0.3)


def _colour(name: str) -> str:
    return _OURS if name == REFERENCE else _OTHER
