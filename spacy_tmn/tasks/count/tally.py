"""Running a model on texts, and writing its answers as numbers that can be added up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...evaluation.shares import Tally
from ...evaluation.topics import merge_topics, merged_weights
from ...runtime.decisions import NOVEL_FROM, Array, Mask, Prediction, probabilities
from ...runtime.features import Features
from ...runtime.labels import group_labels
from ...runtime.model import Model
from ...runtime.text import fingerprints
from .parts import Parts

UNUSUAL_FROM = 0.75
"""From this novelty up to `NOVEL_FROM`, a text counts in `Tally.n_unusual`."""
_LEAST_PROBABILITY = 1e-9
_SAMPLED_CHARS = 600


@dataclass(frozen=True)
class Sample:
    """Some of a file's texts, with a row of the `tally` and of each array for each.

    Attributes:
        numbers: Their places in the file.
        texts: Their beginnings.
        novelty: NaN for a model without novelty.
    """

    numbers: Array
    texts: list[str]
    tally: Tally
    confidence: Array
    novelty: Array
    familiarity: Array

    def select(self, rows: Array) -> "Sample":
        """Keep the `rows`, which are a mask or numbers."""
        rows = np.arange(len(self.texts))[rows]
        arrays = self.confidence[rows], self.novelty[rows], self.familiarity[rows]
        return Sample(self.numbers[rows], [self.texts[n] for n in rows], self.tally[rows], *arrays)

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(
            np.concatenate([sample.numbers for sample in samples]),
            [text for sample in samples for text in sample.texts],
            Tally.join([sample.tally for sample in samples]),
            np.concatenate([sample.confidence for sample in samples]),
            np.concatenate([sample.novelty for sample in samples]),
            np.concatenate([sample.familiarity for sample in samples]),
        )


@dataclass(frozen=True)
class Split:
    """The tallies of a file's `parts`: of `all` their texts, and of some kinds of them."""

    parts: Parts
    all: Tally
    novel: Tally
    seen: Tally


class Tallier:
    """Tallies a model's answers. The classes are its labels, their parents, and "no label".

    Attributes:
        labels: Where the labels are among the classes. "No label" is the last.
        leaves: Where the labels and "no label" are, which is all but the parents.
        parents: The parents' names.
        members: (labels, parents), 1 where a label belongs to a parent.
        topics: The merged topics, in the order of `Tally.topics`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.labels = model, slice(len(model.labels))
        self.leaves = [*range(len(model.labels)), -1]
        self.topics = merge_topics(model.get_topics(), model.topic_names)
        self.parents: list[str] = []
        self.members = np.zeros((len(model.labels), 0))
        if model.parents:
            self.parents, self.members = group_labels(model.labels, model.parents)

    def add_up(
        self,
        batches: Iterable[tuple[Array, list[str], list[Features]]],
        divisions: Sequence[Parts],
        is_kept: Mask,
        edit: Callable[[str], str] = str,
    ) -> tuple[list[Split], Sample]:
        """Tally all texts for each of the `divisions`, and keep those for which `is_kept`.

        Args:
            edit: Makes of a text what the model is to read.
        """
        sums: dict[tuple[int, int], Tally] = {}
        kept = []
        for numbers, texts, features in batches:
            batch = self._classify(numbers, list(map(edit, texts)), features, self._is_seen(texts))
            kept.append(batch.select(is_kept[numbers]))
            each = batch.tally
            for kind, rows in enumerate([each.n_texts, each.n_novel, each.n_seen]):
                for place, parts in enumerate(divisions):
                    of_texts = np.where(rows[:, 0], parts.of_texts[numbers], -1)
                    new = each.merge(of_texts, len(parts.names))
                    sums[place, kind] = sums[place, kind] + new if len(kept) > 1 else new
        splits = [
            Split(parts, *(sums[place, kind] for kind in range(3)))
            for place, parts in enumerate(divisions)
        ]
        return splits, Sample.join(kept)

    def to_classes(self, of_labels: Array) -> Array:
        """Add the columns of the parents and of "no label" to (rows, labels) probabilities."""
        of_labels = of_labels.astype(float)
        if self.model.multi_label:
            of_none = (1 - of_labels).prod(1, keepdims=True)
        else:
            of_none = 1 - of_labels.sum(1, keepdims=True)
        return np.hstack([of_labels, of_labels @ self.members, of_none]).clip(0, 1)

    def _classify(
        self, numbers: Array, texts: list[str], features: list[Features], is_seen: Mask
    ) -> Sample:
        outputs = self.model.run(texts, features)
        found = self.model.decide(outputs)
        novelty = np.full(len(texts), np.nan) if found.novelty is None else found.novelty
        return Sample(
            numbers,
            [text[:_SAMPLED_CHARS] for text in texts],
            self._tally(found, outputs.has_words[:, None], novelty[:, None], is_seen[:, None]),
            found.probabilities.max(1, initial=0),
            novelty,
            found.familiarity,
        )

    def _tally(self, found: Prediction, has_words: Mask, novelty: Array, is_seen: Mask) -> Tally:
        best = self.model.best_labels(found.probabilities)
        top = self.to_classes(best & has_words)
        probs = self.to_classes(self._add_biases(found.probabilities) * has_words)
        given = self.to_classes(found.decisions)
        # A text that is unsure between siblings gets their parent, and no label.
        for column, parent in enumerate(self.parents, self.labels.stop):
            given[:, column] = found.parents == parent

        novelty = novelty * has_words
        leading = merged_weights(self.topics, found.topics).argmax(1)
        sums = {
            "n_texts": np.ones((len(found), 1)),
            "n_wordless": ~has_words,
            "n_novel": novelty > NOVEL_FROM,
            "n_unusual": (novelty > UNUSUAL_FROM) & (novelty <= NOVEL_FROM),
            "n_seen": is_seen,
            "given": given,
            "top": top,
            "expected": probs,
            "variance": probs * (1 - probs),
            "expected_in_top": probs * top,
            "topics": np.eye(len(self.topics))[leading] * found.has_topic_words[:, None],
        }
        return Tally(**{name: values.astype(float) for name, values in sums.items()})

    def _add_biases(self, probs: Array) -> Array:
        multi_label = self.model.multi_label
        probs = probs.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        logits = np.log(probs / (1 - probs) if multi_label else probs)
        biases = np.array(self.model.calibration.biases or 0)
        return probabilities(logits + biases, multi_label=multi_label)

    def _is_seen(self, texts: Sequence[str]) -> Mask:
        hashes = fingerprints(texts)
        return self._seen[self._seen.searchsorted(hashes)] == hashes

    @cached_property
    def _seen(self) -> Array:
        """The sorted fingerprints of all training texts, and last a number above any."""
        return np.append(np.union1d(self.model.trained_on, self.model.unlabelled), 2**32)
