"""One pass over the training texts, kept as integers."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .normalize import Normalizer
from .vectors import Ints, starts_of


@dataclass(frozen=True)
class TokenizedCorpus:
    """The training texts, end to end.

    Attributes:
        words: The distinct words, each in its commonest spelling.
        tokens: Each token's index in `words`.
        lengths: Each text's number of tokens.
        normalizer: What made the words.
    """

    words: list[str]
    tokens: Ints
    lengths: Ints
    normalizer: Normalizer

    @classmethod
    def from_texts(cls, texts: Iterable[list[str]], normalizer: Normalizer) -> "TokenizedCorpus":
        """Index texts whose words the `normalizer` has made."""
        ids: dict[str, int] = {}
        spelled, lengths = array("q"), array("q")
        for text in texts:
            spelled.extend([ids.setdefault(word, len(ids)) for word in text])
            lengths.append(len(text))
        counts = np.bincount(np.asarray(spelled), minlength=len(ids))
        groups: dict[str, list[str]] = {}
        for word in ids:
            groups.setdefault(word if normalizer.keep_case else normalizer.fold(word), []).append(
                word
            )
        merged = np.empty(len(ids), dtype=np.int64)
        for index, spellings in enumerate(groups.values()):
            merged[[ids[word] for word in spellings]] = index
        words = [max(group, key=lambda word: counts[ids[word]]) for group in groups.values()]
        return cls(words, merged[np.asarray(spelled)], np.array(lengths, np.int64), normalizer)

    def count_texts(self, ids: Ints, n_ids: int) -> Ints:
        """In how many texts each id occurs, given one id a token (-1 for none)."""
        texts = np.repeat(np.arange(len(self.lengths)), self.lengths)
        pairs = np.unique((texts * n_ids + ids)[ids >= 0])
        return np.bincount(pairs % max(n_ids, 1), minlength=n_ids)

    def __iter__(self) -> Iterator[list[str]]:
        for start, length in zip(starts_of(self.lengths), self.lengths, strict=True):
            yield [self.words[token] for token in self.tokens[start : start + length]]
