"""Tokenizing: in bounded time, and again for a text that has to be cleaned first."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise

from spacy.attrs import NORM, ORTH
from spacy.language import BaseDefaults
from spacy.tokens import Doc

from ..vocab.normalize import Normalizer, clean_text

Tokenizer = Callable[[str], Doc]
_LONG_RUN = 200
_RUN = re.compile(rf"(?:[^\w\s]|_){{{_LONG_RUN},}}")
_PIECE_CHARS = 50


def tokenize(tokenizer: Tokenizer, text: str) -> Doc:
    """Tokenize a text, taking a long run of symbols in pieces.

    spaCy strips such symbols one by one, in a time that grows with the square of the run.
    """
    if len(text) < _LONG_RUN or not _RUN.search(text):
        return tokenizer(text)
    runs = (range(*run.span(), _PIECE_CHARS)[1:] for run in _RUN.finditer(text))
    cuts = [0, *(cut for run in runs for cut in run), len(text)]
    pieces = [tokenizer(text[start:end]) for start, end in pairwise(cuts)]
    tokens = [token for piece in pieces for token in piece]
    words, spaces = [t.text for t in tokens], [bool(t.whitespace_) for t in tokens]
    return Doc(pieces[0].vocab, words=words, spaces=spaces)


def clean_doc(doc: Doc, tokenizer: Tokenizer | None) -> tuple[Doc, list[int]]:
    """The Doc of the cleaned text, and for each of its tokens the one in `doc` that it is from."""
    text, origins = clean_text(original := doc.text)
    if text == original or tokenizer is None:
        return doc, list(range(len(doc)))
    cleaned, starts = tokenize(tokenizer, text), [token.idx for token in doc]
    return cleaned, [bisect_right(starts, origins[token.idx]) - 1 for token in cleaned]


def read_words(
    docs: Iterable[Doc], normalizer: Normalizer, tokenizer: Tokenizer | None
) -> Iterator[list[str]]:
    """Each Doc's words as a model reads them, without white space."""
    normalize, needs_cleaning = cache(normalizer), cache(normalizer.needs_cleaning)
    for doc in docs:
        tokens = [token.text for token in doc]
        if any(map(needs_cleaning, tokens)):
            tokens = [token.text for token in clean_doc(doc, tokenizer)[0]]
        yield [word for word in map(normalize, tokens) if word.strip()]


def stop_words_of(language: type[BaseDefaults]) -> set[str]:
    """A language's stop words, with pieces of contractions such as the "wo" of "won't"."""
    contractions = (pieces for pieces in language.tokenizer_exceptions.values() if len(pieces) > 1)
    return set(language.stop_words) | {
        piece[ORTH].lower()
        for pieces in contractions
        for piece in pieces
        if piece.get(NORM) in language.stop_words
    }
