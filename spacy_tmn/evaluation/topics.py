"""What the topics amount to in a set of texts."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .predictions import Array, Predictions

_MAX_LABELS = 3
_LEAST_LABEL_SHARE = 0.15


def label_shares(predictions: Predictions) -> Array:
    """(topics, labels): how much of each topic's weight lies in texts with each label.

    Where the file does not say, the model's probability stands in for the label.
    """
    gold, weights = predictions.gold, _mixtures(predictions)
    labels = np.where(np.isnan(gold), predictions.probs, gold)
    return weights.T @ labels / weights.sum(0).clip(min=1e-30)[:, None]


def leading_labels(shares: Array, labels: Sequence[str]) -> dict[str, float]:
    """The label that a topic speaks for most, and the next ones if they matter."""
    first, *rest = np.argsort(-shares, kind="stable")[:_MAX_LABELS]
    columns = [first, *(column for column in rest if shares[column] >= _LEAST_LABEL_SHARE)]
    return {labels[column]: float(shares[column]) for column in columns}


def profile_topics(
    topics: list[dict[str, Any]], predictions: Predictions, n_texts: int
) -> list[dict[str, Any]]:
    """Add each topic's share of the texts, its labels and its most typical texts."""
    weights = _mixtures(predictions)
    totals = weights.sum(0)
    by_label = label_shares(predictions)
    profiles = []
    for topic, column, total, shares in zip(topics, weights.T, totals, by_label, strict=True):
        # A text in which the topic has less than an even share is not typical of it.
        rows = np.flatnonzero(column >= 1 / len(topics))
        ranked = rows[np.argsort(-column[rows], kind="stable")]
        typical = islice(distinct(ranked, predictions.texts), n_texts)
        profile = {
            "share": float(total / max(totals.sum(), 1e-30)),
            "labels": leading_labels(shares, predictions.labels),
            "texts": [predictions.texts[row] for row in typical],
        }
        profiles.append(topic | profile)
    return profiles


def distinct(rows: Iterable[int], texts: Sequence[str]) -> Iterable[int]:
    """The rows whose text, apart from case, has not come before."""
    seen = set()
    for row in rows:
        if (key := texts[row].casefold()) not in seen:
            seen.add(key)
            yield int(row)


def _mixtures(predictions: Predictions) -> Array:
    """A text without topic words has the mean mixture, which says nothing about it."""
    return predictions.topics * predictions.has_topic_words[:, None].astype(np.float64)
