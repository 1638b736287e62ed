"""From Docs to integers, and from those to the network's tensors."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.strings import StringStore
from spacy.tokens import Doc
from torch import Tensor

from ..nn.batch import Bags, Sequences
from ..runtime.lexicon import Lexicon
from ..runtime.tokens import Tokenizer, clean_doc
from ..runtime.vectors import Ints, starts_of
from .device import to_device

_WORTH_A_GROUP = 1000
"""Running the network once more costs about as much as this many tokens of padding."""


def make_bags(topic_ids: Ints, lengths: Ints, device: torch.device) -> Bags:
    """Bags of topic words, from each token's topic id (or -1) and each text's length."""
    present = topic_ids >= 0
    texts = np.arange(len(lengths)).repeat(lengths)[present]
    counts = np.bincount(texts, minlength=len(lengths))
    parts = (topic_ids[present], texts, starts_of(counts), counts)
    return Bags(*(to_device(part, device) for part in parts))


class WordCache:
    """The network's inputs for the words met so far. Row 0 stands for all that have no vector.

    A row never changes once written, so a batch may read the cache while another adds to it.

    Args:
        lexicon: Where the inputs come from.
        n_rows: Its size, which is fixed.

    Attributes:
        rows: The row of each token, by the hash of its text.
        unclean: The hashes of tokens whose Doc has to be cleaned and tokenized again.
    """

    def __init__(self, lexicon: Lexicon, n_rows: int) -> None:
        self.lexicon = lexicon
        self.n_rows = n_rows
        self.rows: dict[int, int] = {}
        self.unclean: set[int] = set()
        self.vectors = np.zeros((n_rows, lexicon.width), dtype=np.float32)
        self.word_ids = np.zeros((n_rows, lexicon.n_ids), dtype=np.int64)
        self.topic_ids = np.full(n_rows, -1, dtype=np.int64)
        self.novelties = np.zeros((n_rows, 2), dtype=np.float32)
        self._word_rows: dict[str, int] = {}
        self._on_device: Tensor | None = None
        self._n_uploaded = 0
        self._lock = threading.Lock()

    def add(self, keys: list[int], strings: StringStore) -> None:
        """Give rows to new tokens. Tokens that are one word share a row."""
        lexicon, tokens = self.lexicon, [strings[key] for key in keys]
        words = list(map(lexicon.spell, tokens))
        new = [word for word in dict.fromkeys(words) if word not in self._word_rows]
        rows = np.arange(len(new)) + len(self._word_rows) + 1
        inputs = lexicon.read(new)
        self.vectors[rows], self.word_ids[rows] = inputs.vectors, inputs.word_ids
        self.topic_ids[rows], self.novelties[rows] = inputs.topic_ids, inputs.novelties
        self._word_rows.update(zip(new, (rows * inputs.is_known).tolist(), strict=True))
        self.unclean.update(compress(keys, map(lexicon.normalizer.needs_cleaning, tokens)))
        self.rows.update(zip(keys, map(self._word_rows.__getitem__, words), strict=True))

    def get_vectors(self, rows: Ints, device: torch.device) -> Tensor:
        """The vectors in these rows, on the `device`. A GPU is sent each one only once."""
        if device.type == "cpu":
            return torch.from_numpy(self.vectors[rows])
        with self._lock:
            if self._on_device is None or self._on_device.device != device:
                self._on_device = torch.zeros(self.vectors.shape, device=device)
                self._n_uploaded = 0
            start, end = self._n_uploaded, len(self._word_rows) + 1
            if end > start:
                self._on_device[start:end] = to_device(self.vectors[start:end], device)
                self._n_uploaded = end
            return self._on_device.index_select(0, to_device(rows, device))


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

    def split_by_length(self) -> list[Ints]:
        """All the texts as one group, or as the long and the short if that saves much padding."""
        order = np.argsort(-self.lengths, kind="stable")
        savings = (self.lengths[order[0]] - self.lengths[order]) * np.arange(len(self), 0, -1)
        if savings.max() < _WORTH_A_GROUP:
            return [np.arange(len(self))]
        return np.split(order, [savings.argmax()])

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
            vectors=self.cache.get_vectors(rows, device),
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
    """Turns Docs into a `TokenBatch`.

    Args:
        lexicon: The model's words.
        tokenizer: The pipeline's, for texts that have to be cleaned.
        max_words: How many distinct tokens to remember before starting a new cache.
    """

    def __init__(self, lexicon: Lexicon, tokenizer: Tokenizer | None, max_words: int) -> None:
        self.lexicon = lexicon
        self.tokenizer = tokenizer
        self.max_words = max_words
        self._cache = WordCache(lexicon, 1)
        self._lock = threading.Lock()

    def __call__(self, docs: Sequence[Doc]) -> TokenBatch:
        cache, keys, rows = self._find_rows(docs)
        positions = np.arange(len(rows))
        if cache.unclean and not cache.unclean.isdisjoint(keys):
            docs, positions = self._clean(docs, cache.unclean)
            cache, _, rows = self._find_rows(docs)
        lengths = np.fromiter(map(len, docs), dtype=np.int64, count=len(docs))
        topic_ids = self.lexicon.join_phrases(cache.topic_ids[rows], lengths)
        texts = TokenBatch(cache, rows, topic_ids, positions, lengths)
        return texts if rows.all() else texts.keep(rows > 0)

    def _find_rows(self, docs: Sequence[Doc]) -> tuple[WordCache, list[int], Ints]:
        # On short texts, this takes half the time of `Doc.to_array`.
        keys = [token.orth for doc in docs for token in doc]
        cache = self._cache
        try:
            return cache, keys, _look_up(cache, keys)
        except KeyError:
            cache = self._add_tokens(docs, keys)
            return cache, keys, _look_up(cache, keys)

    def _clean(self, docs: Sequence[Doc], unclean: set[int]) -> tuple[list[Doc], Ints]:
        """The cleaned Docs, and each of their tokens' place among those of `docs`."""
        cleaned, start = [], 0
        positions: list[int] = []
        for doc in docs:
            is_clean = unclean.isdisjoint([token.orth for token in doc])
            new, origins = (
                (doc, range(len(doc)))
                if is_clean
                else clean_doc(doc, self.lexicon.normalizer, self.tokenizer)
            )
            cleaned.append(new)
            positions += [start + origin for origin in origins]
            start += len(doc)
        return cleaned, np.array(positions, dtype=np.int64)

    def _add_tokens(self, docs: Sequence[Doc], keys: list[int]) -> WordCache:
        strings = docs[0].vocab.strings
        if any(doc.vocab is not docs[0].vocab for doc in docs):
            strings = StringStore([token.text for doc in docs for token in doc])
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
