"""From Docs or from strings to the network's outputs, through the word table."""

import threading
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from ..vocab.lexicon import Lexicon
from ..vocab.vectors import Floats, Ints, starts_of
from .attribution import Shares
from .chunks import ChunkSplitter
from .decisions import Outputs
from .network import FoldedNetwork
from .tokens import Tokenizer, clean_doc
from .word_table import WordTable

_KEYS_A_WORD = 4
"""For each word of the table, this many spellings and chunks are remembered."""
_LONGEST_KEY = 40
_UNCLEAN = -1
"""In place of a row: the token's text has to be cleaned and tokenized again."""
_WHOLE = (_UNCLEAN,)


class Engine:
    """The one inference path of the default network. Threads may share it.

    Args:
        tokenizer: The pipeline's.
        table_size, multi_label: See `WordTable`.
    """

    def __init__(
        self,
        network: FoldedNetwork,
        lexicon: Lexicon,
        tokenizer: Tokenizer | None,
        *,
        table_size: int,
        multi_label: bool,
    ) -> None:
        self.network, self.lexicon, self.tokenizer = network, lexicon, tokenizer
        self.table = WordTable(network, lexicon, table_size, multi_label=multi_label)
        self._orths: dict[int, int] = {}
        self._chunks: dict[str, tuple[int, ...]] = {}
        self._lock = threading.Lock()

    def warm_up(self, splitter: ChunkSplitter | None = None) -> None:
        """Fill in the training words. With a `splitter`, also the chunks that are just one."""
        with self._lock:
            words = self.table.add_training_words()
            if splitter:
                plain = [word for word in words if word.isalpha()]
                self._add_chunks([*plain, *map(str.capitalize, plain)], splitter)

    def classify_docs(self, docs: Sequence[Any]) -> Outputs:
        with self._lock:
            self._trim()
            # On short texts, this takes half the time of `Doc.to_array`.
            keys = [token.orth for doc in docs for token in doc]
            try:
                rows = _to_array(map(self._orths.__getitem__, keys), len(keys))
            except KeyError:
                self._add_orths(docs, keys)
                rows = _to_array(map(self._orths.__getitem__, keys), len(keys))
            lengths = _to_array(map(len, docs), len(docs))
            rows, lengths = self._redo(
                rows, lengths, lambda n: self._clean_tokens(docs[n], self.tokenizer)[0]
            )
            return self.table.classify(rows, lengths)

    def classify_texts(self, texts: Sequence[str], splitter: ChunkSplitter) -> Outputs:
        """The outputs that `classify_docs` would give for the Docs of these texts."""
        with self._lock:
            self._trim()
            # White space other than one space is a token, which parts the words of a phrase.
            split = [text.split() for text in texts]
            if self.lexicon.has_phrases:
                split = [
                    c if " ".join(c) == t else [" "] for c, t in zip(split, texts, strict=True)
                ]
            chunks = list(chain.from_iterable(split))
            found: list[Any] = list(map(self._chunks.get, chunks))
            if None in found:
                new = self._add_chunks(
                    [c for c, r in zip(chunks, found, strict=True) if r is None], splitter
                )
                found = [r or new[c] for c, r in zip(chunks, found, strict=True)]
            ends = np.concatenate([[0], _to_array(map(len, found), len(found)).cumsum()])
            rows = _to_array(chain.from_iterable(found), ends[-1])
            lengths = np.diff(ends[_to_array(map(len, split), len(split)).cumsum()], prepend=0)

            def read_whole(place: int) -> list[str]:
                return self._clean_tokens(splitter.tokenize(texts[place]), splitter.tokenize)[0]

            return self.table.classify(*self._redo(rows, lengths, read_whole))

    def attribute(self, doc: Any, mixture: Floats, direction: Floats) -> Shares:
        """The exact shares of `direction` · logits, for a Doc with this θ and a known word."""
        tokens, origins = self._clean_tokens(doc, self.tokenizer)
        inputs = self.lexicon.read(list(map(self.lexicon.spell, tokens)))
        known = inputs.is_known
        words, matches = self.network.read_words(
            inputs.vectors[known], inputs.word_ids[known], inputs.topic_ids[known]
        )
        of_words, of_topics = self.network.attribute(words, matches, mixture, direction)
        bias, positions = float(self.network.bias @ direction), np.array(origins)[known]
        return Shares.of_tokens(len(doc), positions, of_words, matches, of_topics, bias, "exact")

    def _clean_tokens(
        self, doc: Any, tokenizer: Tokenizer | None
    ) -> tuple[list[str], Sequence[int]]:
        """A Doc's tokens as the model reads them, and the place in the Doc of each."""
        tokens = [token.text for token in doc]
        if not any(map(self.lexicon.normalizer.needs_cleaning, tokens)):
            return tokens, range(len(tokens))
        cleaned, origins = clean_doc(doc, tokenizer)
        return [token.text for token in cleaned], origins

    def _redo(
        self, rows: Ints, lengths: Ints, read: Callable[[int], list[str]]
    ) -> tuple[Ints, Ints]:
        """Replace the rows of each text that has an unclean token by those of what is `read`."""
        if rows.min(initial=0) != _UNCLEAN:
            return rows, lengths
        parts = np.split(rows, starts_of(lengths)[1:])
        places = np.unique(np.searchsorted(lengths.cumsum(), np.flatnonzero(rows < 0), "right"))
        texts = [list(map(self.lexicon.spell, read(place))) for place in places.tolist()]
        found = iter(self.table.find_rows(list(chain.from_iterable(texts))))
        for place, words in zip(places, texts, strict=True):
            parts[place] = _to_array(islice(found, len(words)), len(words))
        return np.concatenate(parts), _to_array(map(len, parts), len(parts))

    def _find_rows(self, tokens: list[str]) -> list[int]:
        rows = self.table.find_rows(list(map(self.lexicon.spell, tokens)))
        unclean = map(self.lexicon.normalizer.needs_cleaning, tokens)
        return [_UNCLEAN if flag else row for flag, row in zip(unclean, rows, strict=True)]

    def _add_orths(self, docs: Sequence[Any], keys: list[int]) -> None:
        new, vocab = [key for key in dict.fromkeys(keys) if key not in self._orths], docs[0].vocab
        strings = vocab.strings
        if any(doc.vocab is not vocab for doc in docs):
            strings = {token.orth: token.text for doc in docs for token in doc}
        self._orths.update(zip(new, self._find_rows([strings[key] for key in new]), strict=True))

    def _add_chunks(self, chunks: list[str], splitter: ChunkSplitter) -> dict[str, tuple[int, ...]]:
        chunks = list(dict.fromkeys(chunks))
        split = splitter(chunks)
        rows = iter(self._find_rows(list(chain.from_iterable(split))))
        new = {c: tuple(islice(rows, len(tokens))) for c, tokens in zip(chunks, split, strict=True)}
        new[" "] = _WHOLE
        self._chunks.update(item for item in new.items() if len(item[0]) <= _LONGEST_KEY)
        return new

    def _trim(self) -> None:
        """Keep memory bounded. As in the table, what was met first is kept."""
        limit = _KEYS_A_WORD * self.table.size
        if self.table.trim() or max(len(self._orths), len(self._chunks)) > limit:
            last = len(self.table.rows)
            orths = (item for item in self._orths.items() if item[1] <= last)
            chunks = (item for item in self._chunks.items() if max(item[1]) <= last)
            self._orths, self._chunks = (
                dict(islice(orths, limit // 2)),
                dict(islice(chunks, limit // 2)),
            )


def _to_array(values: Any, count: int) -> Ints:
    return np.fromiter(values, np.int64, count)
