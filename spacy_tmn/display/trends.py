"""What `trends` found, as sentences, tables and a page."""

from typing import Any

from rich.console import Group, RenderableType

from .html import environment
from .terminal import plain, shorten

_MAX_CHANGES = 15
_N_TEXTS = 3
_N_CHANGE_TEXTS = 2
_TEXT_CHARS = 120
_KINDS = {
    "labels": "label",
    "topics": "topic",
    "abstention": "texts with",
    "novelty": "texts that are",
}


def describe_comparison(result: dict[str, Any]) -> str:
    n_after, n_before = result["after"]["n_texts"], result["before"]["n_texts"]
    if result["since"] == "new":
        return f"{n_after:,} new texts, against {n_before:,} in the baseline"
    return f"{n_after:,} texts since {result['since']}, against {n_before:,} before"


def describe_change(change: dict[str, Any]) -> str:
    return f"{_KINDS[change['kind']]} {change['name']}"


def shares_of(change: dict[str, Any]) -> list[float]:
    """A change's shares before and after, corrected if it is a label's."""
    return [change.get(f"{side}_estimate", change[side]) for side in ("before", "after")]


def describe_counts(change: dict[str, Any]) -> str:
    def side(name: str, otherwise: str) -> str:
        dates = change[f"{name}_dates"]
        when = "from {} to {}".format(*dates) if dates else otherwise
        return f"{change[f'{name}_count']:,} of {change[f'{name}_n_texts']:,} texts {when}"

    return f"Predicted for {side('after', 'now')}, against {side('before', 'in the baseline')}."


def describe_size(group: dict[str, Any]) -> str:
    since = "the new texts" if group["since"] == "new" else f"the texts since {group['since']}"
    before = f"{group['share_before']:.1%} before"
    return f"{group['n_texts']:,} texts, {group['share']:.1%} of {since} ({before})"


def trends_summary(result: dict[str, Any]) -> Group:
    parts: list[RenderableType] = [plain(describe_comparison(result), "bold"), ""]
    for group in result["emerging"]:
        parts += [
            plain(f"Emerging: {', '.join(group['words'])}", "bold"),
            plain(describe_size(group)),
        ]
        parts += map(_quote, group["texts"][:_N_TEXTS])
        parts.append("")
    if not result["emerging"]:
        parts += ["No new kind of text stands out.", ""]
    if not result["changes"]:
        return Group(*parts, "No share has changed by more than chance.")
    for change in result["changes"][:_MAX_CHANGES]:
        before, after = shares_of(change)
        verb = "rose" if after > before else "fell"
        parts.append(
            plain(
                f"The share of {describe_change(change)} {verb} from {before:.1%} to {after:.1%}",
                "bold",
            )
        )
        parts += [
            plain(describe_counts(change)),
            *map(_quote, change["texts"][:_N_CHANGE_TEXTS]),
            "",
        ]
    n_more = len(result["changes"]) - _MAX_CHANGES
    return Group(*parts, *[f"and {n_more} more"] * (n_more > 0), *map(plain, result["notes"]))


def _quote(text: str) -> RenderableType:
    return plain(f"  “{shorten(text, _TEXT_CHARS)}”", "dim")


def render_trends(result: dict[str, Any], source: str) -> str:
    """The page for what `trends` returns. `source` is the file's name."""
    periods = result["periods"]

    def series(kind: str) -> list[tuple[str, list[float]]]:
        names = {name for period in periods for name in period[kind]}
        rows = [(name, [period[kind].get(name, 0.0) for period in periods]) for name in names]
        return sorted(rows, key=lambda row: (-sum(row[1]), row[0]))

    overall = {"Given no label": "abstention", "Novel": "novelty"}
    return (
        environment()
        .get_template("trends.html")
        .render(
            title=f"What has changed in {source}",
            source=source,
            result=result,
            overall=[
                (k, [p[key] for p in periods]) for k, key in overall.items() if key in periods[0]
            ],
            labels=[
                (name, shares, [period["labels"].get(name, 0.0) for period in periods])
                for name, shares in series("estimates")
            ],
            topics=series("topics"),
            comparison=describe_comparison(result),
            describe_change=describe_change,
            describe_size=describe_size,
            describe_counts=describe_counts,
            shares_of=shares_of,
        )
    )
