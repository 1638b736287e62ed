"""What `count` found, as rows, as terminal tables and as a page."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType

from .html import environment
from .terminal import make_table, plain

_NO_LABEL = "(no label)"
_MAX_PARTS = 24
_LABELS_A_PART = 10

Result = dict[str, Any]


def parts_of(result: Result) -> Iterator[tuple[str, str, Result]]:
    """The whole file and then its parts, each with its kind and its name."""
    yield "total", "All texts", result
    if result["groups"] is not result["periods"]:
        yield from (("group", name or "(empty)", part) for name, part in result["groups"].items())
    yield from (("period", name, part) for name, part in result["periods"].items())


def figures_of(part: Result) -> list[tuple[str, str, Result]]:
    """The parents and the labels from the largest, each with its level and its name."""
    ranked = [
        (level, name, row)
        for level in ("parent", "label")
        for name, row in sorted(
            part.get(f"{level}s", {}).items(), key=lambda item: -item[1]["estimate"]
        )
    ]
    none = part["no_label"]
    return ranked + [("none", _NO_LABEL, none)] * bool(none["predicted"] or round(none["estimate"]))


def count_rows(result: Result) -> list[dict[str, Any]]:
    """One row for each label of each part."""
    return [
        {
            "part": kind,
            "value": value,
            "n_texts": part["n_texts"],
            "level": level,
            "name": name,
            "predicted": row["predicted"],
            "estimate": row["estimate"],
            "share": round(row["estimate"] / part["n_texts"], 4),
            **dict(zip(("low", "high"), row["interval"] or (None, None), strict=True)),
            "note": " ".join(result["notes"]) * (kind == "total" and not place),
        }
        for kind, value, part in parts_of(result)
        for place, (level, name, row) in enumerate(figures_of(part))
    ]


def counts_summary(result: Result) -> Group:
    shown: list[RenderableType] = []
    parts, numbers = list(parts_of(result)), ["Predicted", "Estimate", "Share"]
    numbers += ["95% interval"] * ("n_checked" in result)
    is_cut = len(parts) > 1 + _MAX_PARTS
    for kind, value, part in parts[: 1 + _MAX_PARTS]:
        table, figures = make_table("Label", *numbers, numbers=numbers), figures_of(part)
        is_cut |= kind != "total" and len(figures) > _LABELS_A_PART
        for level, name, row in figures[: None if kind == "total" else _LABELS_A_PART]:
            cells = [
                f"{row['predicted']:,}",
                f"{row['estimate']:,.0f}",
                f"{row['estimate'] / part['n_texts']:.1%}",
            ]
            cells += ["{:,} to {:,}".format(*row["interval"])] if row["interval"] else []
            table.add_row(plain(name, "bold" if level == "parent" else ""), *cells)
        shown += [plain(f"{value}: {part['n_texts']:,} texts", "bold"), table, ""]
    notes = (
        result["notes"] + ["This is only a part of the counts. --output writes them all."] * is_cut
    )
    return Group(*shown, *map(plain, notes))


def render_counts(result: Result, source: str) -> str:
    """The page for what `count` returns. `source` is the file's name."""
    parts = [
        (kind, value, part["n_texts"], figures_of(part)) for kind, value, part in parts_of(result)
    ]
    template = environment().get_template("counts.html")
    return template.render(title=f"Counts of {source}", source=source, result=result, parts=parts)
