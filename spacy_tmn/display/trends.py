"""What `trends` found, as sentences, rows and a page."""

import datetime
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich.console import Group, RenderableType

from ..evaluation.intervals import share_interval
from .html import environment, percent_range
from .terminal import plain, shorten

_MAX_CHANGES = 15
_N_TEXTS = 3
_N_CHANGE_TEXTS = 2
_TEXT_CHARS = 120
_PARTIAL = 0.7
"""The first or last period is partial if its dates span less than this share of what others do."""
_MOST_SEEN = 0.1
"""A period's abstention and novelty are not drawn if the model was trained on more of it."""
_KINDS = {
    "labels": "label",
    "topics": "topic",
    "abstention": "texts with",
    "novelty": "texts that are",
}
_OVERALL = {"abstention": "Given no label", "novelty": "Unlike the training texts"}

Result = dict[str, Any]


class Point(NamedTuple):
    """A period's share in a chart, with its range."""

    share: float
    low: float
    high: float


def describe_comparison(result: Result) -> str:
    """Say which texts were compared."""
    n_after, n_before = result["after"]["n_texts"], result["before"]["n_texts"]
    if not result["period"]:
        return f"{n_after:,} new texts, against {n_before:,} in the baseline"
    first, last = result["before"]["dates"][0], result["after"]["dates"][-1]
    return f"{n_before + n_after:,} texts from {first} to {last}, by {result['period']}"


def describe_change(change: Result) -> str:
    return f"{_KINDS[change['kind']]} {change['name']}"


def shares_of(change: Result) -> list[float]:
    """Give a change's shares before and after, which for a label are the estimates."""
    suffix = "_estimate" if change["kind"] == "labels" else ""
    return [change[f"before{suffix}"], change[f"after{suffix}"]]


def describe_sides(change: Result) -> list[str]:
    """Say how many texts a change's two shares stand for, and how sure each is."""
    sentences = []
    sides = [("before", "in the baseline"), ("after", "in the new file")]
    for (side, where), share in zip(sides, shares_of(change), strict=True):
        dates, n_texts = change[f"{side}_dates"], change[f"{side}_n_texts"]
        when = "from {} to {}".format(*dates) if dates else where
        sentences.append(
            f"{side.title()}: about {share * n_texts:,.0f} of {n_texts:,} texts {when} "
            f"(range {percent_range(change[f'{side}_interval'])})."
        )
    return sentences


def describe_size(found: Result) -> str:
    """Say how common an emerging group or a passage is."""
    since = "the new texts" if found["since"] == "new" else f"the texts since {found['since']}"
    return (
        f"About {found['n_texts']:,} texts, {found['share']:.1%} of {since} "
        f"(range {percent_range(found['share_interval'])}), against {found['share_before']:.1%} "
        "before."
    )


def describe_passage(passage: Result) -> str:
    has_come = passage["share"] > passage["share_before"]
    return f"A passage has {'come to' if has_come else 'gone from'} many texts"


def trends_summary(result: Result) -> Group:
    """Lay out the findings for a terminal."""
    parts: list[RenderableType] = [plain(describe_comparison(result), "bold"), ""]

    def add(heading: str, lines: Iterable[str], texts: Iterable[str]) -> None:
        quotes = (plain(f"  “{shorten(text, _TEXT_CHARS)}”", "dim") for text in texts)
        parts.extend([plain(heading, "bold"), *map(plain, lines), *quotes, ""])

    for passage in result["passages"]:
        add(describe_passage(passage), [describe_size(passage)], [passage["text"]])
    for group in result["emerging"]:
        heading = f"Emerging: {', '.join(group['words'])}"
        add(heading, [describe_size(group)], group["texts"][:_N_TEXTS])
    if not result["emerging"]:
        parts += ["No new kind of text stands out.", ""]

    for change in result["changes"][:_MAX_CHANGES]:
        before, after = shares_of(change)
        verb = "rose" if after > before else "fell"
        heading = f"The share of {describe_change(change)} {verb} from {before:.1%} to {after:.1%}"
        add(heading, describe_sides(change), change["texts"][:_N_CHANGE_TEXTS])
    if (n_more := len(result["changes"]) - _MAX_CHANGES) > 0:
        parts.append(f"and {n_more} more")
    if not result["changes"]:
        return Group(*parts, "No share has changed by more than chance.")
    return Group(*parts, *map(plain, result["notes"]))


def _names(result: Result, kind: str) -> list[str]:
    """Name the labels or topics of any period, from the commonest."""
    periods, key = result["periods"], "estimates" if kind == "labels" else kind
    names = sorted({name for period in periods for name in period[key]})
    return sorted(names, key=lambda name: -sum(period[key].get(name, 0) for period in periods))


def _counted(share: float, period: Result) -> Point:
    return Point(share, *share_interval(share * period["n_texts"], period["n_texts"]))


def _point(period: Result, kind: str, name: str) -> Point | None:
    if kind == "labels":
        return Point(period["estimates"][name], *period["intervals"][name])
    if kind == "topics":
        return _counted(period["topics"].get(name, 0.0), period)
    is_seen = period["n_seen"] > _MOST_SEEN * period["n_texts"]
    return None if is_seen else _counted(period[kind], period)


def trend_rows(result: Result) -> list[dict[str, Any]]:
    """Make one row for each label and topic in each period."""
    return [
        {"kind": _KINDS[kind], "name": name, "period": period["period"]}
        | {"n_texts": period["n_texts"]}
        | {key: round(value, 4) for key, value in point._asdict().items()}
        for kind in ("labels", "topics")
        for name in _names(result, kind)
        for period in result["periods"]
        if (point := _point(period, kind, name))
    ]


def _find_partial(periods: Sequence[Result]) -> list[Result]:
    """Find the first and the last period if the file has only a part of it."""
    if not periods[0]["dates"]:
        return []
    spans = []
    for period in periods:
        first, last = map(datetime.date.fromisoformat, period["dates"])
        spans.append((last - first).days + 1)
    usual = statistics.median(spans[1:-1] or [max(spans)])
    return [periods[end] for end in (0, -1) if spans[end] < _PARTIAL * usual]


def render_trends(result: Result, source: str, download: str) -> str:
    """Make the page for what `trends` returns.

    Args:
        source: The file's name.
        download: A link to the `trend_rows`.
    """
    periods = {period["period"]: period for period in result["periods"]}
    columns = sorted([*periods, *result["empty_periods"]])

    def points(kind: str, name: str) -> list[Point | None]:
        return [_point(periods[key], kind, name) if key in periods else None for key in columns]

    def points_of(found: Result) -> list[Point | None]:
        shares = dict(zip(periods, found["shares"], strict=True))
        return [_counted(shares[key], periods[key]) if key in periods else None for key in columns]

    overall = [
        (title, points(kind, "")) for kind, title in _OVERALL.items() if kind in result["after"]
    ]
    return (
        environment()
        .get_template("trends.html")
        .render(
            title=f"What has changed in {source}",
            source=source,
            result=result,
            download=download,
            columns=columns,
            periods=periods,
            partial=[period["period"] for period in _find_partial(result["periods"])],
            labels=[(name, points("labels", name)) for name in _names(result, "labels")],
            topics=[(name, points("topics", name)) for name in _names(result, "topics")],
            overall=[(title, series) for title, series in overall if any(series)],
            points=points,
            points_of=points_of,
            comparison=describe_comparison(result),
            describe_change=describe_change,
            describe_passage=describe_passage,
            describe_size=describe_size,
            describe_sides=describe_sides,
            shares_of=shares_of,
        )
    )
