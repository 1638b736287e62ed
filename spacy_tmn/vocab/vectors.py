"""Frozen word vectors, in the two forms that a saved pipeline can carry."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


def unit(rows: NDArray[Any]) -> Floats:
    """Scale each row to length 1. A row of zeros stays one."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return (rows / np.maximum(norms, 1e-12)).astype(np.float32)


def starts_of(lengths: Ints) -> Ints:
    """Where each item starts, if items of these lengths lie end to end."""
    return lengths.cumsum() - lengths


class Vectors(ABC):
    """A table, and a JSON index that says which of its rows make up a word."""

    kind: str

    def __init__(self, table: NDArray[Any], index: str) -> None:
        # Rounded now, so that training sees what a saved pipeline will.
        self.table = np.ascontiguousarray(table, dtype=np.float16)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.table, self.index)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @abstractmethod
    def rows(self, word: str) -> list[int]:
        """The rows of a lower-case word: none if it is unknown."""

    def __getitem__(self, words: Sequence[str]) -> Floats:
        """Each word's mean row, or zeros."""
        return self.average([self.rows(word) for word in words])

    def average(self, rows: Sequence[list[int]]) -> Floats:
        flat = np.array([row for word in rows for row in word], dtype=np.int64)
        offsets = starts_of(np.array([len(word) for word in rows], dtype=np.int64))
        return torch.nn.functional.embedding_bag(
            torch.arange(len(flat), device="cpu"),
            torch.from_numpy(self.table[flat]).float(),
            torch.from_numpy(offsets),
        ).numpy()


class WordVectors(Vectors):
    """One row a word. The index is the list of words."""

    kind = "words"

    @classmethod
    def from_words(cls, words: Sequence[str], table: NDArray[Any]) -> "WordVectors":
        return cls(table, json.dumps(list(words)))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(json.loads(self.index))}

    def rows(self, word: str) -> list[int]:
        return [self._rows[word]] if word in self._rows else []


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

    def rows(self, word: str) -> list[int]:
        if word.isspace():
            return []
        tokenizer, special = self._tokenizer
        pieces = tokenizer.encode(word[:_LONGEST_WORD], add_special_tokens=False).ids
        return [piece for piece in pieces if piece not in special]


_LONGEST_WORD = 100
VECTOR_KINDS: dict[str, type[Vectors]] = {"words": WordVectors, "pieces": PieceVectors}


LoadVectors = Callable[[Sequence[str]], Vectors]
"""Loads pretrained vectors, given the training words, which it must not leave out."""
