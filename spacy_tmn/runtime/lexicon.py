"""The words that a trained model knows, their vectors, and the files that hold them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from operator import eq
from typing import Any

import numpy as np
import safetensors.numpy

from .boilerplate import Boilerplate
from .files import Files, read_file
from .kernel import Index, compiled, make_index
from .reader import Reader, Tokenizer, cut_words
from .text import fold, is_emoji
from .vectors import VECTOR_KINDS, Floats, Ints, Vectors, join_lists, unit

_MAX_CHARACTERS = 4
"""In scripts such as Chinese, a word also gets the residuals of this many of its characters."""
N_WEIGHED_WORDS = 2000
_HALF_WEIGHT_RANK = 90
_LEAST_WEIGHT = 0.15
_RARE = 10**9
"""The rank of a word that is not among the common ones."""
_CHARS_A_PIECE = 3
_LEAST_PART = 4
_LEAST_MISSPELT = 5
"""A real word has pieces of about this length, a known part this long, or is this long and one
slip from a known word. Shorter strings would pass by chance."""
_LONGEST_WORD = 40
_MAX_TARGETS = 8000
_CHECKED_CHARS = 500
_LEXICON_FILE = "lexicon.json"
_VECTORS_FILE = "vectors.safetensors"
_INDEX_FILE = "vector_index.json"
_WORD_LISTS = ("words", "characters", "topic_words", "common_words", "name_phrases")


def characters_of(word: str) -> str:
    """The word if its characters have meanings of their own, as in Chinese, or else nothing."""
    return word if word[:1] >= "\u2e80" and word[0].isalpha() else ""


def raw_vectors(vectors: Vectors, words: Sequence[str], *, by_character: bool) -> Floats:
    """Each word's vector, joined if `by_character` to the mean of its characters' vectors."""
    if not by_character:
        return vectors[words]
    # A character's last piece is itself. Any piece before it marks the start of a word.
    rows = [
        [row for char in characters_of(word) for row in vectors.rows(char)[-1:]]
        or vectors.rows(word)
        for word in words
    ]
    return np.hstack([vectors[words], vectors.average(*join_lists(rows))])


@dataclass(frozen=True)
class WordInputs:
    """What the network is given for some words, one row each.

    Attributes:
        vectors: The frozen vectors, times the words' weights.
        word_ids, topic_ids: As from the methods of `Lexicon`.
        novelties: The word's weight, and that weight again if no training text had the word.
    """

    vectors: Floats
    word_ids: Ints
    topic_ids: Ints
    novelties: Floats

    @property
    def is_known(self) -> Any:
        """Whether each word has a vector, a residual or a topic. The network skips the others."""
        return self.vectors.any(1) | self.word_ids.any(1) | (self.topic_ids >= 0)


class Lexicon:
    """Maps normalised words to the network's inputs.

    Args:
        words: The words that have a learned residual, in rows 1 and up.
        characters: The characters that have one. It is empty for most languages.
        topic_words: The topic model's vocabulary. A phrase is two of them joined by a space.
        vectors, centre: A word's frozen vector has `centre` subtracted, and is scaled to length 1.
        reader: How texts become words.
        common_words: The words whose weight is below 1, from the commonest.
        name_phrases: The pairs of topic words that can name a topic, each with its number of
            texts. With None, a topic is named by its first two words.
    """

    def __init__(
        self,
        *,
        words: list[str],
        characters: list[str],
        topic_words: list[str],
        vectors: Vectors,
        centre: Floats,
        reader: Reader,
        common_words: Sequence[str] = (),
        name_phrases: dict[str, int] | None = None,
    ) -> None:
        self.name_phrases = name_phrases
        self.common_words = list(common_words)
        self._ranks = {word: rank for rank, word in enumerate(common_words)}
        self.reader = reader
        self.words = words
        self.characters = characters
        self.topic_words = topic_words
        self.vectors = vectors
        self.centre = centre
        self.width = len(centre)
        self.n_ids = 1 + _MAX_CHARACTERS * bool(characters)
        self._word_ids = {word: index for index, word in enumerate(words, 1)}
        self._spellings = {fold(reader.normalize(word)): word for word in reversed(words)}
        self._character_ids = {char: index for index, char in enumerate(characters, 1)}
        self._topic_ids = {word: index for index, word in enumerate(topic_words)}
        self._phrases = PhraseIndex(self._topic_ids)

    @cached_property
    def ranked_words(self) -> list[str]:
        """The training words, with the topic words first, which are the commonest."""
        common = (word for word in self.topic_words if " " not in word)
        return list(dict.fromkeys([*common, *self.words]))

    def spell(self, token: str) -> str:
        """The word that a token stands for, spelled as in training if it was seen there."""
        word = self.reader.normalize(token)
        if word in self._word_ids:
            return word
        return self._spellings.get(fold(word), word)

    def recognize(self, token: str) -> str:
        """Spell a token. An unseen word that is one slip from a training word is read as that."""
        word = self.spell(token)
        if word in self._word_ids or not self.reader.corrects_slips:
            return word
        meant = self._find_meant(word)
        return meant if meant and len(self.vectors.rows(word)) != 1 else word

    def _find_meant(self, word: str) -> str | None:
        """Find the commonest training word that differs by one letter, or by two swapped."""
        if not (_LEAST_MISSPELT - 1 <= len(word) <= _LONGEST_WORD and word.isalpha()):
            return None
        for rank in sorted(find_shortened(word, self._by_shortened)):
            if _is_one_slip(word, self._targets[rank]):
                return self._targets[rank]
        return None

    @cached_property
    def _targets(self) -> list[str]:
        """The words that a slip is looked for in."""
        long = (
            word for word in self.ranked_words if len(word) >= _LEAST_MISSPELT and word.isalpha()
        )
        return list(islice(long, _MAX_TARGETS))

    @cached_property
    def _by_shortened(self) -> Index:
        """The rank of the target that a string is, or else of the first that it is shortened from.

        Two words that are one slip apart are equal once each has lost a letter at most.
        """
        targets = list(enumerate(self._targets))
        ranks = {key: rank for rank, word in reversed(targets) for key in _shorten(word)}
        return make_index(ranks | {word: rank for rank, word in targets})

    def is_gibberish(self, content: str) -> bool:
        """Whether a text has words, but none that is known whole, misspelt or in a compound.

        Any string of letters has pieces, and so a vector, which says nothing.
        """
        words = [self.recognize(token) for token in cut_words(content[:_CHECKED_CHARS])]
        words = [word for word in words if word[:1].isalnum() or is_emoji(word)]
        return bool(words) and not any(map(self._is_real, words))

    def _is_real(self, word: str) -> bool:
        known, n_pieces = self._word_ids, len(self.vectors.rows(word))
        if word in known or characters_of(word) or is_emoji(word) or n_pieces == 1:
            return True
        if not _LEAST_MISSPELT <= len(word) <= _LONGEST_WORD:
            return False
        cuts = [(word[:n], word[n:]) for n in range(len(word) + 1)]
        return (
            0 < _CHARS_A_PIECE * n_pieces <= len(word)
            or any(len(part) >= _LEAST_PART and part in known for cut in cuts for part in cut)
            or self._find_meant(word) is not None
        )

    def read(self, words: Sequence[str]) -> WordInputs:
        weights, word_ids = self.weights(words), self.word_ids(words)
        vectors = self.embed(words) * weights[:, None]
        weights *= vectors.any(1) | word_ids.any(1)
        novelties = np.stack([weights, weights * ~word_ids.any(1)], 1)
        return WordInputs(vectors, word_ids, self.topic_ids(words), novelties)

    def embed(self, words: Sequence[str]) -> Floats:
        vectors = raw_vectors(self.vectors, words, by_character=bool(self.characters))
        return unit((vectors - self.centre) * vectors.any(1, keepdims=True))

    def weights(self, words: Sequence[str]) -> Floats:
        """Each word's weight a / (a + frequency), as in Arora et al. (2017), by Zipf's law."""
        if not self._ranks:
            return np.ones(len(words), np.float32)
        ranks = np.array(
            [
                0 if len(word) == 1 and word.isascii() else self._ranks.get(word, _RARE)
                for word in words
            ]
        )
        return np.maximum(ranks / (ranks + _HALF_WEIGHT_RANK), _LEAST_WEIGHT).astype(np.float32)

    def word_ids(self, words: Sequence[str]) -> Ints:
        """For each word, `n_ids` residuals: its own, then its characters'. 0 is none."""
        ids = np.zeros((len(words), self.n_ids), dtype=np.int64)
        ids[:, 0] = [self._word_ids.get(word, 0) for word in words]
        if self.characters:
            for row, word in zip(ids, words, strict=True):
                for column, char in enumerate(characters_of(word)[:_MAX_CHARACTERS], 1):
                    row[column] = self._character_ids.get(char, 0)
        return ids

    def topic_ids(self, words: Sequence[str]) -> Ints:
        """Each word's place among the topic words, or -1."""
        return np.array([self._topic_ids.get(word, -1) for word in words], dtype=np.int64)

    def join_phrases(self, topic_ids: Ints, lengths: Ints) -> Ints:
        """Give the first token of each phrase the phrase's id, and the second none."""
        return self._phrases.join(topic_ids, lengths)

    def to_files(self) -> dict[str, bytes]:
        vectors, reader = self.vectors, asdict(replace(self.reader, tokenizer=None))
        del reader["tokenizer"]
        description = {name: getattr(self, name) for name in _WORD_LISTS}
        description |= {"vectors": vectors.kind, "vectors_source": vectors.source, "reader": reader}
        arrays: Any = {"table": vectors.table, "scales": vectors.scales, "centre": self.centre}
        return {
            _LEXICON_FILE: json.dumps(description, default=sorted).encode(),
            _VECTORS_FILE: safetensors.numpy.save(arrays),
            _INDEX_FILE: vectors.index.encode(),
        }

    @classmethod
    def from_files(cls, files: Files, tokenizer: Tokenizer | None) -> "Lexicon":
        saved = read_file(files, _LEXICON_FILE, json.loads)
        arrays = read_file(files, _VECTORS_FILE, safetensors.numpy.load)
        index = read_file(files, _INDEX_FILE, bytes.decode)
        kind, reader = VECTOR_KINDS[saved["vectors"]], saved["reader"]
        if found := reader.get("boilerplate"):
            sets = {name: frozenset(found[name]) for name in ("shared", "stop_words")}
            reader["boilerplate"] = Boilerplate(**found | sets)
        return cls(
            **{name: saved[name] for name in _WORD_LISTS},
            vectors=kind(arrays["table"], index, saved["vectors_source"], arrays.get("scales")),
            centre=arrays["centre"],
            reader=Reader(**reader, tokenizer=tokenizer),
        )


@compiled
def find_shortened(word: str, index: Index) -> list[int]:
    """Look up a word without each of its letters in turn, and then whole. List what is found."""
    return [index[key] for key in _shorten(word) if key in index]


def _shorten(word: str) -> list[str]:
    return [word[:n] + word[n + 1 :] for n in range(len(word) + 1)]


def _is_one_slip(word: str, other: str) -> bool:
    """Tell whether a letter was added, dropped or replaced, or swapped with the next."""
    n_same = len(list(takewhile(bool, map(eq, word, other))))
    ours, theirs = word[n_same:], other[n_same:]
    swapped = ours[1::-1] + ours[2:]
    return ours[1:] in (theirs, theirs[1:]) or theirs[1:] == ours or swapped == theirs


class PhraseIndex:
    """Finds the two-word topic words in texts that lie end to end."""

    def __init__(self, topic_ids: dict[str, int]) -> None:
        self.base = len(topic_ids) + 1
        pairs = sorted(
            (topic_ids[first] * self.base + topic_ids[second], index)
            for word, index in topic_ids.items()
            for first, _, second in [word.partition(" ")]
            if first in topic_ids and second in topic_ids
        )
        self.keys, self.ids = np.array(pairs, dtype=np.int64).reshape(-1, 2).T

    def join(self, topic_ids: Ints, lengths: Ints) -> Ints:
        if not len(self.keys) or len(topic_ids) < 2:
            return topic_ids
        keys = topic_ids[:-1] * self.base + topic_ids[1:]
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        starts = np.flatnonzero(self.keys[places] == keys)
        joined, free_from = topic_ids.copy(), 0
        for start in starts[~np.isin(starts + 1, lengths.cumsum())].tolist():
            if start >= free_from:
                joined[start : start + 2] = self.ids[places[start]], -1
                free_from = start + 2
        return joined
