"""Choosing the texts that the report lists and explains."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...evaluation.predictions import Array, Predictions
from ...runtime.attribution import Attribution
from ...runtime.decisions import NOVEL_FROM, Mask
from ...runtime.features import Features
from ...runtime.model import Model
from ...runtime.text import clean
from ...runtime.vectors import unit
from ..trends.groups import describe_group, find_clusters
from ..vectors import content_words

SURE_FROM = 0.8
"""If the model is this sure of an error, the file's label may well be the wrong one."""
_N_ERRORS = 50
_N_ERRORS_A_LABEL = 10
_N_WEAK_LABELS = 8
_N_EXAMPLES = 24
_MAX_CHARS = 20_000
"""A longer text is slow to explain, and too long to read."""
_MAX_NOVEL = 500


@dataclass(frozen=True)
class Mistake:
    """A text on which the model and the file disagree.

    Attributes:
        label: The label that was wrongly chosen, or else the one that was missed.
        probability: The probability of that label.
        seen: Whether the model was trained on the text.
    """

    row: int
    text: str
    true: list[str]
    predicted: list[str]
    label: str
    probability: float
    seen: bool
    features: Features | None


class Errors(NamedTuple):
    """How many errors of one kind a label has, and the `first` of them."""

    n_texts: int
    first: list[Mistake]


def find_mistakes(predictions: Predictions) -> list[Mistake]:
    """List all errors: the wrong labels from the surest, then the texts that only miss one."""
    labels, gold = np.array(predictions.labels, dtype=object), predictions.gold
    best, probs, n_known = predictions.best, predictions.probs, predictions.logits.shape[1]
    wrong = ~np.isnan(gold) & (best != (gold == 1))
    sureness = np.where(wrong, np.where(best, probs, -probs), -2.0)[:, :n_known]
    ranked = [i for i in np.argsort(-sureness.max(1), kind="stable") if wrong[i].any()]
    return [
        Mistake(
            row=int(predictions.rows[index]),
            text=predictions.texts[index],
            true=labels[predictions.gold[index] == 1].tolist(),
            predicted=labels[best[index]].tolist(),
            label=labels[sureness[index].argmax()],
            probability=float(probs[index, sureness[index].argmax()]),
            seen=bool(predictions.seen[index]),
            features=predictions.features[index],
        )
        for index in ranked
    ]


def mistakes_by_label(mistakes: list[Mistake], labels: list[str]) -> dict[str, list[Errors]]:
    """For each label, find the texts that the model missed, and those that it wrongly gave it."""

    def summarize(found: list[Mistake]) -> Errors:
        return Errors(len(found), found[:_N_ERRORS_A_LABEL])

    return {
        label: [
            summarize([m for m in mistakes if label in m.true and label not in m.predicted]),
            summarize([m for m in mistakes if label in m.predicted and label not in m.true]),
        ]
        for label in labels
    }


def explain_mistakes(model: Model, mistakes: list[Mistake]) -> list[tuple[Mistake, Attribution]]:
    readable = (mistake for mistake in mistakes if len(mistake.text) <= _MAX_CHARS)
    return [(m, model.explain(m.text, m.label, m.features)) for m in islice(readable, _N_ERRORS)]


def choose_examples(model: Model, predictions: Predictions) -> list[tuple[str, Attribution]]:
    """Explain a missed text of each weak label, and a typical one of each common label.

    Each comes with the words that introduce it in a menu.
    """
    labels, true, n_known = predictions.labels, predictions.gold == 1, predictions.logits.shape[1]
    hits = predictions.best & (predictions.gold != 0)
    misses = (true & ~predictions.best)[:, :n_known]
    missed_shares = misses.sum(0) / true[:, :n_known].sum(0).clip(min=1)
    examples = []
    for column in np.argsort(-hits.sum(0), kind="stable")[:_N_EXAMPLES]:
        for text, features in _typical(hits[:, column], predictions.probs[:, column], predictions):
            examples.append((labels[column], model.explain(text, labels[column], features)))
    for column in np.argsort(-missed_shares, kind="stable")[:_N_WEAK_LABELS]:
        for text, features in _typical(
            misses[:, column], predictions.probs[:, column], predictions
        ):
            examples.append((f"{labels[column]}, missed", model.explain(text, None, features)))
    return examples


def novel_groups(model: Model, predictions: Predictions) -> list[dict[str, Any]]:
    """Cluster the most novel texts. Each cluster has its size, words and typical texts."""
    novel = np.flatnonzero((predictions.novelty > NOVEL_FROM) & predictions.has_words)
    ranked = novel[np.argsort(predictions.familiarity[novel], kind="stable")]
    texts = [predictions.texts[row][:_MAX_CHARS] for row in ranked[:_MAX_NOVEL]]
    if not texts:
        return []
    lexicon = model.lexicon
    words = content_words(model.reader, model.read(list(map(clean, texts))))
    vectors = unit(np.array([lexicon.embed(sorted(text)).sum(0) for text in words]))
    return [
        {"n_texts": len(rows), **describe_group(rows, texts, words, vectors)}
        for rows in find_clusters(vectors)
    ]


def _typical(
    chosen: Mask, probs: Array, predictions: Predictions
) -> Iterable[tuple[str, Features]]:
    """Pick one of the `chosen` texts with a middling probability, if there is any."""
    rows = np.flatnonzero(chosen & predictions.has_words)
    upper_half, texts = rows[np.argsort(probs[rows])][len(rows) // 2 :], predictions.texts
    readable = (row for row in upper_half if len(texts[row]) <= _MAX_CHARS)
    return [(texts[row], predictions.features[row]) for row in islice(readable, 1)]
