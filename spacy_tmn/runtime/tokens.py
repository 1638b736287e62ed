"""Tokenizing in bounded time, with Docs or without them."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from .text import Normalizer, clean_text

Tokenizer = Callable[[str], Any]
"""From a text to a spaCy Doc."""

LONG_RUN = 200
_RUN = re.compile(rf"(?:[^\w\s]|_){{{LONG_RUN},}}")
_PIECE_CHARS = 50
MAX_STRINGS = 50_000
"""spaCy keeps every token that it meets. This many may pile up."""

LONGEST_KEY = 40
"""A longer chunk is not remembered."""

_WORD = re.compile(r"\b(?:[A-Z]{3,}|[A-Za-z][a-z]{2,})\b")
_MAYBE_ADDRESS = re.compile(r"\.\w|[@/]")
_STAND_IN = re.compile(r"\b(?:qzq|Qzq|QZQ)\b")
_MAX_SHAPES = 10_000
_PATTERNS = ("prefix_search", "suffix_search", "infix_finditer")
_SHAPE_LANGUAGES = ("en", "de", "xx")
"""Whose default rules treat all words alike that have the same case and are no special case."""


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


def read_words(
    docs: Iterable[Any], normalizer: Normalizer, tokenizer: Tokenizer | None
) -> Iterator[list[str]]:
    """Each Doc's words as a model reads them, without white space."""
    normalize, needs_cleaning = cache(normalizer), cache(normalizer.needs_cleaning)
    for doc in docs:
        tokens = [token.text for token in doc]
        if any(map(needs_cleaning, tokens)):
            tokens = [token.text for token in clean_doc(doc, tokenizer)[0]]
        yield [word for word in map(normalize, tokens) if word.strip()]


def works_by_chunk(tokenizer: Any) -> bool:
    """Whether this is spaCy's rule-based tokenizer, with no special case that spans a space."""
    kind = type(tokenizer)
    if (kind.__module__, kind.__name__) != ("spacy.tokenizer", "Tokenizer"):
        return False
    return all(len(rule.split()) < 2 for rule in tokenizer.rules or ())


class ChunkSplitter:
    """Splits chunks as a tokenizer that `works_by_chunk` does, mostly without calling it.

    "Obama's" splits as "Qzq's" does, so the tokenizer is asked once for each such shape.

    Args:
        defaults: The `Defaults` of the pipeline's language.
    """

    def __init__(self, tokenizer: Any, lang: str | None, defaults: Any) -> None:
        self._original = tokenizer
        self._renew()
        self._special = {word for rule in tokenizer.rules or () for word in _WORD.findall(rule)}
        self._templates: dict[str, str] = {}
        self._takes_shortcut = lang in _SHAPE_LANGUAGES and _has_default_patterns(
            tokenizer, defaults
        )

    def _renew(self) -> None:
        """Copy the tokenizer with an empty vocabulary, which computes no attributes of tokens."""
        old = self._original
        patterns = (old.prefix_search, old.suffix_search, old.infix_finditer, old.token_match)
        self.tokenizer = type(old)(type(old.vocab)(), old.rules, *patterns, old.url_match)
        self._max_strings = len(self.tokenizer.vocab.strings) + MAX_STRINGS

    def tokenize(self, text: str) -> Any:
        if len(self.tokenizer.vocab.strings) > self._max_strings:
            self._renew()
        return tokenize(self.tokenizer, text)

    def is_one_token(self, chunk: str) -> bool:
        """True only if that is certain without the tokenizer."""
        return self._takes_shortcut and bool(_WORD.fullmatch(chunk)) and chunk not in self._special

    def __call__(self, chunk: str) -> list[str]:
        if self.is_one_token(chunk):
            return [chunk]
        if not self._takes_shortcut or _MAYBE_ADDRESS.search(chunk):
            return [token.text for token in self.tokenize(chunk)]
        words: list[str] = []

        def stand_in(match: re.Match[str]) -> str:
            if (word := match[0]) in self._special:
                return word
            words.append(word)
            return "qzq" if word.islower() else "QZQ" if word.isupper() else "Qzq"

        shape = _WORD.sub(stand_in, chunk)
        if (template := self._templates.get(shape)) is None:
            tokens = " ".join(token.text for token in self.tokenize(shape))
            template = _STAND_IN.sub("%s", tokens.replace("%", "%%"))
            if len(_STAND_IN.findall(tokens)) != len(words):
                return [token.text for token in self.tokenize(chunk)]
            if len(self._templates) < _MAX_SHAPES and len(shape) <= LONGEST_KEY:
                self._templates[shape] = template
        return (template % tuple(words)).split(" ")


def _has_default_patterns(tokenizer: Any, defaults: Any) -> bool:
    """Whether the tokenizer's expressions are made of the language's own entries."""

    def pattern(name: str) -> str | None:
        return getattr(getattr(getattr(tokenizer, name), "__self__", None), "pattern", None)

    expected = (
        "|".join(f"^{entry}" for entry in defaults.prefixes if entry.strip()),
        "|".join(f"{entry}$" for entry in defaults.suffixes if entry.strip()),
        "|".join(entry for entry in defaults.infixes if entry.strip()),
    )
    return tuple(map(pattern, _PATTERNS)) == expected and tokenizer.token_match is None
