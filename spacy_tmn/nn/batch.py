"""What the network reads.

Shapes throughout this package: B texts, L tokens in the longest, N distinct
words in the batch, K topics, V topic words, E the width of a word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..runtime.decisions import Mask
from ..runtime.lexicon import Lexicon
from ..runtime.vectors import Floats, Ints, starts_of
from .device import to_device, upload

_WORTH_A_GROUP = 1000
"""Running the network once more costs about as much as this many tokens of padding."""
_WORDS_AT_A_TIME = 10_000


@dataclass(frozen=True)
class Sequences:
    """Texts as sequences of words. Each distinct word is embedded only once."""

    vectors: Tensor
    """(N, vector width): the frozen vector of each word."""
    word_ids: Tensor
    """(N, 1 or more): each word's row of the residuals, then its characters'. 0 is none."""
    topic_ids: Tensor
    """(N,): each word's place among the topic words, or -1."""
    tokens: Tensor
    """(B, L): 1 + the index of each token's word, then 0 as padding."""
    context: Tensor | None = None
    """(N, context width): a transformer's output. Then each token is a word of its own."""


@dataclass(frozen=True)
class Bags:
    """Texts as bags of topic words, laid end to end: M words in all."""

    ids: Tensor
    """(M,): the topic words."""
    texts: Tensor
    """(M,): the text that each belongs to."""
    offsets: Tensor
    """(B,): where each text starts."""
    lengths: Tensor
    """(B,): how many topic words each text has."""

    def total(self, values: Tensor) -> Tensor:
        """Add up one value a word, (M,), to one a text, (B,)."""
        return values.new_zeros(len(self.offsets)).index_add(0, self.texts, values)


def gather(words: Tensor, tokens: Tensor) -> Tensor:
    """Spread one row a word, (N, E), to one a token, (B, L, E). Padding is zero."""
    rows = F.pad(words, (0, 0, 1, 0))
    return rows.index_select(0, tokens.flatten()).unflatten(0, tokens.shape)


def add_up(words: Tensor, tokens: Tensor) -> Tensor:
    """The sum over each text's tokens of one row a word: (N, E) to (B, E)."""
    if not words.is_cpu:  # There, the gradient of a bag waits for the device.
        return gather(words, tokens).sum(1)
    return F.embedding_bag(tokens, F.pad(words, (0, 0, 1, 0)), mode="sum")


def make_bags(topic_ids: Ints, lengths: Ints, device: torch.device) -> Bags:
    """Bags of topic words, from each token's topic id (or -1) and each text's length."""
    present = topic_ids >= 0
    texts = np.arange(len(lengths)).repeat(lengths)[present]
    counts = np.bincount(texts, minlength=len(lengths))
    return Bags(*upload([topic_ids[present], texts, starts_of(counts), counts], device))


@dataclass(frozen=True)
class TokenBatch:
    """Texts end to end, without the tokens that have no vector.

    What the network reads of each distinct word lies on its device. Choosing texts only
    computes indices, on the host, and so never waits for a GPU.

    Attributes:
        vectors, word_ids, word_topics: One row a word, as in `Sequences`.
        novelties: One row a word, as in `WordInputs`.
        rows: Each token's word.
        topic_ids: Each token's topic word, or -1. A phrase belongs to its first token.
        positions: Each token's place among all the tokens of the Docs that it came from.
        lengths, full_lengths: Each text's number of tokens, and with those that were left out.
    """

    vectors: Tensor
    word_ids: Tensor
    word_topics: Tensor
    novelties: Floats
    rows: Ints
    topic_ids: Ints
    positions: Ints
    lengths: Ints
    full_lengths: Ints

    @classmethod
    def of(
        cls,
        words: Sequence[str],
        tokens: Ints,
        lengths: Ints,
        lexicon: Lexicon,
        device: torch.device,
        positions: Ints | None = None,
    ) -> "TokenBatch":
        """Read texts whose `tokens`, which lie end to end, are indices into `words`."""
        spelled = list(map(lexicon.recognize, words))
        vectors = np.empty((len(words), lexicon.width), np.float32)
        novelties, is_known = np.empty((len(words), 2), np.float32), np.empty(len(words), bool)
        for start in range(0, len(words), _WORDS_AT_A_TIME):
            part = slice(start, start + _WORDS_AT_A_TIME)
            read = lexicon.read(spelled[part])
            vectors[part], novelties[part] = read.vectors, read.novelties
            is_known[part] = read.is_known
        word_topics = lexicon.topic_ids(spelled)
        word_ids, on_device = upload([lexicon.word_ids(spelled), word_topics], device)
        return cls(
            to_device(vectors, device),
            word_ids,
            on_device,
            novelties,
            tokens,
            lexicon.join_phrases(word_topics[tokens], lengths),
            np.arange(len(tokens)) if positions is None else positions,
            lengths,
            lengths,
        ).keep(is_known[tokens])

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.lengths)

    def count(self, mask: Mask) -> Ints:
        """How many of each text's tokens the mask holds."""
        return np.bincount(np.arange(len(self)).repeat(self.lengths)[mask], minlength=len(self))

    def keep(self, mask: Mask) -> "TokenBatch":
        """The same texts with only some of their tokens."""
        return self._take(mask, self.count(mask))

    def select(self, texts: Ints) -> "TokenBatch":
        lengths = self.lengths[texts]
        shifts = (self._starts[texts] - starts_of(lengths)).repeat(lengths)
        taken = self._take(np.arange(len(shifts)) + shifts, lengths)
        return replace(taken, full_lengths=self.full_lengths[texts])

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

    def bags(self) -> Bags:
        return make_bags(self.topic_ids, self.lengths, self.vectors.device)

    def sequences(self, context: Tensor | None = None) -> Sequences:
        """`context`, if given, has one row for each token of the Docs."""
        rows, places = self.rows, np.arange(len(self.rows))
        if context is None:
            rows, places = np.unique(self.rows, return_inverse=True)
        real = np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]
        padded = np.zeros(real.shape, dtype=np.int64)
        padded[real] = places + 1
        index, tokens, positions = upload([rows, padded, self.positions], self.vectors.device)
        return Sequences(
            vectors=self.vectors.index_select(0, index),
            word_ids=self.word_ids.index_select(0, index),
            topic_ids=self.word_topics.index_select(0, index),
            tokens=tokens,
            context=None if context is None else context.index_select(0, positions),
        )

    def _take(self, tokens: Ints | Mask, lengths: Ints) -> "TokenBatch":
        return replace(
            self,
            rows=self.rows[tokens],
            topic_ids=self.topic_ids[tokens],
            positions=self.positions[tokens],
            lengths=lengths,
        )
