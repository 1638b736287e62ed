"""The table with one row a word, which grows as words are met and keeps the commonest."""

from collections.abc import Sequence
from itertools import filterfalse, islice

import numpy as np

from .decisions import Outputs, familiarity
from .lexicon import Lexicon
from .network import FoldedNetwork
from .vectors import Floats, Ints

_FILL_WORDS = 2000
"""How many rows are worked out at a time."""
_SPARE_SHARE = 0.25
"""This share of the table is kept free for words that training did not have."""


class WordTable:
    """Each word's products with the filters, and its direct terms of the logits.

    Row 0 stands for all words that have no vector. It is not safe to share between threads.

    Args:
        size: How many words it keeps between batches.
        multi_label: Whether the labels are independent.
    """

    def __init__(
        self, network: FoldedNetwork, lexicon: Lexicon, size: int, *, multi_label: bool
    ) -> None:
        self.network, self.lexicon = network, lexicon
        self.size, self.multi_label = size, multi_label
        self.rows: dict[str, int] = {}
        self._n_kept = 0
        self._allocate(size)

    def add_training_words(self) -> list[str]:
        """Work out the commonest training words, which are never dropped, and return them."""
        words = self.lexicon.words[: int((1 - _SPARE_SHARE) * self.size)]
        self.find_rows(words)
        self._n_kept = len(self.rows)
        return words

    def find_rows(self, words: Sequence[str]) -> list[int]:
        """The rows of words as the lexicon spells them, which are filled if they are new."""
        new = list(filterfalse(self.rows.__contains__, dict.fromkeys(words)))
        if len(self.rows) + len(new) >= len(self.topic_ids):
            self._allocate(len(self.rows) + len(new) + self.size // 4)
        for start in range(0, len(new), _FILL_WORDS):
            self._fill(new[start : start + _FILL_WORDS])
        return list(map(self.rows.__getitem__, words))

    def trim(self) -> bool:
        """Make room if the table is over its size, and return whether it was.

        The training words stay, and so does the half of the others that was met first, since
        common words tend to be met early.
        """
        if len(self.rows) <= self.size:
            return False
        self.rows = dict(islice(self.rows.items(), (self._n_kept + self.size) // 2))
        if len(self.topic_ids) > 2 * self.size:
            self._allocate(self.size)
        return True

    def classify(self, rows: Ints, lengths: Ints) -> Outputs:
        """The outputs for texts whose tokens lie end to end."""
        topic_ids = self.lexicon.join_phrases(self.topic_ids[rows], lengths)
        texts = np.arange(len(lengths)).repeat(lengths)
        is_topic_word, is_known = topic_ids >= 0, rows > 0
        n_topic_words, n_words = (
            np.bincount(texts[mask], minlength=len(lengths)) for mask in (is_topic_word, is_known)
        )
        mixtures = self.network.mixtures(topic_ids[is_topic_word], n_topic_words)
        logits = self.network.classify(
            self.products, self.direct, rows[is_known], n_words, mixtures
        )
        n_skipped = (lengths - n_words) * self.lexicon.normalizer.own_tokens
        familiar = familiarity(
            logits, texts, self.novelties[rows], n_skipped, multi_label=self.multi_label
        )
        return Outputs(logits, mixtures, n_words > 0, n_topic_words > 0, familiar)

    def _fill(self, words: list[str]) -> None:
        inputs, start = self.lexicon.read(words), len(self.rows) + 1
        rows = slice(start, start + len(words))
        read = self.network.read_words(inputs.vectors, inputs.word_ids, inputs.topic_ids)
        self.products[:, rows], self.direct[rows] = self.network.tabulate(*read)
        self.topic_ids[rows], self.novelties[rows] = inputs.topic_ids, inputs.novelties
        self.rows.update(zip(words, (np.r_[rows] * inputs.is_known).tolist(), strict=True))

    def _allocate(self, size: int) -> None:
        """Make arrays for `size` words. Their rows take no memory until they are written to."""
        n_blocks, _, n_filters = self.network.filters.shape
        products = np.zeros((n_blocks, size + 1, n_filters), np.float32)
        direct = np.zeros((size + 1, 2 * len(self.network.bias)), np.float32)
        topic_ids, novelties = np.full(size + 1, -1), np.zeros((size + 1, 2), np.float32)
        if self.rows:
            used = slice(len(self.rows) + 1)
            products[:, used], direct[used] = self.products[:, used], self.direct[used]
            topic_ids[used], novelties[used] = self.topic_ids[used], self.novelties[used]
        self.products: Floats = products
        self.direct: Floats = direct
        self.topic_ids: Ints = topic_ids
        self.novelties: Floats = novelties
