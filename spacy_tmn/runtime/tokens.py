"""Tokenizing in bounded time, and again for a text that has to be cleaned first."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from ..vocab.normalize import clean_text

Tokenizer = Callable[[str], Any]
"""From a text to a spaCy Doc."""

LONG_RUN = 200
_RUN = re.compile(rf"(?:[^\w\s]|_){{{LONG_RUN},}}")
_PIECE_CHARS = 50


def tokenize(tokenizer: Tokenizer, text: str) -> Any:
    """The Doc of a text, for which a long run of symbols is taken in pieces.

    spaCy strips such symbols one by one, in a time that grows with the square of the run.
    """
    if len(text) < LONG_RUN or not _RUN.search(text):
        return tokenizer(text)
    runs = (range(*run.span(), _PIECE_CHARS)[1:] for run in _RUN.finditer(text))
    cuts = [0, *(cut for run in runs for cut in run), len(text)]
    pieces = [tokenizer(text[start:end]) for start, end in pairwise(cuts)]
    tokens = [token for piece in pieces for token in piece]
    words, spaces = [t.text for t in tokens], [bool(t.whitespace_) for t in tokens]
    return type(pieces[0])(pieces[0].vocab, words=words, spaces=spaces)


def clean_doc(doc: Any, tokenizer: Tokenizer | None) -> tuple[Any, list[int]]:
    """The Doc of the cleaned text, and for each of its tokens the one in `doc` that it is from."""
    text, origins = clean_text(original := doc.text)
    if text == original or tokenizer is None:
        return doc, list(range(len(doc)))
    cleaned, starts = tokenize(tokenizer, text), [token.idx for token in doc]
    return cleaned, [bisect_right(starts, origins[token.idx]) - 1 for token in cleaned]
