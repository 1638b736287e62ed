"""The confusions and the topic-by-label map, cut down to what a page can hold."""

from typing import Any

import numpy as np

from ..evaluation.predictions import Predictions
from ..evaluation.scores import confusion_cells
from ..evaluation.topics import label_shares
from .terminal import shorten

_MAX_LABELS = 80
_TEXT_CHARS = 200
_N_PAIRS = 15
_TEXTS_A_PAIR = 50
_MAX_MATRIX_LABELS = 20
"""A larger confusion matrix cannot be read."""


def shown_columns(predictions: Predictions) -> list[int]:
    """The labels in use, or the commonest if there are too many, in alphabetical order."""
    counts = (predictions.gold == 1).sum(0) + predictions.best.sum(0)
    commonest = np.argsort(-counts, kind="stable")[: min(_MAX_LABELS, np.count_nonzero(counts))]
    return sorted(commonest.tolist(), key=lambda column: predictions.labels[column].casefold())


def describe_confusions(predictions: Predictions) -> dict[str, Any]:
    """The most confused pairs with their texts, and the whole matrix if it is small."""
    names, none = [*predictions.labels, None], len(predictions.labels)
    cells = confusion_cells(predictions.gold, predictions.best)
    wrong = sorted(
        (cell for cell in cells if cell[0] != cell[1]), key=lambda c: (-len(cells[c]), c)
    )
    pairs = [
        {
            "true": names[true],
            "predicted": names[chosen],
            "count": len(cells[true, chosen]),
            "texts": _quote(predictions, cells[true, chosen], true if chosen == none else chosen),
        }
        for true, chosen in wrong[:_N_PAIRS]
    ]
    shown = shown_columns(predictions) + [none] * predictions.multi_label
    shown = shown if len(shown) <= _MAX_MATRIX_LABELS else []
    return {
        "pairs": pairs,
        "n_pairs": len(wrong),
        "labels": [names[column] or "(none)" for column in shown],
        "counts": [[len(cells.get((true, chosen), ())) for chosen in shown] for true in shown],
    }


def topic_map(topics: list[dict[str, Any]], predictions: Predictions) -> dict[str, Any]:
    """Each topic's shares by label, with the topics of one label together."""
    columns = shown_columns(predictions)
    shares = label_shares(topics, predictions)[:, columns]
    order = np.lexsort((-shares.max(1), shares.argmax(1))).tolist() if columns else []
    return {
        "labels": [predictions.labels[column] for column in columns],
        "rows": [(topics[place], shares[place].tolist()) for place in order],
    }


def _quote(predictions: Predictions, rows: list[int], column: int) -> list[tuple[int, str, float]]:
    """The surest texts, each with its row in the file and its probability."""
    probs = predictions.probs[:, column]
    surest = sorted(rows, key=lambda row: -probs[row])[:_TEXTS_A_PAIR]
    return [
        (
            int(predictions.rows[row]),
            shorten(predictions.texts[row], _TEXT_CHARS),
            float(probs[row]),
        )
        for row in surest
    ]
