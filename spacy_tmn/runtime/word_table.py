"""The default network at inference: a table with one row a word, filled as words are met."""

import threading
from array import array
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice, pairwise, repeat
from struct import Struct
from typing import Any

import numpy as np

from .attribution import Shares
from .decisions import Outputs, familiarity
from .lexicon import Lexicon
from .network import FoldedNetwork, sum_rows
from .reader import Doc, cut_chunk
from .vectors import Floats, Ints

_FILL_WORDS = 2000
"""How many rows are worked out at a time."""
_SPARE_SHARE = 0.25
"""This share of the table is kept free for words that training did not have."""
_CHUNKS_A_WORD = 4
"""For each word of the table, the rows of this many chunks are remembered."""
_LONGEST_CHUNK = 40
"""A longer chunk is unlikely to come again, and is not remembered."""
_END, _END_MARK = -1, "\ud800"
"""The row and the chunk that stand where a text ends. No valid text has that character."""
_ROW = Struct("i")


class WordTable:
    """The `Network` that looks up each word's products with the filters. Threads may share it.

    Row 0 stands for all words that have no vector.

    Args:
        weights, lexicon: The trained network, and the words that it knows.
        size: How many words it keeps between batches.
        multi_label: Whether the labels are independent.
    """

    def __init__(
        self, weights: FoldedNetwork, lexicon: Lexicon, size: int, multi_label: bool
    ) -> None:
        self.weights = weights
        self.lexicon = lexicon
        self.size = size
        self.multi_label = multi_label
        self.rows: dict[str, int] = {}
        self._chunks = {_END_MARK: _ROW.pack(_END)}  # Rows as bytes, which are quickly joined.
        self._n_kept = 0
        self._lock = threading.Lock()
        self._allocate(size)

    reads_strings = True

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with an empty table."""
        return type(self), (self.weights, self.lexicon, self.size, self.multi_label)

    def warm_up(self) -> None:
        """Fill in the commonest training words, which are then never dropped."""
        with self._lock:
            if self._n_kept:
                return
            words = self.lexicon.words[: int((1 - _SPARE_SHARE) * self.size)]
            self._find_rows(words)
            self._n_kept = len(self.rows)
            words = [word for word in words if not word.isspace()]
            self._add_chunks([*words, *map(str.capitalize, words)])

    def run(self, contents: Sequence[str], docs: Sequence[Doc] | None) -> Outputs:
        reader = self.lexicon.reader
        # One list for the batch: one for each text would keep the garbage collector busy.
        if reader.own_tokens:
            chunks = f" {_END_MARK} ".join([*contents, ""]).split()
        else:
            texts = map(reader.tokens, contents, docs or repeat(None))
            chunks = [token for tokens in texts for token in (*tokens, _END_MARK)]
        with self._lock:
            self._trim()
            return self._classify(*self._look_up(chunks))

    def attribute(self, content: str, doc: Doc, mixture: Floats, direction: Floats) -> Shares:
        tokens, origins = self.lexicon.reader.locate(content, doc)
        inputs = self.lexicon.read(list(map(self.lexicon.recognize, tokens)))
        known = inputs.is_known
        words, matches = self.weights.read_words(
            inputs.vectors[known], inputs.word_ids[known], inputs.topic_ids[known]
        )
        of_words, of_topics = self.weights.attribute(words, matches, mixture, direction)
        bias = float(self.weights.bias @ direction)
        positions = np.array(origins, np.int64)[known]
        return Shares.of_tokens(len(doc), positions, of_words, matches, of_topics, bias, "exact")

    def rank_words(self, n_words: int) -> Ints:
        return self.weights.ranked_words

    def topic_shares(self) -> Floats:
        return self.weights.mean_mixture

    def to_files(self) -> dict[str, bytes]:
        return self.weights.to_files()

    def _look_up(self, chunks: list[str]) -> tuple[Ints, Ints]:
        """Find the rows of the texts' tokens, end to end, and each text's number of tokens."""
        packed: list[Any] = list(map(self._chunks.get, chunks))
        new = [place for place, rows in enumerate(packed) if rows is None]
        found = self._add_chunks(chunks[place] for place in new) if new else {}
        for place in new:
            packed[place] = found[chunks[place]]
        rows = np.frombuffer(b"".join(packed), np.intc).astype(np.int64)
        ends = np.flatnonzero(rows == _END)
        return rows[rows != _END], np.diff(ends, prepend=-1) - 1

    def _classify(self, rows: Ints, lengths: Ints) -> Outputs:
        topic_ids = self.lexicon.join_phrases(self.topic_ids[rows], lengths)
        texts = np.arange(len(lengths)).repeat(lengths)
        is_topic_word, is_known = topic_ids >= 0, rows > 0
        n_topic_words = np.bincount(texts[is_topic_word], minlength=len(lengths))
        n_words = np.bincount(texts[is_known], minlength=len(lengths))
        mixtures = self.weights.mixtures(topic_ids[is_topic_word], n_topic_words)
        logits = self.weights.classify(
            self.products, self.direct, rows[is_known], n_words, mixtures
        )
        n_skipped = (lengths - n_words) * self.lexicon.reader.own_tokens
        novelties = sum_rows(self.novelties, rows, lengths) + n_skipped[:, None]
        familiar = familiarity(logits, novelties, multi_label=self.multi_label)
        return Outputs(logits, mixtures, n_words > 0, n_topic_words > 0, familiar, logits[:, None])

    def _add_chunks(self, chunks: Iterable[str]) -> dict[str, bytes]:
        """Find each chunk's rows, and remember them. A Doc's token is not cut any further."""
        distinct, own_tokens = dict.fromkeys(chunks), self.lexicon.reader.own_tokens
        tokens, ends = [], [0]
        for chunk in distinct:
            tokens += cut_chunk(chunk) if own_tokens else [chunk]
            ends.append(_ROW.size * len(tokens))
        spellings = list(dict.fromkeys(tokens))
        words = list(map(self.lexicon.recognize, spellings))
        row_of = dict(zip(spellings, self._find_rows(words), strict=True))
        rows = array(_ROW.format, map(row_of.__getitem__, tokens)).tobytes()
        found = dict(zip(distinct, [rows[a:b] for a, b in pairwise(ends)], strict=True))
        self._chunks.update(item for item in found.items() if len(item[0]) <= _LONGEST_CHUNK)
        return found

    def _find_rows(self, words: Sequence[str]) -> list[int]:
        """Find the rows of words as the lexicon spells them, and fill those that are new."""
        new = list(filterfalse(self.rows.__contains__, dict.fromkeys(words)))
        if len(self.rows) + len(new) >= len(self.topic_ids):
            self._allocate(len(self.rows) + len(new) + self.size // 4)
        for start in range(0, len(new), _FILL_WORDS):
            self._fill(new[start : start + _FILL_WORDS])
        return list(map(self.rows.__getitem__, words))

    def _fill(self, words: list[str]) -> None:
        inputs, start = self.lexicon.read(words), len(self.rows) + 1
        rows = slice(start, start + len(words))
        read = self.weights.read_words(inputs.vectors, inputs.word_ids, inputs.topic_ids)
        self.products[:, rows], self.direct[rows] = self.weights.tabulate(*read)
        self.topic_ids[rows], self.novelties[rows] = inputs.topic_ids, inputs.novelties
        self.rows.update(zip(words, (np.r_[rows] * inputs.is_known).tolist(), strict=True))

    def _trim(self) -> None:
        """Bound the memory. Common words tend to be met early, so the latest are dropped."""
        max_chunks = _CHUNKS_A_WORD * self.size
        if len(self.rows) <= self.size and len(self._chunks) <= max_chunks:
            return
        if len(self.rows) > self.size:
            self.rows = dict(islice(self.rows.items(), (self._n_kept + self.size) // 2))
        if len(self.topic_ids) > 2 * self.size:
            self._allocate(self.size)
        still_there = (
            (chunk, rows)
            for chunk, rows in self._chunks.items()
            if max(array(_ROW.format, rows)) <= len(self.rows)
        )
        self._chunks = dict(islice(still_there, max_chunks // 2))

    def _allocate(self, size: int) -> None:
        """Make arrays for `size` words. Their rows take no memory until they are written to."""
        n_blocks, _, n_filters = self.weights.filters.shape
        products = np.zeros((n_blocks, size + 1, n_filters), np.float32)
        direct = np.zeros((size + 1, 2 * len(self.weights.bias)), np.float32)
        topic_ids, novelties = np.full(size + 1, -1), np.zeros((size + 1, 2), np.float32)
        if self.rows:
            used = slice(len(self.rows) + 1)
            products[:, used], direct[used] = self.products[:, used], self.direct[used]
            topic_ids[used], novelties[used] = self.topic_ids[used], self.novelties[used]
        self.products: Floats = products
        self.direct: Floats = direct
        self.topic_ids: Ints = topic_ids
        self.novelties: Floats = novelties
