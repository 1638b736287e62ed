"""Topics as a table for the terminal or a spreadsheet, and as a map for the report."""

from typing import Any

import numpy as np
from rich.table import Table

from ..evaluation.predictions import Predictions
from ..evaluation.topics import label_shares
from .metrics import shown_columns
from .terminal import make_table, plain, shorten

_TEXT_CHARS = 120


def topics_table(topics: list[dict[str, Any]]) -> Table:
    """Tabulate the topics of `describe_topics` for the terminal, with the largest first."""
    has_labels = any(topic["labels"] for topic in topics)
    headers = ["Topic", "Share", "Name and words", "Labels"]
    n_columns = 4 if has_labels else 3
    table = make_table(*headers[:n_columns], numbers=("Share",))
    for topic in sorted(topics, key=lambda topic: -topic["share"]):
        about, words = plain(""), ", ".join(topic["words"])
        if topic["name"] != ", ".join(topic["words"][:2]):
            about.append(plain(f"{topic['name']}: ", "bold"))
        about.append(plain(words))
        for text in topic["texts"]:
            about.append("\n").append(plain(f"“{shorten(text, _TEXT_CHARS)}”", "dim"))
        ids = ", ".join(map(str, topic["topics"]))
        cells = (ids, f"{topic['share']:.1%}", about, plain(_labels(topic)))
        table.add_row(*cells[:n_columns])
    return table


def topic_rows(topics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Flatten each topic into one row, for a spreadsheet."""
    return [
        {
            "topic": topic["topic"],
            "name": topic["name"],
            "share": round(topic["share"], 4),
            "words": ", ".join(topic["words"]),
            "labels": _labels(topic),
            **{f"text_{n}": text for n, text in enumerate(topic["texts"], 1)},
        }
        for topic in topics
    ]


def topic_map(topics: list[dict[str, Any]], predictions: Predictions) -> dict[str, Any]:
    """Arrange each topic's shares by label, with the topics of one label together."""
    columns = shown_columns(predictions)
    shares = label_shares(topics, predictions)[:, columns]
    order = np.lexsort((-shares.max(1), shares.argmax(1))).tolist() if columns else []
    return {
        "labels": [predictions.labels[column] for column in columns],
        "rows": [(topics[place], shares[place].tolist()) for place in order],
    }


def _labels(topic: dict[str, Any]) -> str:
    return ", ".join(f"{label} {share:.0%}" for label, share in topic["labels"].items())
