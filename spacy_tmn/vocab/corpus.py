"""One pass over the training texts, kept as integers."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from spacy.attrs import LOWER
from spacy.tokens import Doc

from .vectors import Ints, starts_of


@dataclass(frozen=True)
class TokenizedCorpus:
    """The training texts, with each token as an index into `words`."""

    words: list[str]
    tokens: Ints
    lengths: Ints

    @classmethod
    def from_docs(cls, docs: Iterable[Doc]) -> "TokenizedCorpus":
        ids: dict[int, int] = {}
        words: list[str] = []
        tokens, lengths = array("q"), array("q")
        for doc in docs:
            start = len(tokens)
            for key in doc.to_array(LOWER).tolist():
                if key not in ids:
                    word = doc.vocab.strings[key]
                    ids[key] = len(words) if word.strip() else -1
                    if word.strip():
                        words.append(word)
                if ids[key] >= 0:
                    tokens.append(ids[key])
            lengths.append(len(tokens) - start)
        return cls(words, np.array(tokens, dtype=np.int64), np.array(lengths, dtype=np.int64))

    def count_texts(self, ids: Ints, n_ids: int) -> Ints:
        """In how many texts each id occurs, given one id a token (-1 for none)."""
        texts = np.repeat(np.arange(len(self.lengths)), self.lengths)
        pairs = np.unique((texts * n_ids + ids)[ids >= 0])
        return np.bincount(pairs % max(n_ids, 1), minlength=n_ids)

    def __iter__(self) -> Iterator[list[str]]:
        for start, length in zip(starts_of(self.lengths), self.lengths, strict=True):
            yield [self.words[token] for token in self.tokens[start : start + length]]
