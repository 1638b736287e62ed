"""From logits to probabilities, and from those to labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def probabilities(logits: NDArray[Any], *, multi_label: bool) -> NDArray[np.float64]:
    """A sigmoid of each logit, or a softmax of each row."""
    logits = logits.astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0.0, -logits))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def top_label(scores: NDArray[Any]) -> Mask:
    """True for the highest of each row of (texts, labels) scores."""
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

    def decide(self, probs: NDArray[Any], *, multi_label: bool, threshold: float = 0.5) -> Mask:
        """Which of the (texts, labels) apply. `threshold` serves if none were fitted."""
        if multi_label:
            chosen = probs >= np.asarray(self.thresholds or threshold)
        else:
            chosen = top_label(probs)
        return chosen & (probs >= self.min_confidence)
