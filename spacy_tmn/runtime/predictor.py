"""Strings in, arrays out, with no Docs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from ..errors import TMNError
from .decisions import Outputs, Prediction
from .engine import Engine
from .objects import as_rows
from .state import State
from .text import join_cells, without_surrogates
from .tokens import MAX_STRINGS, ChunkSplitter, cut_chunk, works_by_chunk

_BATCH_TEXTS = 1000
_BATCH_CHARS = 500_000


class Predictor:
    """Classifies strings as a pipeline does, in bounded memory. It can be shared and pickled.

    Args:
        classify: From a batch of texts to the network's outputs.
        state: The model's labels and calibration.
        threshold: The probability from which a label applies, in a multi-label model.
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
        """Classify strings: a list, a column, or a table.

        Of a table, it reads the text columns that the model was trained on, or else "text".

        A missing value, such as None or NaN, is read as an empty text.
        """
        found = self._state.predict(
            self.run(as_texts(texts, self._state.text_columns)), self._threshold
        )
        found.remember_index(texts)
        return found

    def run(self, texts: Sequence[str]) -> Outputs:
        """The network's outputs, before calibration."""
        parts = list(map(self._classify, self._batches(texts)))
        return parts[0] if len(parts) == 1 else Outputs.join(parts)

    def _batches(self, texts: Sequence[str]) -> Iterator[Sequence[str]]:
        """Batches of a bounded number of texts and characters. No texts make one empty batch."""
        for start in range(0, max(1, len(texts)), _BATCH_TEXTS):
            batch = texts[start : start + _BATCH_TEXTS]
            if sum(map(len, batch)) <= min(_BATCH_CHARS, self._max_length):
                joined = "".join(batch)
                if without_surrogates(joined) is joined:
                    yield batch
                    continue
            part: list[str] = []
            n_chars = 0
            for text in batch:
                if part and n_chars + len(text) > _BATCH_CHARS:
                    yield part
                    part, n_chars = [], 0
                part.append(without_surrogates(text[: self._max_length]))
                n_chars += len(part[-1])
            yield part


class ChunkClassifier:
    """Runs an `Engine` on strings, which it cuts as spaCy's tokenizer would, without Docs.

    Args:
        tokenizer, lang, defaults: As for `ChunkSplitter`.
    """

    def __init__(self, engine: Engine, tokenizer: Any, lang: str | None, defaults: Any) -> None:
        self._engine, self._language = engine, (tokenizer, lang, defaults)
        self._splitter = ChunkSplitter(*self._language)
        engine.warm_up_chunks(self._splitter)

    def __call__(self, texts: Sequence[str]) -> Outputs:
        return self._engine.classify_chunks(texts, self._splitter)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._engine, *self._language)


class DocClassifier:
    """Classifies strings through a pipeline's Docs, and keeps its vocabulary from growing.

    Args:
        nlp: The pipeline.
        classify: From the pipeline and a batch of texts to the network's outputs.
    """

    def __init__(self, nlp: Any, classify: Callable[[Any, Sequence[str]], Outputs]) -> None:
        self._nlp, self._classify = nlp, classify
        self._max_strings = len(nlp.vocab.strings) + MAX_STRINGS
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> Outputs:
        with self._lock:
            is_full = len(self._nlp.vocab.strings) > self._max_strings
            with self._nlp.memory_zone() if is_full else nullcontext():
                return self._classify(self._nlp, texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._nlp, self._classify)


def without_docs(engine: Engine, nlp: Any) -> Callable[[Sequence[str]], Outputs] | None:
    """A way to run a pipeline's engine on strings that makes no Docs, if there is one."""
    normalizer = engine.lexicon.normalizer
    if normalizer.own_tokens:
        engine.warm_up_chunks(cut_chunk)
        return engine.classify_texts
    if works_by_chunk(nlp.tokenizer) and not (normalizer.boilerplate or engine.terms):
        return ChunkClassifier(engine, nlp.tokenizer, nlp.lang, nlp.Defaults)
    return None


def as_texts(texts: Any, columns: Sequence[str] = ()) -> list[str]:
    """The strings of a list or a column. Of a table, its text `columns`, or else its "text"."""
    if isinstance(texts, str):
        raise TMNError("predict takes several texts. For one, pass a list: predict([text]).")
    if isinstance(texts, list) and set(map(type, texts)) <= {str}:
        return texts
    found, wanted = list[str](), [column.strip().casefold() for column in columns]
    for row in as_rows(texts):
        by_name = {key.strip().casefold(): cell for key, cell in row.items()}
        if wanted not in ([], ["text"]) and all(name in by_name for name in wanted):
            cells = (by_name[name] for name in wanted)
            found.append(join_cells(str(cell) for cell in cells if cell is not None))
            continue
        if "text" not in row and len(row) != 1:
            names = " and ".join(map(repr, columns or ["text"]))
            raise TMNError(
                f"There is no column {names} among {list(row)}. Pass the column of texts."
            )
        text = row["text"] if "text" in row else next(iter(row.values()))
        if not isinstance(text, str | None):
            raise TMNError(f"Text {len(found) + 1} is no string, but {text!r:.60}.")
        found.append(text or "")
    return found
