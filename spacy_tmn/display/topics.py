"""Topics as a table for the terminal, or for a spreadsheet."""

from typing import Any

from rich.table import Table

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


def topic_rows(topics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One flat row for each topic, for a spreadsheet."""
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


def _labels(topic: dict[str, Any]) -> str:
    return ", ".join(f"{label} {share:.0%}" for label, share in topic["labels"].items())
