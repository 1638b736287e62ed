"""What a pipeline said of a file's texts, beside what the file says."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.decisions import Mask

Array = NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    """Each array has one row a text.

    Attributes:
        labels: The model's labels, then those that only the file has.
        logits: Before calibration, for the model's labels only.
        probs: As in `doc.cats`, with one column for each of `labels`.
        gold: 1 where a label is true, 0 where it is false, NaN where the file does not say.
        best: The labels that the model prefers, however unsure it is.
        given: The labels in `doc._.predicted_labels`.
        topics: The topic mixtures.
    """

    texts: list[str]
    labels: list[str]
    multi_label: bool
    logits: Array
    probs: Array
    gold: Array
    best: Mask
    given: Mask
    topics: Array
    has_words: Mask
    has_topic_words: Mask

    @property
    def labelled(self) -> Mask:
        return np.asarray(~np.isnan(self.gold).all(1))
