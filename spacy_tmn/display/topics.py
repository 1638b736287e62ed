"""Topics as a table for the terminal, or for a spreadsheet."""

import csv
import io
from typing import Any

from rich.table import Table

from .spreadsheet import safe_cell
from .terminal import make_table, plain, shorten

_TEXT_CHARS = 120


def topics_table(topics: list[dict[str, Any]]) -> Table:
    """The largest topic comes first."""
    has_labels = any(topic["labels"] for topic in topics)
    table = make_table(
        "Topic", "Share", "Name and words", *["Labels"] * has_labels, numbers=("Share",)
    )
    for topic in sorted(topics, key=lambda topic: -topic["share"]):
        about, words = plain(""), ", ".join(topic["words"])
        if topic["name"] != ", ".join(topic["words"][:2]):
            about.append(plain(f"{topic['name']}: ", "bold"))
        about.append(plain(words))
        for text in topic["texts"]:
            about.append("\n").append(plain(f"“{shorten(text, _TEXT_CHARS)}”", "dim"))
        ids = ", ".join(map(str, topic["topics"]))
        table.add_row(ids, f"{topic['share']:.1%}", about, *[plain(_labels(topic))] * has_labels)
    return table


def topics_csv(topics: list[dict[str, Any]]) -> str:
    n_texts = max(len(topic["texts"]) for topic in topics)
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        ["topic", "name", "share", "words", "labels", *(f"text_{n + 1}" for n in range(n_texts))]
    )
    for topic in topics:
        row = [topic["topic"], topic["name"], round(topic["share"], 4), ", ".join(topic["words"])]
        texts = topic["texts"] + [""] * (n_texts - len(topic["texts"]))
        writer.writerow(map(safe_cell, [*row, _labels(topic), *texts]))
    return file.getvalue()


def _labels(topic: dict[str, Any]) -> str:
    return ", ".join(f"{label} {share:.0%}" for label, share in topic["labels"].items())
