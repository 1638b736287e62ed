"""What a pipeline said of a file's texts, beside what the file says."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np

from ..runtime.decisions import Array, Mask, Outputs
from ..runtime.state import State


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
        familiarity: What `novelty` is the rank of.
        novelty: As in `doc._.novelty`, with NaN for None.
        seen: Whether the model was trained on the text, with a label.
        rows: The text's row in its file, from 1.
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
    familiarity: Array
    novelty: Array
    seen: Mask
    rows: Array

    @property
    def outputs(self) -> Outputs:
        return Outputs(**{part.name: getattr(self, part.name) for part in fields(Outputs)})

    @property
    def scored(self) -> Mask:
        """The labelled texts that the model was not trained on, or all if there are none."""
        unseen = self.labelled & ~self.seen
        return unseen if unseen.any() else self.labelled

    def select(self, chosen: Mask) -> "Predictions":
        arrays = {name: value[chosen] for name, value in self._arrays().items()}
        return replace(self, texts=list(compress(self.texts, chosen)), **arrays)

    def with_labels(self, labels: list[str]) -> "Predictions":
        """With columns for further labels, which the model never gives. `gold` stays as it is."""
        edges = [(0, 0), (0, len(labels) - self.probs.shape[1])]
        probs, best, given = (np.pad(part, edges) for part in (self.probs, self.best, self.given))
        return replace(self, labels=labels, probs=probs, best=best, given=given)

    def join(self, other: "Predictions") -> "Predictions":
        """These texts and then the other's, which has the same labels."""
        arrays: Any = {k: np.concatenate([v, getattr(other, k)]) for k, v in self._arrays().items()}
        return replace(self, texts=self.texts + other.texts, **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def labelled(self) -> Mask:
        return np.asarray(~np.isnan(self.gold).all(1))


def decide(texts: Sequence[str], outputs: Outputs, state: State, threshold: float) -> Predictions:
    """What a model in this `state` makes of the network's outputs. No gold label is known."""
    probs = state.get_probabilities(outputs.logits, outputs.has_words)
    novelty = state.get_novelty(outputs)
    return Predictions(
        texts=list(texts),
        labels=list(state.labels),
        multi_label=state.multi_label,
        probs=probs,
        gold=np.full(probs.shape, np.nan, dtype=np.float32),
        best=state.best_labels(probs, threshold),
        given=state.decide(probs, outputs, threshold),
        novelty=np.full(len(texts), np.nan) if novelty is None else novelty,
        seen=state.has_seen(texts),
        rows=np.arange(1, len(texts) + 1),
        **vars(outputs),
    )
