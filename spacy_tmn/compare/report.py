"""The results as tables, for a terminal and for Markdown, and as a plot."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from ..display.terminal import console, make_table, plain
from ..errors import import_extra
from . import REFERENCE
from .systems import HOPS, TOPIC_COUNTS

Row = dict[str, Any]
Columns = dict[str, Callable[[Row], str]]

_SWEEPS = {
    "hops": {"tmn": {n: f"tmn-h{n}" for n in HOPS}},
    "topics": {name: {k: f"{name}-k{k}" for k in TOPIC_COUNTS} for name in ("tmn", "cnn-tewe")},
}
_OURS, _OTHER = "#d55e00", "#0072b2"


@dataclass(frozen=True)
class Table:
    """Shows rows of formatted cells in a terminal, or writes them as Markdown."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    n_names: int = 1
    """How many columns hold names. The rest hold numbers."""

    def show(self) -> None:
        table = make_table(*self.headers, numbers=self.headers[self.n_names :])
        for row in self.rows:
            table.add_row(*map(plain, row))
        # Squeezed into a narrow terminal, numbers would lose digits.
        columns = zip(self.headers, *self.rows, strict=True)
        needed = sum(min(40, max(map(cell_len, column))) + 3 for column in columns)
        terminal = console()
        terminal.width = max(terminal.width, needed)
        terminal.print(plain(self.title, "bold"), table, "", sep="\n")

    def markdown(self) -> str:
        rule = ["---" if i < self.n_names else "---:" for i in range(len(self.headers))]
        rows = [[*map(_escape, row[: self.n_names]), *row[self.n_names :]] for row in self.rows]
        lines = [f"| {' | '.join(row)} |\n" for row in [self.headers, rule, *rows]]
        return f"## {self.title}\n\n{''.join(lines)}"


def comparison_tables(report: dict[str, Any]) -> list[Table]:
    """Tabulate the scores, any topics' coherence, and each label's scores if multi-label."""
    systems = report["systems"]
    if not systems:
        return []
    columns: Columns = {"accuracy": _percent("accuracy")}
    if report["multi_label"]:
        columns = {"exact match": _percent("accuracy"), "micro-F1": _percent("micro_f1")}
    columns |= {
        "macro-F1": _percent("macro_f1"),
        "vs tmn": _difference,
        "p": _p_value,
        "train s": _number("train_seconds", ",.1f"),
        "CPU s": _number("train_cpu_seconds", ",.1f"),
        "texts/s": _number("texts_per_second", ",.0f"),
    }
    title = f"Scores in % on {report['n_texts']:,} {report['split']} texts"
    tables = [_table(title, columns, systems.items())]
    topical = [
        (name, row["coherence"] | {"n": len(row["topics"])})
        for name, row in systems.items()
        if row["coherence"]
    ]
    if topical:
        columns = {
            "topics": _number("n", "d"),
            "NPMI": _number("npmi", ".3f"),
            "C_V": _number("c_v", ".3f"),
            "diversity": _number("diversity", ".2f"),
        }
        tables.append(_table("Topics, on the training texts", columns, topical))
    if report["multi_label"]:
        rows = [
            [label, name, *(_percent(key)(scores) for key in ("precision", "recall"))]
            for label in report["labels"]
            for name, row in systems.items()
            if (scores := row["per_label"].get(label))
        ]
        tables.append(Table("Labels, in %", ["label", "system", "precision", "recall"], rows, 2))
    return tables


def speed_table(report: dict[str, Any]) -> Table:
    """Tabulate the report of `measure_speed`."""
    columns = {
        "new texts/s": _number("new_texts_per_second", ",.0f"),
        "vs tmn": _number("new_vs_tmn", ".3g"),
        "repeated/s": _number("repeated_texts_per_second", ",.0f"),
        "rep. vs tmn": _number("repeated_vs_tmn", ".3g"),
        "call ms": _number("call_ms", ".3f"),
        "load s": _number("load_seconds", ".2f"),
        "memory MB": _number("memory_mb", ",.0f"),
        "disk MB": _number("disk_mb", ",.1f"),
    }
    title = (
        f"Speed on one thread: {report['n_texts']:,} texts, batches of {report['batch_size']:,}, "
        f"medians of {report['repeats']}, {report['kernel']} kernel"
    )
    return _table(title, columns, report["systems"].items())


def _table(title: str, columns: Columns, rows: Iterable[tuple[str, Row]]) -> Table:
    cells = [[name, *(cell(row) for cell in columns.values())] for name, row in rows]
    return Table(title, ["system", *columns], cells)


def _number(key: str, spec: str) -> Callable[[Row], str]:
    return lambda row: "" if row.get(key) is None else format(row[key], spec)


def _percent(key: str) -> Callable[[Row], str]:
    return lambda row: f"{100 * row[key]:.1f}"


def _difference(row: Row) -> str:
    test = row["against_tmn"]
    return f"{100 * test['difference']:+.1f}" if test else ""


def _p_value(row: Row) -> str:
    if not (test := row["against_tmn"]):
        return ""
    return "<0.001" if test["p"] < 0.001 else f"{test['p']:.3f}"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", plain(text).plain)


def plot(report: dict[str, Any], path: Path) -> None:
    """Draw each system's accuracy, and the sweeps over hops and topics that have been run."""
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
    """Draw the systems in order of accuracy, each with its interval."""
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
