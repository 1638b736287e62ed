"""Tokenizing in bounded time, with Docs or without them.

A chunk is a part of a text between white space, such as "(don't)", before it is cut into tokens.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from .text import Normalizer

Tokenizer = Callable[[str], Any]
"""From a text to a spaCy Doc."""

LONG_RUN = 200
_RUN = re.compile(rf"(?:[^\w\s]|_){{{LONG_RUN},}}")
_PIECE_CHARS = 50
_LEAST_LIMIT = 500
"""No segmenter refuses a text of fewer characters than this for its length."""
_GAP = re.compile(r"[\s。！？]")
MAX_STRINGS = 50_000
"""spaCy keeps every token that it meets. After this many new ones, we stop it from growing."""

LONGEST_KEY = 40
"""A longer chunk is not remembered."""

_WORD = re.compile(r"\b(?:[A-Z]{3,}|[A-Za-z][a-z]{2,})\b")
_MAYBE_ADDRESS = re.compile(r"\.\w|[@/]")
_STAND_IN = re.compile(r"\b(?:qzq|Qzq|QZQ)\b")
_MAX_SHAPES = 10_000
_PATTERNS = ("prefix_search", "suffix_search", "infix_finditer")
_SHAPE_LANGUAGES = ("en", "de", "xx")
"""In these languages, the default rules depend on a word's case but not on its letters."""


def tokenize(tokenizer: Tokenizer, text: str) -> Any:
    """The Doc of a text, which is tokenized in pieces where the whole would be slow or fail.

    spaCy strips a long run of symbols one by one, in a time that grows with its square.
    """
    if len(text) < LONG_RUN:
        return tokenizer(text)
    runs = (range(*run.span(), _PIECE_CHARS)[1:] for run in _RUN.finditer(text))
    cuts = pairwise([0, *(cut for run in runs for cut in run), len(text)])
    pieces = [doc for start, end in cuts for doc in _within_limit(tokenizer, text[start:end])]
    if len(pieces) == 1:
        return pieces[0]
    words = [token.text for piece in pieces for token in piece]
    spaces = [bool(token.whitespace_) for piece in pieces for token in piece]
    return type(pieces[0])(pieces[0].vocab, words=words, spaces=spaces)


def _within_limit(tokenizer: Tokenizer, text: str) -> list[Any]:
    """One Doc, or several if the text is too long for a segmenter such as Japanese's Sudachi."""
    try:
        return [tokenizer(text)]
    except Exception:  # Each segmenter has its own limit and error. A short text's is raised.
        if len(text) < _LEAST_LIMIT:
            raise
    middle = len(text) // 2
    gap = _GAP.search(text, middle, middle + middle // 2)
    cut = gap.end() if gap else middle
    return _within_limit(tokenizer, text[:cut]) + _within_limit(tokenizer, text[cut:])


def clean_doc(
    doc: Any, normalizer: Normalizer, tokenizer: Tokenizer | None
) -> tuple[Any, list[int]]:
    """The Doc of the cleaned text, and for each of its tokens the one in `doc` that it is from."""
    text, origins = normalizer.clean_with_origins(original := doc.text)
    if text == original or tokenizer is None:
        return doc, list(range(len(doc)))
    cleaned, starts = tokenize(tokenizer, text), [token.idx for token in doc]
    return cleaned, [bisect_right(starts, origins[token.idx]) - 1 for token in cleaned]


def clean_tokens(doc: Any, normalizer: Normalizer, tokenizer: Tokenizer | None) -> list[str]:
    """The texts of the tokens that `clean_doc` gives, without the cost of their origins."""
    if tokenizer is not None and (text := normalizer.clean(original := doc.text)) != original:
        doc = tokenize(tokenizer, text)
    return [token.text for token in doc]


def read_words(
    docs: Iterable[Any], normalizer: Normalizer, tokenizer: Tokenizer | None
) -> Iterator[list[str]]:
    """Each Doc's words as a model reads them, without white space."""
    normalize, needs_cleaning = cache(normalizer), cache(normalizer.needs_cleaning)
    for doc in docs:
        tokens = [token.text for token in doc]
        if any(map(needs_cleaning, tokens)):
            tokens = clean_tokens(doc, normalizer, tokenizer)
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
