"""Strings in, arrays out, with no Docs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import TMNError
from .decisions import Mask, Outputs
from .engine import Engine
from .objects import as_rows
from .state import State
from .text import without_surrogates
from .tokens import MAX_STRINGS, ChunkSplitter

_BATCH_TEXTS = 1000
_BATCH_CHARS = 500_000


@dataclass(frozen=True)
class Prediction:
    """The answers for some texts, one row each.

    Attributes:
        labels: The model's labels, in the order of the columns.
        probabilities: (texts, labels), as in `doc.cats`.
        decisions: (texts, labels), true where a text is given a label.
        topics: (texts, topics), as in `doc._.topics`.
        novelty: As in `doc._.novelty`, or None for a model without it.
        familiarity: The score that novelty is the reversed rank of.
        has_topic_words: Without one, a text has the mean mixture and no leading topic.
    """

    labels: list[str]
    probabilities: NDArray[np.float64]
    decisions: Mask
    topics: NDArray[np.float32]
    novelty: NDArray[np.float64] | None
    familiarity: NDArray[np.float32]
    has_topic_words: Mask

    def __len__(self) -> int:
        return len(self.topics)

    @cached_property
    def predicted_labels(self) -> list[list[str]]:
        """A list of labels for each text, which is empty if the model abstains."""
        given: list[list[str]] = [[] for _ in range(len(self))]
        for row, column in zip(
            *(part.tolist() for part in np.nonzero(self.decisions)), strict=True
        ):
            given[row].append(self.labels[column])
        return given

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns of `spacy-tmn predict`, less the topic's name."""
        try:
            import pandas
        except ImportError as error:
            raise TMNError("to_frame needs pandas: pip install pandas") from error
        leading = pandas.Series(self.topics.argmax(1), dtype="Int64").where(self.has_topic_words)
        columns = {
            "labels": self.predicted_labels,
            "confidence": self.probabilities.max(1) if self.labels else None,
            "novelty": self.novelty,
            "topic": leading,
            **{f"cats.{k}": p for k, p in zip(self.labels, self.probabilities.T, strict=True)},
        }
        return pandas.DataFrame({f"predicted_{name}": values for name, values in columns.items()})


class Predictor:
    """Classifies strings as a pipeline does. Its memory is bounded, and threads may share it.

    Args:
        classify: From a batch of texts to the network's outputs.
        state: The model's labels and calibration.
        threshold: The component's, for independent labels.
        max_length: A longer text is read by its beginning.
    """

    def __init__(
        self,
        classify: Callable[[Sequence[str]], Outputs],
        state: State,
        threshold: float,
        max_length: int,
    ) -> None:
        self._classify = classify
        self._state = state
        self._threshold = threshold
        self._max_length = max_length

    @property
    def labels(self) -> list[str]:
        return list(self._state.labels)

    def predict(self, texts: Any) -> Prediction:
        """Classify strings: a list, a column, or a table with a column "text".

        A missing value, such as None or NaN, is read as an empty text.
        """
        outputs, state = self.run(as_texts(texts)), self._state
        probs = state.get_probabilities(outputs.logits, outputs.has_words)
        decisions = state.decide(probs, outputs, self._threshold)
        novelty = state.get_novelty(outputs)
        return Prediction(
            self.labels,
            probs,
            decisions,
            outputs.topics,
            novelty,
            outputs.familiarity,
            outputs.has_topic_words,
        )

    def run(self, texts: Sequence[str]) -> Outputs:
        """The network's outputs, before calibration."""
        parts = list(map(self._classify, self._batches(texts)))
        return parts[0] if len(parts) == 1 else Outputs.join(parts)

    def _batches(self, texts: Sequence[str]) -> Iterator[Sequence[str]]:
        for start in range(0, max(1, len(texts)), _BATCH_TEXTS):
            batch = texts[start : start + _BATCH_TEXTS]
            joined = "".join(batch)
            if len(joined) > self._max_length or without_surrogates(joined) != joined:
                batch = [without_surrogates(text[: self._max_length]) for text in batch]
            size = max(1, len(batch) * _BATCH_CHARS // max(len(joined), 1))
            yield from (batch[at : at + size] for at in range(0, max(1, len(batch)), size))


class ChunkClassifier:
    """Runs an `Engine` on strings, for a pipeline `nlp` whose tokenizer `works_by_chunk`."""

    def __init__(self, engine: Engine, nlp: Any) -> None:
        self._engine = engine
        self._splitter = ChunkSplitter(nlp.tokenizer, nlp.lang, nlp.Defaults)
        engine.warm_up_chunks(self._splitter)

    def __call__(self, texts: Sequence[str]) -> Outputs:
        return self._engine.classify_texts(texts, self._splitter)


class DocClassifier:
    """Runs `classify`, which makes Docs with `nlp`, whose vocabulary it keeps bounded."""

    def __init__(self, nlp: Any, classify: Callable[[Sequence[str]], Outputs]) -> None:
        self._nlp, self._classify = nlp, classify
        self._max_strings = len(nlp.vocab.strings) + MAX_STRINGS
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> Outputs:
        with self._lock:
            is_full = len(self._nlp.vocab.strings) > self._max_strings
            with self._nlp.memory_zone() if is_full else nullcontext():
                return self._classify(texts)


def as_texts(texts: Any) -> list[str]:
    """The strings of a list, a column, or a table's column "text"."""
    if isinstance(texts, str):
        raise TMNError("predict takes several texts. For one, pass a list: predict([text]).")
    if isinstance(texts, list) and set(map(type, texts)) <= {str}:
        return texts
    found: list[str] = []
    for row in as_rows(texts):
        if "text" not in row and len(row) != 1:
            raise TMNError(
                f"There is no column 'text' among {list(row)}. Pass the column of texts."
            )
        text = row["text"] if "text" in row else next(iter(row.values()))
        if not isinstance(text, str | None):
            raise TMNError(f"Text {len(found) + 1} is no string, but {text!r:.60}.")
        found.append(text or "")
    return found
