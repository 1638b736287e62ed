"""Choosing the texts that the report explains."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from spacy.language import Language

from ..evaluation.predictions import Predictions
from ..evaluation.topics import distinct
from ..pipeline.classify import explain_text
from ..pipeline.explanation import Explanation
from ..runtime.decisions import Mask

_N_ERRORS = 50
_N_EXAMPLES = 30
_MAX_CHARS = 20_000
"""A longer text is slow to explain, and too long to read."""


@dataclass(frozen=True)
class Mistake:
    true: list[str]
    predicted: list[str]
    why: Explanation
    """Of the label that was wrongly chosen, or else of the one that was missed."""


def wrong_cells(predictions: Predictions) -> Mask:
    return ~np.isnan(predictions.gold) & (predictions.best != (predictions.gold == 1))


def confident_errors(nlp: Language, predictions: Predictions) -> list[Mistake]:
    """The texts with the most probable labels that the file denies, then those with a miss."""
    labels, best = np.array(predictions.labels, dtype=object), predictions.best
    n_known = predictions.logits.shape[1]
    sureness = np.where(best, predictions.probs, -predictions.probs)
    sureness = np.where(wrong_cells(predictions), sureness, -np.inf)[:, :n_known]
    surest = sureness.max(1)
    ranked = np.argsort(-surest, kind="stable")[: np.isfinite(surest).sum()]
    return [
        Mistake(
            true=labels[predictions.gold[row] == 1].tolist(),
            predicted=labels[best[row]].tolist(),
            why=explain_text(nlp, predictions.texts[row], labels[sureness[row].argmax()]),
        )
        for row in islice(_readable(ranked, predictions), _N_ERRORS)
    ]


def typical_successes(nlp: Language, predictions: Predictions) -> list[Explanation]:
    """For each of the commonest labels, a text that gets it rightly with middling confidence."""
    hits = predictions.best & (predictions.gold == 1)
    examples = []
    for column in np.argsort(-hits.sum(0), kind="stable")[:_N_EXAMPLES]:
        rows = np.flatnonzero(hits[:, column])
        upper_half = rows[np.argsort(predictions.probs[rows, column])][len(rows) // 2 :]
        for row in islice(_readable(upper_half, predictions), 1):
            examples.append(explain_text(nlp, predictions.texts[row], predictions.labels[column]))
    return examples


def _readable(rows: Iterable[int], predictions: Predictions) -> Iterable[int]:
    texts, has_words = predictions.texts, predictions.has_words
    return distinct((r for r in rows if has_words[r] and len(texts[r]) <= _MAX_CHARS), texts)
