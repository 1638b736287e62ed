"""The default network at inference: a table with one row a word, filled as words are met."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any

import numpy as np

from .attribution import Shares
from .decisions import Array, Outputs
from .kernel import make_index
from .lexicon import Lexicon
from .network import FoldedNetwork
from .reader import Doc
from .vectors import Floats, Ints

_FILL_WORDS = 500
"""How many rows are worked out at a time."""
_SPARE_SHARE = 0.25
"""This share of the table is kept free for words that training did not have."""
_LONGEST_TOKEN = 200
"""A longer token is unlikely to come again, and is not remembered."""


@dataclass
class _Rows:
    """The table's arrays. A row never changes once it is written, so readers need no lock.

    Attributes:
        products, addends: As `Scorer` takes them.
        topic_ids: As in `WordInputs`.
        n_used: How many rows are written, or promised to a thread that is writing them.
        of_tokens: The row of each token that has been met.
    """

    products: Array
    addends: Floats
    topic_ids: Ints
    n_used: int = 1
    of_tokens: dict[str, int] = field(default_factory=dict)

    def copy(self, n_kept: int, size: int) -> "_Rows":
        """Copy the first rows into a new table. The others take no memory until written to."""
        arrays: list[Array] = []
        for old in (self.products, self.addends, self.topic_ids):
            arrays.append(np.zeros((size, *old.shape[1:]), old.dtype))
            arrays[-1][:n_kept] = old[:n_kept]
        return _Rows(arrays[0], arrays[1], arrays[2], n_kept)


class WordTable:
    """The `Network` that looks up each word's products with the filters.

    Threads may share it, and run side by side. Row 0 stands for all words that have no vector.

    Args:
        weights, lexicon: The trained network, and the words that it knows.
        size: How many words it keeps between batches.
        multi_label: Whether the labels are independent.
    """

    reads_strings = True

    def __init__(
        self, weights: FoldedNetwork, lexicon: Lexicon, size: int, multi_label: bool
    ) -> None:
        self.weights = weights
        self.lexicon = lexicon
        self.size = size
        self.multi_label = multi_label
        sample = lexicon.read(lexicon.topic_words[:_FILL_WORDS])
        self._unit = weights.choose_unit(weights.read_words(sample)[0])
        self._scorer = weights.make_scorer(self._unit, multi_label)
        self._kept: dict[str, int] = {}
        self._index = make_index(self._kept)
        self._lock = threading.Lock()

        n_blocks, _, n_filters = weights.filters.shape
        addends = np.zeros((1, 2 * len(weights.bias) + 3), np.float32)
        addends[0, -3:-1] = lexicon.reader.own_tokens  # Such a word counts as unseen.
        products = np.zeros((1, n_blocks, n_filters), np.int16)
        self.rows = _Rows(products, addends, np.full(1, -1)).copy(1, 1 + size)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the rows. A copy has to `warm_up` again."""
        return type(self), (self.weights, self.lexicon, self.size, self.multi_label)

    def warm_up(self) -> None:
        """Fill in the commonest training words, for good. Call it before any text is read."""
        if self._kept:
            return
        words = self.lexicon.ranked_words[: int((1 - _SPARE_SHARE) * self.size)]
        self.rows = self.rows.copy(1, 1 + self.size)
        self._kept = dict(zip(words, self._fill(self.rows, 1, words), strict=True))
        self._index = make_index(self._kept)
        self.rows.n_used += len(words)

    def run(self, contents: Sequence[str], docs: Sequence[Doc] | None) -> Outputs:
        rows, lengths, new = self.lexicon.reader.look_up(contents, docs, self._index)
        table = self.rows
        if new:
            table, found = self._find_rows(new)
            is_new = rows < 0
            rows[is_new] = found[~rows[is_new]]

        topic_ids = self.lexicon.join_phrases(table.topic_ids[rows], lengths)
        scores = self._scorer(table.products, table.addends, rows, topic_ids, lengths)
        return Outputs(*scores, parts=scores[0][:, None])

    def attribute(self, content: str, doc: Doc, mixture: Floats, direction: Floats) -> Shares:
        tokens, origins = self.lexicon.reader.locate(content, doc)
        spelled = list(map(self.lexicon.recognize, tokens))
        known = self.lexicon.read(spelled).is_known
        words, matches = self.weights.read_words(self.lexicon.read(list(compress(spelled, known))))
        table, rows = self._find_rows(list(compress(tokens, known)))
        products = table.products[rows]
        of_words, of_topics = self.weights.attribute(
            words, matches, products, self._unit, mixture, direction
        )
        bias = float(self.weights.bias @ direction)
        positions = np.array(origins, np.int64)[known]
        return Shares.of_tokens(len(doc), positions, of_words, matches, of_topics, bias, "exact")

    def rank_words(self, n_words: int) -> Ints:
        return self.weights.ranked_words

    def topic_shares(self) -> Floats:
        return self.weights.mean_mixture

    def to_files(self) -> dict[str, bytes]:
        return self.weights.to_files()

    def _find_rows(self, tokens: list[str]) -> tuple[_Rows, Ints]:
        """Find the tokens' rows, and fill those that are new. Also return the table they are in."""
        with self._lock:
            table = self.rows
            rows = np.fromiter(map(table.of_tokens.get, tokens, repeat(-1)), np.int64, len(tokens))
            new = np.flatnonzero(rows < 0)
            if table.n_used + len(new) > len(table.topic_ids):
                # A thread that is still reading the full table keeps it until it is done.
                n_kept = 1 + len(self._kept)
                table = table.copy(n_kept, max(1 + self.size, n_kept + len(tokens)))
                new = np.arange(len(tokens))
                self.rows = table if len(table.topic_ids) <= 1 + self.size else self.rows
            start, table.n_used = table.n_used, table.n_used + len(new)
        if len(new):
            tokens = [tokens[number] for number in new.tolist()]
            words = list(map(self.lexicon.recognize, tokens))
            unseen = [word for word in dict.fromkeys(words) if word not in self._kept]
            filled = dict(zip(unseen, self._fill(table, start, unseen), strict=True))
            rows[new] = found = [filled[w] if w in filled else self._kept[w] for w in words]
            pairs = zip(tokens, found, strict=True)
            table.of_tokens.update(pair for pair in pairs if len(pair[0]) <= _LONGEST_TOKEN)
        return table, rows

    def _fill(self, table: _Rows, start: int, words: list[str]) -> list[int]:
        """Write a row for each word from `start` on, and list the rows that stand for them."""
        found: list[int] = []
        for first in range(0, len(words), _FILL_WORDS):
            inputs = self.lexicon.read(words[first : first + _FILL_WORDS])
            rows = slice(start + first, start + first + len(inputs.vectors))
            read = self.weights.read_words(inputs)
            table.products[rows], table.addends[rows, :-3] = self.weights.tabulate(
                *read, self._unit
            )
            table.addends[rows, -3:-1], table.addends[rows, -1] = inputs.novelties, 1
            table.topic_ids[rows] = inputs.topic_ids
            found += (np.arange(rows.start, rows.stop) * inputs.is_known).tolist()
        return found
