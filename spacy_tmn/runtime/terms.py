"""A linear model on the TF-IDF of a text's terms, whose scores are added to the network's.

A term is a word or a pair of words. They let a rare keyword, an error code or a form decide too.
"""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import safetensors.numpy

from .files import Files, read_file
from .reader import Doc, find_starts, find_tokens
from .text import clean_with_origins, fold
from .vectors import Floats, Ints, starts_of

TERMS_FILE = "terms.safetensors"
MAX_CHARS = 10_000
"""Beyond this, a text's terms are only those of the passages that the network reads."""
TITLE_WEIGHT = 0.5
"""A title's terms also count as terms of their own, whose vector has this length."""
_GROUP_TEXTS = 250
_SEPARATORS = (string.punctuation.replace("?", "").replace("!", "") + "\0").encode()
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_ONE_A_WORD = re.compile("[\u2010-\u2bff\u2e80-\U0003ffff]")
"""A sign, an emoji or a Chinese character is a word by itself."""
END = b"\0"
"""Stands among the words where a text ends."""


def split_words(texts: Sequence[str]) -> list[bytes]:
    """The lower-case words of all texts, with `END` after each text. "?" and "!" are words too."""
    spaced = (text if text.isascii() else _ONE_A_WORD.sub(r" \g<0> ", text) for text in texts)
    parts = [text.lower().encode().translate(_TO_SPACES) for text in spaced]
    joined = b" \0 ".join([*parts, b""])
    return joined.replace(b"?", b" ? ").replace(b"!", b" ! ").split()


def _fold(word: bytes) -> bytes:
    return word if word.isascii() else fold(word.decode()).encode()


@dataclass(frozen=True)
class TermIndex:
    """The terms that a model knows.

    Attributes:
        words: The known words. A word's id is its place here plus 1.
        keys: One for each term, in rising order, made from the ids of its words.
        idf: Each term's inverse document frequency.
        has_title: Whether a text's first line is its title.
    """

    words: list[bytes]
    keys: Ints
    idf: Floats
    has_title: bool

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        ids = {word: number for number, word in enumerate(self.words, 1)}
        return {_fold(word): number for word, number in ids.items()} | ids | {END: -1}

    def find_keys(self, texts: Sequence[str]) -> tuple[Ints, Ints, Ints]:
        """For each word, and then for each pair: its key, its part, and its last word's place.

        The parts are the texts, and after them their titles. Places count through all parts.
        """
        parts = list(texts)
        parts += [text.partition("\n")[0] for text in parts] if self.has_title else []
        words, base = split_words(parts), len(self.words) + 1
        ids = np.fromiter(map(self._ids.get, words, repeat(0)), np.int64, len(words))
        if not all(map(str.isascii, parts)):  # An unknown word may be another spelling of one.
            for place in np.flatnonzero(ids == 0).tolist():
                ids[place] = self._ids.get(_fold(words[place]), 0)
        singles = np.flatnonzero(ids > 0)
        pairs = singles[ids[singles - 1] > 0]
        places = np.append(singles, pairs)
        owners = (ids < 0).cumsum()[places]
        keys = np.append(ids[singles], ids[pairs - 1] * base + ids[pairs])
        return keys + (owners >= len(texts)) * base**2, owners, places

    def spell(self, keys: Ints) -> list[str]:
        """Spell out the terms with these keys. A pair's words are joined by a space."""
        words, base = ["", *(word.decode() for word in self.words)], len(self.words) + 1
        pairs = (divmod(key % base**2, base) for key in keys.tolist())
        return [f"{words[first]} {words[last]}".lstrip(" ") for first, last in pairs]

    def weigh(self, keys: Ints, owners: Ints, n_texts: int) -> tuple[Ints, Ints, Floats]:
        """The text, the term and the TF-IDF of each known term among those from `find_keys`."""
        span = 2 * (len(self.words) + 1) ** 2
        cells, counts = np.unique(owners % n_texts * span + keys, return_counts=True)
        texts, keys = np.divmod(cells, span)
        terms = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        known = np.flatnonzero(self.keys[terms] == keys)
        texts, terms, in_title = texts[known], terms[known], keys[known] >= span // 2
        values, fields = (1 + np.log(counts[known])) * self.idf[terms], 2 * texts + in_title
        values /= np.sqrt(np.bincount(fields, values**2))[fields]
        return texts, terms, np.where(in_title, TITLE_WEIGHT * values, values).astype(np.float32)


@dataclass(frozen=True)
class TermModel:
    """Scores texts that `clean` has cleaned.

    Attributes:
        weights: (terms, labels), in 16 bits.
        scale: How much the scores count beside the network's.
    """

    index: TermIndex
    weights: Any
    scale: float

    @cached_property
    def _scaled(self) -> Floats:
        return np.float32(self.scale) * self.weights

    def __call__(self, texts: Sequence[str]) -> Floats:
        """The (texts, labels) scores."""
        scores = np.zeros((len(texts), self.weights.shape[1]), np.float32)
        for start in range(0, len(texts), _GROUP_TEXTS):
            group = texts[start : start + _GROUP_TEXTS]
            owners, terms, values = self.index.weigh(*self.index.find_keys(group)[:2], len(group))
            rows, sizes = np.unique(owners, return_counts=True)
            products = self._scaled.take(terms, 0) * values[:, None]
            scores[start + rows] = np.add.reduceat(products, starts_of(sizes))
        return scores

    def attribute(self, text: str, doc: Doc, direction: Floats) -> Floats:
        """Find each token's exact share of `direction` · scores, for the `text` read of a Doc."""
        _, origins = clean_with_origins(doc.text)
        keys, owners, places = self.index.find_keys([text])
        _, terms, values = self.index.weigh(keys, owners, 1)
        totals = values * (self._scaled[terms] @ direction)
        of_key = dict(zip(self.index.keys[terms].tolist(), totals.tolist(), strict=True))
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        shares = np.array([of_key.get(key, 0.0) for key in keys.tolist()]) / counts[groups]

        # Half of a term's share goes to its last word, and half to its first.
        base = len(self.index.words) + 1
        is_pair = keys % base**2 >= base
        words = [word.decode() for word in split_words([text])[:-1]]
        # The title's words follow the text's and its `END`, and are the text's first words again.
        numbers = np.append(places, places - is_pair) % (len(words) + 1)
        starts = find_starts(words, text.lower())
        characters = [origins[min(starts[number], len(text) - 1)] for number in numbers]
        tokens = np.array(find_tokens(doc, characters), np.int64)
        return np.bincount(tokens, np.tile(shares / 2, 2), len(doc)).astype(np.float32)

    def to_files(self) -> dict[str, bytes]:
        arrays = {
            "words": np.frombuffer(b" ".join(self.index.words), np.uint8),
            "keys": self.index.keys,
            "idf": self.index.idf,
            "has_title": np.array([self.index.has_title]),
            "weights": self.weights,
            "scale": np.array([self.scale]),
        }
        return {TERMS_FILE: safetensors.numpy.save(arrays)}

    @classmethod
    def from_files(cls, files: Files) -> "TermModel | None":
        """Load the terms, or return None for a model without them, whose file is empty."""
        if not files.get(TERMS_FILE):
            return None
        saved = read_file(files, TERMS_FILE, safetensors.numpy.load)
        words, has_title = saved["words"].tobytes().split(), bool(saved["has_title"][0])
        index = TermIndex(words, saved["keys"], saved["idf"], has_title)
        return cls(index, saved["weights"], float(saved["scale"][0]))
