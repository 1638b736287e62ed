"""Describing topics by a set of texts: their shares, labels and typical texts."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from .predictions import Array, Predictions

_MAX_LABELS = 3
_PARAPHRASE = 0.5
"""Two texts count as paraphrases if they share this part of their four-letter sequences."""
_MAX_CANDIDATES = 200
_LEAST_LABEL_SHARE = 0.15


def merge_topics(topics: Sequence[dict[str, Any]], named: Collection[int]) -> list[dict[str, Any]]:
    """Merge the topics that a user gave the same name. Each result lists its ids under "topics".

    Args:
        named: The ids of the topics that a user has named.
    """
    groups: dict[str | int, list[dict[str, Any]]] = {}
    for topic in topics:
        key = topic["name"] if topic["topic"] in named else topic["topic"]
        groups.setdefault(key, []).append(topic)
    merged = []
    for group in groups.values():
        words = dict.fromkeys(chain(*zip(*(topic["words"] for topic in group), strict=True)))
        ids = [topic["topic"] for topic in group]
        merged.append(group[0] | {"words": list(words)[: len(group[0]["words"])], "topics": ids})
    return merged


def merged_weights(topics: Sequence[dict[str, Any]], mixtures: Array) -> Array:
    """The (texts, merged topics) sums of the mixtures."""
    return np.stack([mixtures[:, topic["topics"]].sum(1) for topic in topics], 1)


def label_shares(topics: Sequence[dict[str, Any]], predictions: Predictions) -> Array:
    """(topics, labels): how much of each topic's weight lies in texts with each label.

    Where the file does not say, the model's probability stands in for the label.
    """
    gold, weights = predictions.gold, _weights(topics, predictions)
    labels = np.where(np.isnan(gold), predictions.probs, gold)
    return weights.T @ labels / weights.sum(0).clip(min=1e-30)[:, None]


def leading_labels(shares: Array, labels: Sequence[str]) -> dict[str, float]:
    """The label that a topic speaks for most, and the next ones if they matter."""
    if not len(labels):
        return {}
    first, *rest = np.argsort(-shares, kind="stable")[:_MAX_LABELS]
    columns = [first, *(column for column in rest if shares[column] >= _LEAST_LABEL_SHARE)]
    return {labels[column]: float(shares[column]) for column in columns}


def profile_topics(
    topics: list[dict[str, Any]], predictions: Predictions, n_texts: int
) -> list[dict[str, Any]]:
    """Add each merged topic's share of the texts, its labels and its most typical texts."""
    weights = _weights(topics, predictions)
    totals = weights.sum(0)
    by_label = label_shares(topics, predictions)
    profiles = []
    for topic, column, total, shares in zip(topics, weights.T, totals, by_label, strict=True):
        # A text in which the topic has less than an even share is not typical of it.
        rows = np.flatnonzero(column >= 1 / len(topics))
        ranked = rows[np.argsort(-column[rows], kind="stable")]
        typical = varied(ranked, predictions.texts, n_texts)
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


def varied(rows: Iterable[int], texts: Sequence[str], n: int) -> list[int]:
    """The first `n` of the rows, leaving out any that rewords an earlier one."""
    kept: dict[int, set[str]] = {}
    for row in islice(distinct(rows, texts), _MAX_CANDIDATES):
        text = texts[row][:300].casefold()
        runs = {text[start : start + 4] for start in range(max(1, len(text) - 3))}
        shared = (len(runs & other) / min(len(runs), len(other)) for other in kept.values())
        if len(kept) < n and max(shared, default=0) < _PARAPHRASE:
            kept[row] = runs
    return list(kept)


def _weights(topics: Sequence[dict[str, Any]], predictions: Predictions) -> Array:
    """The merged topics' weights. A text without topic words counts for none of them."""
    mixtures = predictions.topics * predictions.has_topic_words[:, None].astype(np.float64)
    return merged_weights(topics, mixtures)
