"""What `count` found, as rows, as terminal tables and as a page."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType

from .html import environment
from .terminal import make_table, plain

_NO_LABEL = "(no label)"
_MAX_PARTS = 24
_LABELS_A_PART = 10
_FOR_NARROWER = (
    "For narrower ranges, draw a sample with `spacy-tmn suggest --random`, label it, and give it "
    "as --checked."
)

Result = dict[str, Any]


def _parts_of(result: Result) -> Iterator[tuple[str, str, Result]]:
    """List the whole file and then its parts, each with its kind and its name."""
    yield "total", "All texts", result
    if result["groups"] is not result["periods"]:
        yield from (("group", name or "(empty)", part) for name, part in result["groups"].items())
    yield from (("period", name, part) for name, part in result["periods"].items())


def _figure(part: Result, level: str, name: str) -> Result:
    return part["no_label"] if level == "none" else part[f"{level}s"][name]


def _figures_of(part: Result) -> list[tuple[str, str, Result]]:
    """List the parents and the labels from the largest, each with its level and its name."""
    figures = []
    for level in ("parent", "label"):
        rows = sorted(part.get(f"{level}s", {}).items(), key=lambda item: -item[1]["estimate"])
        figures += [(level, name, row) for name, row in rows]
    none = part["no_label"]
    if none["predicted"] or round(none["estimate"]) or part.get("unfamiliar"):
        figures.append(("none", _NO_LABEL, none))
    return figures


def count_rows(result: Result) -> list[dict[str, Any]]:
    """Make one row for each label of each part. The first has the notes."""
    rows = [
        {
            "part": kind,
            "value": value,
            "n_texts": part["n_texts"],
            "level": level,
            "name": name,
            "predicted": row["predicted"],
            "estimate": row["estimate"],
            "share": round(row["estimate"] / part["n_texts"], 4),
            "low": row["interval"][0],
            "high": row["interval"][1],
            "differs": row.get("differs") or "",
            "note": "",
        }
        for kind, value, part in _parts_of(result)
        for level, name, row in _figures_of(part)
    ]
    rows[0]["note"] = " ".join(result["notes"])
    return rows


def counts_summary(result: Result) -> Group:
    """Lay out the whole file's counts, and the largest of each part, for a terminal."""
    shown: list[RenderableType] = []
    parts, numbers = list(_parts_of(result)), ["Predicted", "Estimate", "Range", "Share"]
    is_cut = len(parts) > 1 + _MAX_PARTS
    for kind, value, part in parts[: 1 + _MAX_PARTS]:
        figures, verdict = _figures_of(part), [] if kind == "total" else ["Than others"]
        table = make_table("Label", *numbers, *verdict, numbers=numbers)
        for place, (level, name, row) in enumerate(figures):
            if kind != "total" and place >= _LABELS_A_PART and not row["differs"]:
                is_cut = True
                continue
            table.add_row(
                plain(name, "bold" if level == "parent" else ""),
                f"{row['predicted']:,}",
                f"{row['estimate']:,.0f}",
                "{:,} to {:,}".format(*row["interval"]),
                f"{row['estimate'] / part['n_texts']:.1%}",
                *(row["differs"] or "" for _ in verdict),
            )
        shown += [plain(f"{value}: {part['n_texts']:,} texts", "bold"), table, ""]

    notes = list(result["notes"])
    if "n_checked" not in result:
        notes.append(_FOR_NARROWER)
    if is_cut:
        notes.append("This is only a part of the counts. --output writes them all.")
    return Group(*shown, *map(plain, notes))


def render_counts(result: Result, source: str, by: str | None, download: str) -> str:
    """Make the page for what `count` returns.

    Args:
        source: The file's name.
        by: The name of the column that gave the groups.
        download: A link to the `count_rows`.
    """
    sections = []
    if by:
        sections.append(_compare(result, "group", f"By {by}"))
    if result["periods"]:
        sections.append(_compare(result, "period", "By period"))
    figures = _figures_of(result)
    return (
        environment()
        .get_template("counts.html")
        .render(
            title=f"Counts of {source}",
            source=source,
            result=result,
            figures=figures,
            scale=max(row["interval"][1] for _, _, row in figures) / result["n_texts"],
            sections=sections,
            download=download,
        )
    )


def _compare(result: Result, kind: str, title: str) -> dict[str, Any]:
    """Put each label's figures in the largest groups, or the latest periods, side by side."""
    parts = [(name, part) for own, name, part in _parts_of(result) if own == kind]
    shown = parts[:_MAX_PARTS] if kind == "group" else parts[-_MAX_PARTS:]
    labels: list[dict[str, Any]] = []
    for level, label, _ in _figures_of(result):
        rows = [(name, part["n_texts"], _figure(part, level, label)) for name, part in shown]
        differs = any(row["differs"] for _, _, row in rows)
        labels.append({"name": label, "level": level, "rows": rows, "differs": differs})
    highs = (row["interval"][1] / n for label in labels for _, n, row in label["rows"])
    return {
        "kind": kind,
        "title": title,
        "n_parts": len(parts),
        "parts": shown,
        "labels": sorted(labels, key=lambda label: not label["differs"]),
        "scale": max(highs),
    }
