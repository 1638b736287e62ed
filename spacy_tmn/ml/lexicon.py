"""The words that a trained model knows, and their vectors."""

from collections.abc import Sequence

import numpy as np

from .vectors import Floats, Ints, Vectors, unit


class Lexicon:
    """Maps lower-case words to the network's inputs.

    `words` have a learned residual, in rows 1 and up. `topic_words` are the topic
    model's vocabulary; a phrase is two topic words joined by a space. Any word that
    `vectors` knows has a frozen vector, centred on `centre` and of unit length.
    """

    def __init__(
        self, *, words: list[str], topic_words: list[str], vectors: Vectors, centre: Floats
    ) -> None:
        self.words = words
        self.topic_words = topic_words
        self.vectors = vectors
        self.centre = centre
        self._word_ids = {word: index for index, word in enumerate(words, 1)}
        self._topic_ids = {word: index for index, word in enumerate(topic_words)}
        self._phrases = PhraseIndex(self._topic_ids)

    def embed(self, words: Sequence[str]) -> Floats:
        vectors = self.vectors[words]
        return unit((vectors - self.centre) * vectors.any(1, keepdims=True))

    def word_ids(self, words: Sequence[str]) -> Ints:
        """Each word's residual, or 0."""
        return np.array([self._word_ids.get(word, 0) for word in words], dtype=np.int64)

    def topic_ids(self, words: Sequence[str]) -> Ints:
        """Each word's place among the topic words, or -1."""
        return np.array([self._topic_ids.get(word, -1) for word in words], dtype=np.int64)

    def join_phrases(self, topic_ids: Ints, lengths: Ints) -> Ints:
        """Give the first token of each phrase the phrase's id, and the second none."""
        return self._phrases.join(topic_ids, lengths)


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
