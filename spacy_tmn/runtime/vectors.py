"""Frozen word vectors, in the two forms that a saved pipeline can carry."""

import json
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .kernel import Index, compiled, make_index
from .text import is_emoji, lower_in_place

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
_BLOCK_CELLS = 1 << 22
"""How many cosines `nearest` holds at a time."""
_GROUPED_ROWS, _SUMMED_ROWS = 256, 4096
_LONGEST_WORD = 100
_WORD_PART = re.compile(r"[^!-/:-@\[-`{-~]+|.")
_PLAIN = re.compile(r"[!-~]+")
_LEADING_WORD = "a"
_WORD_START_MARKS = "▁Ġ"


def unit(rows: NDArray[Any]) -> Floats:
    """Scale each row to length 1. A row of zeros stays one."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return (rows / np.maximum(norms, 1e-12)).astype(np.float32)


def starts_of(lengths: Ints) -> Ints:
    """Where each item starts, if items of these lengths lie end to end."""
    return lengths.cumsum() - lengths


@compiled
def sum_rows(
    table: NDArray[Any], rows: Ints, lengths: Ints, scales: Floats | None = None
) -> Floats:
    """Add up the rows of items that lie end to end, each times its scale. -1 stands for none.

    Args:
        table: Of 32-bit floats, or of integers of 8 or 16 bits.
    """
    sums = np.zeros((len(lengths), table.shape[1]), np.float32)
    for items, own in group_by_length(rows, lengths, rows >= 0):
        for start in range(0, own.shape[1], _SUMMED_ROWS):
            part = own[:, start : start + _SUMMED_ROWS]
            found = table[part] if scales is None else table[part] * scales[part, None]
            sums[items] += found.sum(1, np.float32)
    return sums


def group_by_length(rows: Ints, lengths: Ints, is_kept: Any) -> Iterator[tuple[Ints, Ints]]:
    """Yield a few items that keep equally many rows, with those rows as an (items, rows) array."""
    owners = np.arange(len(lengths)).repeat(lengths)
    rows, lengths = rows[is_kept], np.bincount(owners[is_kept], minlength=len(lengths))
    starts = starts_of(lengths)
    for length in np.unique(lengths[lengths > 0]).tolist():
        items, size = np.flatnonzero(lengths == length), max(1, _GROUPED_ROWS // length)
        for group in np.split(items, range(size, len(items), size)):
            yield group, rows[starts[group, None] + np.arange(length)]


def join_lists(lists: Sequence[list[int]]) -> tuple[Ints, Ints]:
    """Lay lists end to end, and also return their lengths."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.fromiter(chain.from_iterable(lists), np.int64), lengths


@compiled
def find_pieces(words: Sequence[str], starting: Index, following: Index) -> tuple[Ints, Ints]:
    """Cut words into pieces, end to end, as an uncased WordPiece tokenizer cuts ASCII.

    Args:
        starting, following: The rows of the pieces that can start a word, and of those that go on.
    """
    found: list[list[int]] = [[] for _ in words]
    for of_word, word in zip(found, words, strict=True):
        for rest in _WORD_PART.findall(lower_in_place(word[:_LONGEST_WORD])):
            pieces, known, end = [], starting, len(rest)
            while end:
                if rest[:end] in known:
                    pieces.append(known[rest[:end]])
                    known, rest = following, rest[end:]
                    end = len(rest)
                else:
                    end -= 1
            of_word += [] if rest else pieces
    return join_lists(found)


def nearest(queries: Floats, vectors: Floats, k: int) -> tuple[Ints, Floats]:
    """The rows of the `k` vectors nearest to each query, in no order, and their cosines."""
    k = min(k, len(vectors))
    rows, cosines = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    size = max(1, _BLOCK_CELLS // len(vectors))
    for block in (slice(start, start + size) for start in range(0, len(queries), size)):
        products = queries[block] @ vectors.T
        rows[block] = np.argpartition(products, -k)[:, -k:]
        cosines[block] = np.take_along_axis(products, rows[block], 1)
    return rows, cosines


class Vectors(ABC):
    """Frozen vectors.

    Args:
        table: One vector a row.
        index: JSON that says which rows make up a word.
        source: The name and revision of the model on the hub that they are from, if any.
        scales: What each row is multiplied by, so that a table can hold 8-bit integers.
    """

    kind: str

    def __init__(
        self,
        table: NDArray[Any],
        index: str,
        source: str | None = None,
        scales: Floats | None = None,
    ) -> None:
        self.table = np.ascontiguousarray(table)
        self.index = index
        self.source = source
        self.scales = np.ones(len(table), np.float32) if scales is None else scales

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.table, self.index, self.source, self.scales)

    def in_8_bits(self) -> "Vectors":
        """Rounded before training, so that it sees what a saved pipeline will."""
        if self.table.dtype == np.int8:
            return self
        table = self.table.astype(np.float32)
        steps = np.maximum(np.abs(table).max(1), 1e-12) / np.iinfo(np.int8).max
        table /= steps[:, None]
        return type(self)(
            table.round(out=table).astype(np.int8), self.index, self.source, steps * self.scales
        )

    @property
    def model_name(self) -> str | None:
        """The `source` without its revision."""
        return self.source and self.source.rpartition("@")[0]

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @abstractmethod
    def rows(self, word: str) -> list[int]:
        """The rows of a normalised word: none if it is unknown."""

    @abstractmethod
    def _entries(self) -> list[str]:
        """The words or pieces in the order of their rows, which is roughly that of frequency."""

    def common_words(self, limit: int) -> list[str]:
        """The first entries that are whole words of two letters or more, in lower case."""
        words = dict.fromkeys(entry.lower() for entry in self._entries())
        whole = (word for word in words if len(word) > 1 and word.isalpha())
        return list(islice((word for word in whole if len(self.rows(word)) == 1), limit))

    def __getitem__(self, words: Sequence[str]) -> Floats:
        """Each word's mean row, or zeros."""
        return self.average(*join_lists([self.rows(word) for word in words]))

    def average(self, flat: Ints, lengths: Ints) -> Floats:
        """Find the mean of each word's rows, which lie end to end, or zeros if it has none."""
        table, scales = self.table, self.scales
        if table.dtype != np.int8:  # Before training, and in the oldest pipelines.
            table, scales, flat = table[flat].astype(np.float32), scales[flat], np.arange(len(flat))
        sums = sum_rows(table, flat, lengths, scales.astype(np.float32, copy=False))
        sums /= np.maximum(lengths, 1, dtype=np.float32)[:, None]
        return sums


class WordVectors(Vectors):
    """One row a word. The index is the list of words."""

    kind = "words"

    @classmethod
    def from_words(cls, words: Sequence[str], table: NDArray[Any]) -> "WordVectors":
        return cls(table, json.dumps(list(words)))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(json.loads(self.index))}

    def _entries(self) -> list[str]:
        return list(self._rows)

    def rows(self, word: str) -> list[int]:
        row = self._rows.get(word, self._rows.get(word.lower()))
        return [] if row is None else [row]


class PieceVectors(Vectors):
    """A transformer's input table. The index is its tokenizer, so any word has pieces."""

    kind = "pieces"

    @cached_property
    def _tokenizer(self) -> tuple[Any, set[int]]:
        from tokenizers import Tokenizer

        spec = json.loads(self.index) | {"padding": None, "truncation": None}
        special = {token["id"] for token in spec["added_tokens"] if token["special"]}
        tokenizer: Any = Tokenizer.from_str(json.dumps(spec))
        # From tokenizers 1.0 on, only a compiled tokenizer encodes.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, special

    def _entries(self) -> list[str]:
        vocab = json.loads(self.index)["model"]["vocab"]
        pieces = sorted(vocab, key=vocab.__getitem__) if isinstance(vocab, dict) else dict(vocab)
        return [piece.lstrip(_WORD_START_MARKS) for piece in pieces]

    def rows(self, word: str) -> list[int]:
        if word.isspace():
            return []
        special = self._tokenizer[1]
        return [piece for piece in self._pieces(word[:_LONGEST_WORD]) if piece not in special]

    def _pieces(self, word: str) -> list[int]:
        return self._encode(word)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer[0].encode(text, add_special_tokens=False).ids


class SpelledPieceVectors(PieceVectors):
    """Looks a word up as the transformer knows it best.

    That is after a space, which byte-level BPE makes part of the first piece, and with a
    capital if the word then has fewer pieces. An emoji without a piece is read by its name.
    """

    kind = "spelled pieces"

    @cached_property
    def _n_leading(self) -> int:
        return len(self._encode(_LEADING_WORD))

    @cached_property
    def _is_cased(self) -> bool:
        return self._encode("A") != self._encode("a")

    @cached_property
    def _word_pieces(self) -> tuple[Index, Index] | None:
        """The arguments of `find_pieces`, if the tokenizer is like that of an uncased BERT."""
        spec = json.loads(self.index)
        kinds = [
            (spec.get(part) or {}).get("type") for part in ("normalizer", "pre_tokenizer", "model")
        ]
        if self._is_cased or kinds != ["BertNormalizer", "BertPreTokenizer", "WordPiece"]:
            return None
        vocab, mark = spec["model"]["vocab"], spec["model"]["continuing_subword_prefix"]
        following = {p.removeprefix(mark): row for p, row in vocab.items() if p.startswith(mark)}
        return make_index(vocab), make_index(following)

    def __getitem__(self, words: Sequence[str]) -> Floats:
        """Find each word's mean row. Plain words go past the tokenizer, which is far slower."""
        if self._word_pieces is None:
            return super().__getitem__(words)
        means = self.average(*find_pieces(words, *self._word_pieces))
        if others := [n for n, word in enumerate(words) if not _PLAIN.fullmatch(word)]:
            means[others] = super().__getitem__([words[n] for n in others])
        return means

    def rows(self, word: str) -> list[int]:
        if self._word_pieces and _PLAIN.fullmatch(word):
            return find_pieces([word], *self._word_pieces)[0].tolist()
        return super().rows(word)

    def _pieces(self, word: str) -> list[int]:
        pieces = self._after_space(word)
        if is_emoji(word) and self._tokenizer[1].intersection(pieces):
            return self._after_space(unicodedata.name(word[0], "").lower())
        if len(pieces) > 1 and self._is_cased and word.islower():
            capitalised = self._after_space(word.capitalize())
            if len(capitalised) < len(pieces) and self._tokenizer[1].isdisjoint(capitalised):
                return capitalised
        return pieces

    def _after_space(self, word: str) -> list[int]:
        return self._encode(f"{_LEADING_WORD} {word}")[self._n_leading :] if word else []


VECTOR_KINDS = {kind.kind: kind for kind in (WordVectors, PieceVectors, SpelledPieceVectors)}
