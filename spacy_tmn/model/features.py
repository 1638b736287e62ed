"""From Docs to integers, and from those to the network's tensors."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.strings import StringStore
from spacy.tokens import Doc
from torch import Tensor

from ..nn.batch import Bags, Sequences
from ..vocab.lexicon import Lexicon
from ..vocab.vectors import Ints, starts_of


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def make_bags(topic_ids: Ints, lengths: Ints, device: torch.device) -> Bags:
    """Bags of topic words, from each token's topic id (or -1) and each text's length."""
    present = topic_ids >= 0
    texts = np.arange(len(lengths)).repeat(lengths)[present]
    counts = np.bincount(texts, minlength=len(lengths))
    parts = (topic_ids[present], texts, starts_of(counts), counts)
    return Bags(*(to_device(part, device) for part in parts))


class WordCache:
    """The words met so far, one row each. Row 0 stands for all that have no vector.

    A row never changes once written, so a batch may read a cache while another adds to it.
    """

    def __init__(self, lexicon: Lexicon, n_rows: int) -> None:
        self.lexicon = lexicon
        self.n_rows = n_rows
        self.rows: dict[int, int] = {}
        self.vectors = np.zeros((n_rows, lexicon.width), dtype=np.float32)
        self.word_ids = np.zeros((n_rows, lexicon.n_ids), dtype=np.int64)
        self.topic_ids = np.full(n_rows, -1, dtype=np.int64)

    def add(self, keys: list[int], strings: StringStore) -> None:
        words = [strings[key] for key in keys]
        rows = np.arange(len(keys)) + len(self.rows) + 1
        self.vectors[rows] = vectors = self.lexicon.embed(words)
        self.word_ids[rows] = word_ids = self.lexicon.word_ids(words)
        self.topic_ids[rows] = topic_ids = self.lexicon.topic_ids(words)
        known = vectors.any(1) | word_ids.any(1) | (topic_ids >= 0)
        self.rows.update(zip(keys, (rows * known).tolist(), strict=True))


@dataclass(frozen=True)
class TokenBatch:
    """Texts end to end, without the tokens that have no vector."""

    cache: WordCache
    rows: Ints
    """Each token's row in `cache`."""
    topic_ids: Ints
    """Each token's topic word, or -1."""
    positions: Ints
    """Each token's place among all the tokens of the Docs."""
    lengths: Ints

    def __len__(self) -> int:
        return len(self.lengths)

    def count(self, mask: NDArray[np.bool_]) -> Ints:
        """How many of each text's tokens the mask holds."""
        return np.bincount(np.arange(len(self)).repeat(self.lengths)[mask], minlength=len(self))

    def keep(self, mask: NDArray[np.bool_]) -> "TokenBatch":
        """The same texts with only some of their tokens."""
        return self._take(mask, self.count(mask))

    def select(self, texts: Ints) -> "TokenBatch":
        lengths = self.lengths[texts]
        shifts = (starts_of(self.lengths)[texts] - starts_of(lengths)).repeat(lengths)
        return self._take(np.arange(len(shifts)) + shifts, lengths)

    def by_length(self, max_tokens: int) -> Iterator[Ints]:
        """Groups of texts of like length, each within `max_tokens` once padded, or of one text."""
        order = np.argsort(-self.lengths, kind="stable")
        start = 0
        while start < len(order):
            size = max(1, max_tokens // max(1, int(self.lengths[order[start]])))
            yield order[start : start + size]
            start += size

    def pad(self, values: Ints) -> Ints:
        """One value a token, as a matrix with one row a text and at least one column."""
        real = np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]
        padded = np.zeros(real.shape, dtype=np.int64)
        padded[real] = values
        return padded

    def bags(self, device: torch.device) -> Bags:
        return make_bags(self.topic_ids, self.lengths, device)

    def sequences(self, device: torch.device, context: Tensor | None = None) -> Sequences:
        """`context`, if given, has one row for each token of the Docs."""
        if context is None:
            rows, places = np.unique(self.rows, return_inverse=True)
        else:
            rows, places = self.rows, np.arange(len(self.rows))
            context = context.index_select(0, to_device(self.positions, device))
        return Sequences(
            vectors=to_device(self.cache.vectors[rows], device),
            word_ids=to_device(self.cache.word_ids[rows], device),
            topic_ids=to_device(self.cache.topic_ids[rows], device),
            tokens=to_device(self.pad(places + 1), device),
            context=context,
        )

    def _take(self, tokens: NDArray[Any], lengths: Ints) -> "TokenBatch":
        return replace(
            self,
            rows=self.rows[tokens],
            topic_ids=self.topic_ids[tokens],
            positions=self.positions[tokens],
            lengths=lengths,
        )


class Featurizer:
    """Turns Docs into `TokenBatch`. It remembers `max_words` words, then starts a new cache."""

    def __init__(self, lexicon: Lexicon, max_words: int) -> None:
        self.lexicon = lexicon
        self.max_words = max_words
        self._cache = WordCache(lexicon, 1)
        self._lock = threading.Lock()

    def __call__(self, docs: Sequence[Doc]) -> TokenBatch:
        # On short texts, this takes half the time of `Doc.to_array`.
        keys = [token.lower for doc in docs for token in doc]
        lengths = np.fromiter(map(len, docs), dtype=np.int64, count=len(docs))
        cache = self._cache
        try:
            rows = _look_up(cache, keys)
        except KeyError:
            cache = self._meet(docs, keys)
            rows = _look_up(cache, keys)
        topic_ids = self.lexicon.join_phrases(cache.topic_ids[rows], lengths)
        texts = TokenBatch(cache, rows, topic_ids, np.arange(len(rows)), lengths)
        return texts if rows.all() else texts.keep(rows > 0)

    def _meet(self, docs: Sequence[Doc], keys: list[int]) -> WordCache:
        strings = docs[0].vocab.strings
        if any(doc.vocab is not docs[0].vocab for doc in docs):
            strings = StringStore([token.lower_ for doc in docs for token in doc])
        distinct = list(dict.fromkeys(keys))
        with self._lock:
            cache = self._cache
            new = [key for key in distinct if key not in cache.rows]
            if len(cache.rows) + len(new) >= cache.n_rows:
                cache = WordCache(self.lexicon, max(self.max_words, len(distinct)) + 1)
                new = distinct
            if new:
                cache.add(new, strings)
            # A cache that one huge batch needed is not worth its memory afterwards.
            if cache.n_rows <= self.max_words + 1:
                self._cache = cache
        return cache


def _look_up(cache: WordCache, keys: list[int]) -> Ints:
    return np.fromiter(map(cache.rows.__getitem__, keys), dtype=np.int64, count=len(keys))
