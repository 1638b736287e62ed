"""Tokenizing without Docs. spaCy's tokenizer takes each chunk between spaces on its own."""

import re
from typing import Any

from .tokens import tokenize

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
