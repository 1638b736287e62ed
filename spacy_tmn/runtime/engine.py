"""From Docs or from strings to the network's outputs, through the word table."""

import threading
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import filterfalse, islice, pairwise
from struct import Struct
from typing import Any

import numpy as np

from .attribution import Shares
from .decisions import Outputs
from .lexicon import Lexicon
from .network import FoldedNetwork
from .terms import TermModel
from .tokens import (
    LONGEST_KEY,
    ChunkSplitter,
    Tokenizer,
    cut_chunk,
    has_boilerplate,
    locate_tokens,
    read_tokens,
)
from .vectors import Floats, Ints, starts_of
from .word_table import WordTable

Splitter = Callable[[str], list[str]]
"""From a chunk to its tokens."""

_KEYS_A_WORD = 4
"""For each word of the table, this many spellings and chunks are remembered."""
_END = -1
"""Stands among the rows where a text ends."""
_UNCLEAN = -2
"""A token whose text must be cleaned and tokenized again has this number less its row."""
_END_MARK, _WHOLE_MARK = "\ud800", "\ud801"
"""Chunks for the end of a text, and for one to be tokenized whole. No valid text has them."""
_ROW = Struct("i")
_MARKS = {_END_MARK: _ROW.pack(_END), _WHOLE_MARK: _ROW.pack(_UNCLEAN)}


class Engine:
    """The one inference path of the default network. Threads may share it.

    Args:
        network, lexicon: The trained weights, and the words that they know.
        terms: The linear model whose scores are added to the network's, if there is one.
        tokenizer: The pipeline's, for texts that are tokenized again once they are cleaned.
        table_size, multi_label: See `WordTable`.
    """

    def __init__(
        self,
        network: FoldedNetwork,
        lexicon: Lexicon,
        terms: TermModel | None,
        tokenizer: Tokenizer | None,
        *,
        table_size: int,
        multi_label: bool,
    ) -> None:
        self.network, self.lexicon, self.terms, self.tokenizer = network, lexicon, terms, tokenizer
        self.table = WordTable(network, lexicon, table_size, multi_label=multi_label)
        self._orths: dict[int, int] = {}
        self._chunks = dict(_MARKS)  # Rows as bytes, which are quickly joined.
        self._lock = threading.Lock()
        # Chunks do not show white space, which matters if it can end a phrase or has a vector.
        self._needs_spaces = lexicon.has_phrases or lexicon.read([" ", "\n"]).is_known.any()
        if hasattr(tokenizer, "max_cache_size"):  # spaCy's 10,000 chunks are soon used up.
            tokenizer.max_cache_size = max(tokenizer.max_cache_size, table_size)  # type: ignore[union-attr]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with an empty table."""
        make = partial(Engine, table_size=self.table.size, multi_label=self.table.multi_label)
        return make, (self.network, self.lexicon, self.terms, self.tokenizer)

    def warm_up_docs(self, vocab: Any) -> None:
        """Fill in the training words, and have spaCy make their lexemes before it meets them."""
        if self.lexicon.normalizer.own_tokens:
            return self.warm_up_chunks(cut_chunk)
        with self._lock:
            tokens = list(filter(vocab.strings.__contains__, self._training_tokens()))
            keys = [vocab[token].orth for token in tokens]
            self._orths.update(zip(keys, self._find_rows(tokens), strict=True))

    def warm_up_chunks(self, splitter: Splitter) -> None:
        """Fill in the training words, and the chunks that are just one of them."""
        with self._lock:
            tokens = filterfalse(self._chunks.__contains__, self._training_tokens())
            self._add_chunks(tokens, splitter)

    def _training_tokens(self) -> list[str]:
        """The words that the table always keeps, as they are spelled and with a capital."""
        words = [word for word in self.table.add_training_words() if not word.isspace()]
        capitalised = map(str.capitalize, words)
        return words + [t for t in capitalised if self.lexicon.spell(t) in self.table.rows]

    def classify_docs(self, docs: Sequence[Any]) -> Outputs:
        normalizer = self.lexicon.normalizer
        if normalizer.own_tokens:
            return self.classify_texts([doc.text for doc in docs])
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
            if normalizer.boilerplate:
                rows[starts_of(lengths)[[has_boilerplate(doc, normalizer) for doc in docs]]] = (
                    _UNCLEAN
                )

            def read_again(places: list[int]) -> Iterable[Ints]:
                return (self._read_doc(docs[place], self.tokenizer) for place in places)

            outputs = self.table.classify(*_redo_unclean(rows, lengths, read_again))
        if self.terms is None:
            return outputs
        return self.terms.add_to(outputs, [normalizer.clean(doc.text) for doc in docs])

    def classify_texts(self, texts: Sequence[str]) -> Outputs:
        """What `classify_docs` would give, for a model that has its `own_tokens`."""
        cleaned = list(map(self.lexicon.normalizer.clean, texts))
        contents = list(map(self.lexicon.normalizer.blank, cleaned))
        with self._lock:
            self._trim()
            outputs = self.table.classify(*self._read_chunks(contents, cut_chunk))
        outputs = self.lexicon.without_gibberish(outputs, contents.__getitem__)
        return self.terms.add_to(outputs, cleaned) if self.terms else outputs

    def classify_chunks(self, texts: Sequence[str], splitter: ChunkSplitter) -> Outputs:
        """What `classify_docs` would give, for a model that has only spaCy's tokens to read."""
        marked = texts
        if self._needs_spaces:
            marked = [text if " ".join(text.split()) == text else _WHOLE_MARK for text in texts]

        def read_again(places: list[int]) -> Iterable[Ints]:
            if self._needs_spaces:
                docs = (splitter.tokenize(texts[place]) for place in places)
                return (self._read_doc(doc, splitter.tokenize) for doc in docs)
            cleaned = [self.lexicon.normalizer.clean(texts[place]) for place in places]
            rows, lengths = self._read_chunks(cleaned, splitter)
            return np.split(np.maximum(rows, _UNCLEAN - rows), lengths.cumsum()[:-1])

        with self._lock:
            self._trim()
            rows, lengths = self._read_chunks(marked, splitter)
            return self.table.classify(*_redo_unclean(rows, lengths, read_again))

    def attribute(self, doc: Any, mixture: Floats, direction: Floats) -> Shares:
        """The exact shares of `direction` · logits, for a Doc with this θ and a known word."""
        tokens, origins = locate_tokens(doc, self.lexicon.normalizer, self.tokenizer)
        inputs = self.lexicon.read(list(map(self.lexicon.spell, tokens)))
        known = inputs.is_known
        words, matches = self.network.read_words(
            inputs.vectors[known], inputs.word_ids[known], inputs.topic_ids[known]
        )
        of_words, of_topics = self.network.attribute(words, matches, mixture, direction)
        bias, positions = float(self.network.bias @ direction), np.array(origins, np.int64)[known]
        shares = Shares.of_tokens(len(doc), positions, of_words, matches, of_topics, bias, "exact")
        if self.terms is None:
            return shares
        return shares.plus(self.terms.attribute(doc, self.lexicon.normalizer, direction))

    def _read_doc(self, doc: Any, tokenizer: Tokenizer | None) -> Ints:
        """The rows of a Doc's tokens, after cleaning its text if that is needed."""
        tokens = read_tokens(doc, self.lexicon.normalizer, tokenizer)
        return np.array(self.table.find_rows(list(map(self.lexicon.spell, tokens))), np.int64)

    def _read_chunks(self, texts: Sequence[str], splitter: Splitter) -> tuple[Ints, Ints]:
        """The rows of all the texts' tokens, end to end, and each text's number of tokens."""
        # One list for the batch: one for each text would keep the garbage collector busy.
        chunks = f" {_END_MARK} ".join([*texts, ""]).split()
        packed: list[Any] = list(map(self._chunks.get, chunks))
        if new := [place for place, rows in enumerate(packed) if rows is None]:
            found = self._add_chunks([chunks[place] for place in new], splitter)
            for place in new:
                packed[place] = found[chunks[place]]
        rows = np.frombuffer(b"".join(packed), np.intc).astype(np.int64)
        return rows[rows != _END], np.diff(np.flatnonzero(rows == _END), prepend=-1) - 1

    def _find_rows(self, tokens: list[str]) -> list[int]:
        rows = self.table.find_rows(list(map(self.lexicon.spell, tokens)))
        if self.lexicon.normalizer.own_tokens:
            return rows
        unclean = map(self.lexicon.normalizer.needs_cleaning, tokens)
        return [_UNCLEAN - row if flag else row for flag, row in zip(unclean, rows, strict=True)]

    def _add_orths(self, docs: Sequence[Any], keys: list[int]) -> None:
        new, vocab = [key for key in dict.fromkeys(keys) if key not in self._orths], docs[0].vocab
        strings = vocab.strings
        if any(doc.vocab is not vocab for doc in docs):
            strings = {token.orth: token.text for doc in docs for token in doc}
        self._orths.update(zip(new, self._find_rows([strings[key] for key in new]), strict=True))

    def _add_chunks(self, chunks: Iterable[str], splitter: Splitter) -> dict[str, bytes]:
        """Each chunk's rows. They are remembered, unless the chunk is too long to come again."""
        distinct, tokens, ends = dict.fromkeys(chunks), [], [0]
        for chunk in distinct:
            tokens += splitter(chunk)
            ends.append(_ROW.size * len(tokens))
        spellings = list(dict.fromkeys(tokens))
        row_of = dict(zip(spellings, self._find_rows(spellings), strict=True))
        rows = array(_ROW.format, map(row_of.__getitem__, tokens)).tobytes()
        found = dict(zip(distinct, [rows[a:b] for a, b in pairwise(ends)], strict=True))
        self._chunks.update(item for item in found.items() if len(item[0]) <= LONGEST_KEY)
        return found

    def _trim(self) -> None:
        """Bound the memory: forget the tokens that were met last, and those whose rows are gone."""
        limit = _KEYS_A_WORD * self.table.size
        if self.table.trim() or max(len(self._orths), len(self._chunks)) > limit:
            last = len(self.table.rows)
            is_kept = range(_UNCLEAN - last, last + 1).__contains__
            orths = (item for item in self._orths.items() if is_kept(item[1]))
            chunks = (
                item
                for item in self._chunks.items()
                if all(map(is_kept, array(_ROW.format, item[1])))
            )
            self._orths = dict(islice(orths, limit // 2))
            self._chunks = _MARKS | dict(islice(chunks, limit // 2))


def _redo_unclean(
    rows: Ints, lengths: Ints, read_again: Callable[[list[int]], Iterable[Ints]]
) -> tuple[Ints, Ints]:
    """Replace the rows of each text that has an unclean token.

    Args:
        rows, lengths: The texts' tokens end to end, and each text's number of them.
        read_again: Gives the new rows of the texts at these places in the batch.
    """
    if rows.min(initial=0) >= 0:
        return rows, lengths
    ends, lengths = lengths.cumsum(), lengths.copy()
    places = np.unique(np.searchsorted(ends, np.flatnonzero(rows < 0), "right")).tolist()
    parts, done = [], 0
    for place, found in zip(places, read_again(places), strict=True):
        parts += [rows[done : ends[place] - lengths[place]], found]
        done, lengths[place] = ends[place], len(found)
    return np.concatenate([*parts, rows[done:]]), lengths


def _to_array(values: Any, count: int) -> Ints:
    return np.fromiter(values, np.int64, count)
