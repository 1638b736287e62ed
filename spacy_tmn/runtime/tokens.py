"""Tokenizing in bounded time, with Docs or without them.

A chunk is a part of a text between white space, such as "(don't)", before it is cut into tokens.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import regex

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

_TOKEN = regex.compile(
    r"""
    (?i:https?://|www\.).+ | (?<![\w.+-])[\w.+-]++@\w+(?:[.-]\w+)+ | @\w+  # Addresses.
    | \d++(?:[.,:]\d++)++
    | [\p{L}\p{M}\p{N}]+?(?=(?i:n['’]t)\b) | (?i:n['’]t|['’](?:s|d|m|ll|re|ve))\b
    | [\p{L}\p{M}\p{N}]+
    | (.)\1*+  # A sign, or a run of one sign.
    """,
    regex.VERBOSE | regex.DOTALL,
)
_CLAUSE_ENDS = ".,:;?!"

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


def cut_chunk(chunk: str) -> list[str]:
    """Our own rule for a chunk's tokens. It is several times as fast as spaCy's tokenizer."""
    if chunk.isalpha():
        return [chunk]
    if chunk[-1] in _CLAUSE_ENDS and chunk[:-1].isalpha():  # The next commonest case.
        return [chunk[:-1], chunk[-1]]
    return [match[0] for match in _TOKEN.finditer(chunk)]


def cut_words(text: str) -> list[str]:
    return [token for chunk in text.split() for token in cut_chunk(chunk)]


def locate_words(text: str) -> tuple[list[str], list[int]]:
    """The result of `cut_words`, and where each token starts."""
    tokens, starts = cut_words(text), [0]
    for token, before in zip(tokens, ["", *tokens], strict=False):
        starts.append(text.index(token, starts[-1] + len(before)))
    return tokens, starts[1:]


def read_tokens(doc: Any, normalizer: Normalizer, tokenizer: Tokenizer | None) -> list[str]:
    """The tokens that a model reads of a Doc."""
    if normalizer.own_tokens:
        return cut_words(normalizer.content(doc.text))
    tokens = [token.text for token in doc]
    if tokenizer is None or _are_final(tokens, doc, normalizer):
        return tokens
    text = normalizer.content(original := doc.text)
    return tokens if text == original else [token.text for token in tokenize(tokenizer, text)]


def locate_tokens(
    doc: Any, normalizer: Normalizer, tokenizer: Tokenizer | None
) -> tuple[list[str], list[int]]:
    """The result of `read_tokens`, and for each the place of the Doc's token that it is from."""
    tokens = [token.text for token in doc]
    if not normalizer.own_tokens and _are_final(tokens, doc, normalizer):
        return tokens, list(range(len(doc)))
    text, origins = normalizer.clean_with_origins(original := doc.text)
    text = normalizer.blank(text)
    if normalizer.own_tokens:
        tokens, starts = locate_words(text)
    elif text == original or tokenizer is None:
        return tokens, list(range(len(doc)))
    else:
        cleaned = tokenize(tokenizer, text)
        tokens, starts = [token.text for token in cleaned], [token.idx for token in cleaned]
    return tokens, find_tokens(doc, [origins[start] for start in starts])


def find_tokens(doc: Any, places: Iterable[int]) -> list[int]:
    """The number of the Doc's token at each of these places in its text."""
    starts = [token.idx for token in doc]
    return [bisect_right(starts, place) - 1 for place in places]


def _are_final(tokens: list[str], doc: Any, normalizer: Normalizer) -> bool:
    """Whether a Doc's tokens need no cleaning, and none of them is boilerplate."""
    return not (any(map(normalizer.needs_cleaning, tokens)) or has_boilerplate(doc, normalizer))


def has_boilerplate(doc: Any, normalizer: Normalizer) -> bool:
    return bool(normalizer.boilerplate) and normalizer.blank(text := doc.text) != text


def read_words(
    texts: Iterable[Any], normalizer: Normalizer, tokenizer: Tokenizer | None
) -> Iterator[list[str]]:
    """The words that a model reads of each Doc or string, without white space."""
    normalize = cache(normalizer)
    for text in texts:
        if not isinstance(text, str):
            tokens = read_tokens(text, normalizer, tokenizer)
        elif normalizer.own_tokens or tokenizer is None:
            tokens = cut_words(normalizer.content(text))
        else:
            tokens = read_tokens(tokenize(tokenizer, text), normalizer, tokenizer)
        yield [word for word in map(normalize, tokens) if word.strip()]


def is_replaceable(tokenizer: Any, defaults: Any) -> bool:
    """Whether `cut_words` can stand in for a tokenizer: it has its language's own rules only."""
    return (
        _is_rule_based(tokenizer)
        and set(tokenizer.rules or ()) == set(defaults.tokenizer_exceptions)
        and _has_default_patterns(tokenizer, defaults)
    )


def _is_rule_based(tokenizer: Any) -> bool:
    return (type(tokenizer).__module__, type(tokenizer).__name__) == (
        "spacy.tokenizer",
        "Tokenizer",
    )


def works_by_chunk(tokenizer: Any) -> bool:
    """Whether this is spaCy's rule-based tokenizer, with no special case that spans a space."""
    return _is_rule_based(tokenizer) and all(len(r.split()) < 2 for r in tokenizer.rules or ())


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
    return (
        tuple(map(pattern, _PATTERNS)) == expected and tokenizer.token_match == defaults.token_match
    )
