"""What a pipeline said of a file's texts, beside what the file says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np

from ..runtime.decisions import Array, Mask, Outputs, Prediction
from ..runtime.features import Features
from ..runtime.labels import group_labels
from ..runtime.model import Model


@dataclass(frozen=True)
class Predictions(Prediction):
    """A `Prediction` with the texts, their true labels, and whatever else scoring needs.

    Its `labels` are the model's and then those that only the file has. Its `novelty` is always
    an array, of NaN for a model without novelty.

    Attributes:
        logits, parts, evidence, has_words: As in `Outputs`, so for the model's labels only.
        gold: 1 where a label is true, 0 where it is false, NaN where the file does not say.
        best: The labels that the model prefers, however unsure it is.
        seen: Whether the model was trained on the text, with a label.
        rows: The text's row in its file, from 1.
        features: The text's values in the model's feature columns, or None.
    """

    novelty: Array
    texts: list[str]
    multi_label: bool
    logits: Array
    parts: Array
    evidence: Any
    has_words: Mask
    gold: Array
    best: Mask
    seen: Mask
    rows: Array
    features: Array

    @property
    def probs(self) -> Array:
        return self.probabilities

    @property
    def given(self) -> Mask:
        return self.decisions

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
        """A copy with columns for further labels, which are never given. `gold` is unchanged."""
        edges = [(0, 0), (0, len(labels) - self.probs.shape[1])]
        names = ("probabilities", "best", "decisions")
        padded: Any = {name: np.pad(getattr(self, name), edges) for name in names}
        return replace(self, labels=labels, **padded)

    def by_parent(self, parents: Mapping[str, str]) -> tuple[Array, Array]:
        """`probs` and `gold` with a column for each parent, in the order of `group_labels`."""
        _, members = group_labels(self.labels, parents)
        return self.probs @ members, self.gold @ members

    def join(self, other: "Predictions") -> "Predictions":
        """These texts and then the other's, which has the same labels."""
        arrays: Any = {k: np.concatenate([v, getattr(other, k)]) for k, v in self._arrays().items()}
        return replace(self, texts=self.texts + other.texts, **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def labelled(self) -> Mask:
        return np.asarray(~np.isnan(self.gold).all(1))


def classify_texts(
    model: Model, texts: Sequence[str], features: Sequence[Features] = ()
) -> Predictions:
    """Run a model on texts whose true labels are not yet known."""
    found = decide(texts, model.run(texts, features), model)
    return replace(found, features=np.array(features, object)) if features else found


def decide(texts: Sequence[str], outputs: Outputs, model: Model) -> Predictions:
    """Turn a model's outputs for these texts into its answers."""
    found = model.decide(outputs)
    novelty = np.full(len(texts), np.nan) if found.novelty is None else found.novelty
    known: dict[str, Any] = vars(outputs) | vars(found) | {"novelty": novelty}
    return Predictions(
        **known,
        texts=list(texts),
        multi_label=model.multi_label,
        gold=np.full(found.probabilities.shape, np.nan, dtype=np.float32),
        best=model.best_labels(found.probabilities),
        seen=model.has_seen(texts),
        rows=np.arange(1, len(texts) + 1),
        features=np.full(len(texts), None),
    )
