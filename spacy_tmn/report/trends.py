"""Filling in the page of `spacy-tmn trends`."""

from typing import Any

from ..display.html import environment
from ..display.metrics import interval
from ..display.trends import describe_change, describe_comparison, describe_size


def render_trends(result: dict[str, Any], source: str) -> str:
    """The page for what `trends` returns. `source` is the file's name."""
    periods = result["periods"]

    def series(kind: str) -> list[tuple[str, list[float]]]:
        names = {name for period in periods for name in period[kind]}
        rows = [(name, [period[kind].get(name, 0.0) for period in periods]) for name in names]
        return sorted(rows, key=lambda row: (-sum(row[1]), row[0]))

    overall = {"Given no label": "abstention", "Novel": "novelty"}
    return (
        environment(__package__)
        .get_template("trends.html")
        .render(
            title="What has changed",
            source=source,
            result=result,
            overall=[
                (k, [p[key] for p in periods]) for k, key in overall.items() if key in periods[0]
            ],
            labels=series("labels"),
            topics=series("topics"),
            comparison=describe_comparison(result),
            describe_change=describe_change,
            describe_size=describe_size,
            interval=interval,
        )
    )
