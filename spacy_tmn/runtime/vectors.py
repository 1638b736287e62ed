"""Frozen word vectors, in the two forms that a saved pipeline can carry."""

import json
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .text import is_emoji

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
_BLOCK_CELLS = 1 << 22
"""How many cosines `nearest` holds at a time."""
_LONGEST_WORD = 100
_LEADING_WORD = "a"
_WORD_START_MARKS = "▁Ġ"


def unit(rows: NDArray[Any]) -> Floats:
    """Scale each row to length 1. A row of zeros stays one."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return (rows / np.maximum(norms, 1e-12)).astype(np.float32)


def starts_of(lengths: Ints) -> Ints:
    """Where each item starts, if items of these lengths lie end to end."""
    return lengths.cumsum() - lengths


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
        return self.average([self.rows(word) for word in words])

    def average(self, rows: Sequence[list[int]]) -> Floats:
        """The mean of each list of rows, or zeros for an empty one."""
        lengths = np.array([len(word) for word in rows], dtype=np.int64)
        means = np.zeros((len(rows), self.width), dtype=np.float32)
        for length in np.unique(lengths[lengths > 0]).tolist():
            group = np.flatnonzero(lengths == length).tolist()
            ids = np.array([rows[word] for word in group])
            weights = self.scales[ids[:, None]] / np.float32(length)
            means[group] = (weights @ self.table[ids].astype(np.float32))[:, 0]
        return means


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
    def _word_pieces(self) -> tuple[dict[str, int], dict[str, int]]:
        """The pieces that can start a word and those that go on, if they are WordPiece's."""
        model = json.loads(self.index)["model"]
        is_usual = model["type"] == "WordPiece" and model["continuing_subword_prefix"] == "##"
        first = model["vocab"] if is_usual else {}
        return first, {piece[2:]: row for piece, row in first.items() if piece[:2] == "##"}

    def rows(self, word: str) -> list[int]:
        """Plain letters get WordPiece's longest matches from the left, which is far quicker."""
        (known, later), pieces, rest = self._word_pieces, [], word[:_LONGEST_WORD]
        end = len(rest) if known and rest.isascii() and rest.isalpha() and rest.islower() else 0
        while end:
            if rest[:end] in known:
                pieces.append(known[rest[:end]])
                known, rest = later, rest[end:]
                end = len(rest)
            else:
                end -= 1
        return super().rows(word) if rest or (self._is_cased and pieces[1:]) else pieces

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
