"""The confusion matrix and the topic-by-label map, cut down to what a page can hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display.terminal import shorten
from ..evaluation.predictions import Predictions
from ..evaluation.scores import confusion_cells
from ..evaluation.topics import label_shares

_MAX_LABELS = 80
_TEXT_CHARS = 200
_QUOTAS = (50, 20, 10, 5, 2, 1)
"""How many texts a cell may quote: the first of these that stays within `_TEXT_BYTES`."""
_TEXT_BYTES = 1_000_000
_MARKUP_BYTES = 40


@dataclass(frozen=True)
class Cell:
    count: int
    share: float
    """Of its row."""
    texts: list[tuple[str, float]]
    """The most confident first, each with its probability."""


def shown_columns(predictions: Predictions) -> list[int]:
    """The labels in use, or the commonest if there are too many, in alphabetical order."""
    counts = (predictions.gold == 1).sum(0) + predictions.best.sum(0)
    commonest = np.argsort(-counts, kind="stable")[: min(_MAX_LABELS, np.count_nonzero(counts))]
    return sorted(commonest.tolist(), key=lambda column: predictions.labels[column].casefold())


def confusion_matrix(predictions: Predictions, columns: list[int]) -> dict[str, Any]:
    """The labels, and the cells that are not empty by (row, column)."""
    none = len(predictions.labels)
    shown = [*columns, none] if predictions.multi_label else columns
    places = {column: place for place, column in enumerate(shown)}
    found = confusion_cells(predictions.gold, predictions.best)
    totals = np.bincount([true for true, _ in found], [len(rows) for rows in found.values()])
    quotes = {
        (true, chosen): _quote(predictions, rows, true if chosen == none else chosen)
        for (true, chosen), rows in found.items()
        if true in places and chosen in places
    }
    quota = next((n for n in _QUOTAS if _size(quotes, n) <= _TEXT_BYTES), _QUOTAS[-1])
    cells = {}
    for (true, chosen), texts in quotes.items():
        count = len(found[true, chosen])
        cells[places[true], places[chosen]] = Cell(count, count / totals[true], texts[:quota])
    names = [*predictions.labels, "(none)"]
    return {"labels": [names[column] for column in shown], "cells": cells}


def topic_map(predictions: Predictions, columns: list[int]) -> dict[str, Any]:
    """Each topic's shares by label, with the topics of one label together."""
    shares = label_shares(predictions)[:, columns]
    order = np.lexsort((-shares.max(1), shares.argmax(1))).tolist() if columns else []
    return {
        "labels": [predictions.labels[column] for column in columns],
        "rows": [(topic, shares[topic].tolist()) for topic in order],
    }


def _quote(predictions: Predictions, rows: list[int], column: int) -> list[tuple[str, float]]:
    probs = predictions.probs[rows, column]
    surest = np.argsort(-probs, kind="stable")[: _QUOTAS[0]]
    return [(shorten(predictions.texts[rows[i]], _TEXT_CHARS), float(probs[i])) for i in surest]


def _size(quotes: dict[Any, list[tuple[str, float]]], quota: int) -> int:
    kept = (text for texts in quotes.values() for text, _ in texts[:quota])
    return sum(len(text.encode()) + _MARKUP_BYTES for text in kept)
