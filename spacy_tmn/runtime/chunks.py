"""Tokenizing without Docs. spaCy's tokenizer takes each chunk between spaces on its own."""

import re
from collections.abc import Sequence
from typing import Any

from .tokens import tokenize

MAX_STRINGS = 50_000
"""spaCy keeps every token that it meets. This many may pile up."""

_PLAIN = re.compile(r"""(["(]?)([A-Za-z]{2,})([,:;!?")]?)""")
"""A word of letters, with at most one simple mark on each side."""
_PATTERNS = ("prefix_search", "suffix_search", "infix_finditer")
_PLAIN_LANGUAGES = ("en", "de", "xx")
"""Whose default rules split no run of letters, and always split those marks off."""


def works_by_chunk(tokenizer: Any) -> bool:
    """Whether this is spaCy's rule-based tokenizer, with no special case that spans a space."""
    kind = type(tokenizer)
    if (kind.__module__, kind.__name__) != ("spacy.tokenizer", "Tokenizer"):
        return False
    return all(len(rule.split()) < 2 for rule in tokenizer.rules or ())


class ChunkSplitter:
    """Splits chunks as a tokenizer that `works_by_chunk` does, mostly without calling it.

    Args:
        defaults: The `Defaults` of the pipeline's language.
    """

    def __init__(self, tokenizer: Any, lang: str | None, defaults: Any) -> None:
        self._original = tokenizer
        self._renew()
        self._rules = set(tokenizer.rules or ())
        self._takes_shortcut = lang in _PLAIN_LANGUAGES and _has_default_patterns(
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

    def __call__(self, chunks: Sequence[str]) -> list[list[str]]:
        split = list(map(self._split_plain, chunks)) if self._takes_shortcut else [[]] * len(chunks)
        rest = [place for place, tokens in enumerate(split) if not tokens]
        for place in rest:
            split[place] = [token.text for token in self.tokenize(chunks[place])]
        return split

    def _split_plain(self, chunk: str) -> list[str]:
        match = _PLAIN.fullmatch(chunk)
        if match is None or chunk in self._rules:
            return []
        before, word, after = match.groups()
        if not (before or after):
            return [word]
        is_special = not self._rules.isdisjoint(
            (word, before + word, word + after, word[-1] + after)
        )
        return [] if is_special else list(filter(None, (before, word, after)))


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
