"""From logits to probabilities, and from those to labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]

_RUNNER_UP_SHARE = 0.25
_UNSEEN_PENALTY = 2.8
"""A text of words that training never had looks this much less familiar, in logits."""
NOVEL_FROM = 0.95
"""A model with a precision target abstains on texts whose novelty is above this."""


@dataclass(frozen=True)
class Outputs:
    """What the network says of each text, before calibration.

    Attributes:
        logits: (texts, labels).
        topics: (texts, topics), the mixtures.
        has_words, has_topic_words: Whether the text has any that the model knows.
        familiarity: How much the text looks like those of a known label. It has no unit.
    """

    logits: NDArray[np.float32]
    topics: NDArray[np.float32]
    has_words: Mask
    has_topic_words: Mask
    familiarity: NDArray[np.float32]

    @classmethod
    def join(cls, parts: Sequence["Outputs"]) -> "Outputs":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def familiarity(
    logits: NDArray[Any], texts: NDArray[Any], novelties: NDArray[Any], *, multi_label: bool
) -> NDArray[np.float32]:
    """The top logit's lead, less a penalty for the share of words that no training text had.

    Args:
        texts: The text of each token.
        novelties: Each token's row of `WordInputs.novelties`.
    """
    if not logits.shape[1]:
        return np.zeros(len(logits), np.float32)
    total, unseen = (np.bincount(texts, column, len(logits)) for column in novelties.T)
    top = logits.max(1)
    if not multi_label:
        runner_up = np.partition(logits, -2)[:, -2]
        top = top - _RUNNER_UP_SHARE * runner_up - (1 - _RUNNER_UP_SHARE) * logits.mean(1)
    return (top - _UNSEEN_PENALTY * unseen / np.maximum(total, 1e-6)).astype(np.float32)


def probabilities(logits: NDArray[Any], *, multi_label: bool) -> NDArray[np.float64]:
    """A sigmoid of each logit, or a softmax of each row."""
    logits = logits.astype(np.float64)
    if multi_label or not logits.shape[-1]:
        return np.exp(-np.logaddexp(0.0, -logits))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def top_label(scores: NDArray[Any]) -> Mask:
    """True for the highest of each row of (texts, labels) scores."""
    if not scores.shape[1]:
        return scores.astype(bool)
    return np.arange(scores.shape[1]) == scores.argmax(1)[:, None]


@dataclass(frozen=True)
class Calibration:
    """What `spacy-tmn calibrate` fits. The defaults change nothing."""

    temperature: float = 1.0
    """Logits are divided by this."""
    thresholds: tuple[float, ...] | None = None
    """For several labels a text: the probability from which each label applies."""
    min_confidence: float = 0.0
    """No label is given with less probability than this."""
    precision: float | None = None
    """The precision that `min_confidence` was fitted to reach."""
    familiarity: tuple[float, ...] | None = None
    """Evenly spaced quantiles of how familiar held-out texts looked, from the least."""

    def novelty(self, familiarity: NDArray[Any]) -> NDArray[np.float64] | None:
        """The share of held-out texts that looked more familiar than each of these."""
        if self.familiarity is None:
            return None
        return np.interp(familiarity, self.familiarity, np.linspace(1, 0, len(self.familiarity)))

    def decide(self, probs: NDArray[Any], *, multi_label: bool, threshold: float = 0.5) -> Mask:
        """Which of the (texts, labels) apply. `threshold` serves if none were fitted."""
        if multi_label:
            chosen = probs >= np.asarray(self.thresholds or threshold)
        else:
            chosen = top_label(probs)
        return chosen & (probs >= self.min_confidence)
