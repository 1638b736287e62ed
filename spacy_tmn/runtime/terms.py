"""A linear model on the TF-IDF of a text's terms, whose scores are added to the network's.

A term is a word or a pair of words. They let a rare keyword, an error code or a form decide too.
"""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import safetensors.numpy

from .files import Files, read_file
from .kernel import Index, compiled, make_index
from .reader import Doc, Found, find_starts, find_tokens, number_words
from .text import clean_with_origins, fold, lower_in_place
from .vectors import Floats, Ints, starts_of

TERMS_FILE = "terms.safetensors"
MAX_CHARS = 10_000
"""Beyond this, a text's terms are only those of the passages that the network reads."""
TITLE_WEIGHT = 0.5
"""A title's terms also count as terms of their own, whose vector has this length."""
_SEPARATORS = (string.punctuation.replace("?", "").replace("!", "") + "\0").encode()
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_ONE_A_WORD = re.compile("[\u2010-\u2bff\u2e80-\U0003ffff]")
"""A sign, an emoji or a Chinese character is a word by itself."""
END = b"\0"
"""Stands among the words where a text ends."""


def split_words(texts: Sequence[str]) -> list[bytes]:
    """The lower-case words of all texts, with `END` after each text. "?" and "!" are words too."""
    lowered = map(lower_in_place, texts)
    spaced = (text if text.isascii() else _ONE_A_WORD.sub(r" \g<0> ", text) for text in lowered)
    parts = [text.encode().translate(_TO_SPACES) for text in spaced]
    joined = b" \0 ".join([*parts, b""])
    return joined.replace(b"?", b" ? ").replace(b"!", b" ! ").split()


@compiled
def find_term_words(texts: Sequence[str], index: Index) -> Found:
    """Look up the texts' `split_words`. An unknown one is new, or has the id 0 if it is ASCII."""
    cut = ([word.decode() for word in split_words([text])[:-1]] for text in texts)
    ids, lengths, unknown = number_words(cut, index)
    is_new = np.array([not word.isascii() for word in unknown], bool)
    new_ids = -is_new.cumsum() * is_new
    ids[ids < 0] = new_ids[~ids[ids < 0]]
    return ids, lengths, list(compress(unknown, is_new))


@compiled
def score_terms(
    ids: Ints, lengths: Ints, terms: Index, base: int, offset: int, idf: Floats, weights: Floats
) -> Floats:
    """Multiply each text's TF-IDF, scaled to length 1, by the (terms, labels) `weights`.

    Args:
        terms: Each term's number, by its key. A word's key is its id plus the `offset`, and a
            pair's has the id of the word before, times the `base`, added to that.
    """
    scores = np.zeros((len(lengths), weights.shape[1]), np.float32)
    for row, own in zip(scores, np.split(ids, lengths.cumsum()), strict=False):
        pairs = (own[:-1] * base + own[1:])[(own[:-1] > 0) & (own[1:] > 0)]
        counts = Counter(map(terms.get, (offset + np.append(own[own > 0], pairs)).tolist()))
        if found := [term for term in counts if term is not None]:
            values = idf[found] * (1 + np.log([counts[term] for term in found]))
            row += values @ weights[found] / np.sqrt(values @ values)
    return scores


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
    def _ids(self) -> dict[str, int]:
        ids = {word.decode(): number for number, word in enumerate(self.words, 1)}
        return {fold(word): number for word, number in ids.items()} | ids

    @cached_property
    def _index(self) -> Index:
        return make_index(self._ids)

    def find_ids(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Find the ids of the texts' words end to end, with 0 for none, and each text's length."""
        ids, lengths, new = find_term_words(texts, self._index)
        if new:  # An unknown word may be another spelling of a known one.
            folded = np.array([self._ids.get(fold(word), 0) for word in new])
            ids[ids < 0] = folded[~ids[ids < 0]]
        return ids, lengths

    def find_keys(self, texts: Sequence[str]) -> tuple[Ints, Ints, Ints]:
        """Find each word's, and then each pair's, key, part, and the place of its last word.

        The parts are the texts, and after them their titles. Places count within a part.
        """
        ids, lengths = self.find_ids([*texts, *self.titles_of(texts)])
        base = len(self.words) + 1
        owners = np.arange(len(lengths)).repeat(lengths)
        places = np.arange(len(ids)) - starts_of(lengths)[owners]
        singles = np.flatnonzero(ids)
        pairs = singles[(ids[singles - 1] > 0) & (places[singles] > 0)]
        found = np.append(singles, pairs)
        keys = np.append(ids[singles], ids[pairs - 1] * base + ids[pairs])
        return keys + (owners[found] >= len(texts)) * base**2, owners[found], places[found]

    def titles_of(self, texts: Sequence[str]) -> list[str]:
        return [text.partition("\n")[0] for text in texts] if self.has_title else []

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
        bias: The regression's intercept for each label, times the `scale`.
    """

    index: TermIndex
    weights: Any
    scale: float
    bias: Floats

    @cached_property
    def _scaled(self) -> Floats:
        return np.ascontiguousarray(np.float32(self.scale) * self.weights)

    @cached_property
    def _terms(self) -> Index:
        return make_index({key: term for term, key in enumerate(self.index.keys.tolist())})

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Find the (texts, labels) scores."""
        scores = self._score(texts, 0)
        if titles := self.index.titles_of(texts):
            scores += TITLE_WEIGHT * self._score(titles, (len(self.index.words) + 1) ** 2)
        return scores + self.bias

    def _score(self, texts: Sequence[str], offset: int) -> Floats:
        (ids, lengths), base = self.index.find_ids(texts), len(self.index.words) + 1
        return score_terms(ids, lengths, self._terms, base, offset, self.index.idf, self._scaled)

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
        numbers = np.append(places, places - is_pair)
        starts = find_starts(words, lower_in_place(text))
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
            "bias": self.bias,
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
        return cls(index, saved["weights"], float(saved["scale"][0]), saved["bias"])
