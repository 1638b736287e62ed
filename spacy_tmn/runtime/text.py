"""Cleaning texts, normalising words, and telling when two texts are the same."""

import hashlib
import html
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from .boilerplate import Boilerplate
from .markup import Edit, find_markup

_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_IGNORABLE_OR_EMOJI = regex.compile(f"[{_IGNORABLE.pattern}{_EMOJI.pattern}]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_GRAPHEME = regex.compile(r"(?!\p{ASCII}(?:\p{ASCII}|$))\X")
"""A character with its marks, unless it is plain ASCII."""
_FORMAT_2_TAG = r"""<!--[^<>]*-->|</?[a-zA-Z][a-zA-Z0-9:-]*(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>"""
_FORMAT_2_PARTS = regex.compile(rf"(?<tag>{_FORMAT_2_TAG})|&#?\w{{2,8}};|{_GRAPHEME.pattern}")
_ENTITY = regex.compile(r"&#?\w{1,31};")
_MAX_ESCAPES = 3
"""Exports often escape a page's tags, some more than once. This many layers are undone."""
_WORD_PART = regex.compile(r"[\w\p{Default_Ignorable_Code_Point}]")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_DOTLESS_LANGUAGES = ("tr", "az")
_DOTLESS_CAPITALS = str.maketrans("Iİ", "ıi")
_LOST_IN_CAPITALS = regex.compile(r"(?<=\p{Greek}\p{M}*)\p{M}|(?<=i)\u0307")
"""Greek capitals drop their accents, and the capital İ leaves its dot behind in lower case."""
_EXCERPT_CHARS, _FORMAT_2_EXCERPT_CHARS = 700, 2000
"""This much of a text is enough to fill a sentence encoder's pieces."""
_NUMBER = re.compile(r"\d[\d.,:/-]*")
Fingerprints = NDArray[np.uint32]
MAX_REPEATS = 5
"""Training takes at most this many copies of a text, so that "N/A" cannot swamp the others."""


@dataclass(frozen=True)
class Normalizer:
    """How a model reads words. It is saved with the model, whose answers depend on it.

    Attributes:
        lang: The language, which decides what the capital I stands for.
        keep_case: Whether "US" and "us" are two words.
        unicode: Whether to apply Unicode's normal form NFKC, and to pass over invisible
            characters and HTML. Models of format 1 only put words in lower case.
        parse_html: Whether HTML is read as a reader of the page would see it. Models of
            format 2 only drop whatever looks like a tag.
        own_tokens: Whether texts are cut by `cut_words`, and not by the pipeline's tokenizer.
        boilerplate: What is left out of a text, or None to keep all of it.
        max_chars: How much of the rest the network reads.
    """

    lang: str = "xx"
    keep_case: bool = False
    unicode: bool = True
    parse_html: bool = True
    own_tokens: bool = False
    boilerplate: Boilerplate | None = None
    max_chars: int = sys.maxsize

    def __call__(self, token: str) -> str:
        """The word that a token stands for, in a form that can be shown to users."""
        if self.unicode:
            token = _normal_form(token)
            if self.lang in _DOTLESS_LANGUAGES and not self.keep_case:
                token = token.translate(_DOTLESS_CAPITALS)
        return token if self.keep_case else token.lower()

    def fold(self, word: str) -> str:
        """A key that is the same for a word and its capitals, such as "straße" and "STRASSE"."""
        if not self.unicode:
            return word
        if word.isascii():
            return word.lower()
        return _LOST_IN_CAPITALS.sub("", unicodedata.normalize("NFD", word.casefold()))

    def needs_cleaning(self, token: str) -> bool:
        """Whether the text around a token may be tokenized differently after `clean`."""
        if not self.unicode:
            return False
        if "<" in token or "&" in token:
            return True
        if token.isascii():
            return False
        if len(token) > 1 and _EMOJI.search(token):
            return True
        return _normal_form(token) != token and bool(_WORD_PART.search(token))

    def clean(self, text: str, max_chars: int | None = None) -> str:
        """The text without HTML, in normal form, and with a space on each side of an emoji.

        Args:
            max_chars: Return only about this much of the text's beginning.
        """
        if self.parse_html and ("<" in text or "&" in text):
            text = _read_page(text, None)
        return self._normalize(text[:max_chars], None)

    def blank(self, text: str) -> str:
        """A cleaned text with spaces in place of its boilerplate, as far as it is read."""
        if self.boilerplate:
            return self.boilerplate.blank(text, self.max_chars)
        return text[: self.max_chars]

    def content(self, text: str) -> str:
        """What the network reads of a text."""
        return self.blank(self.clean(text))

    def excerpt(self, text: str) -> str:
        """What a sentence encoder is given of a text."""
        if not self.parse_html:
            return self.clean(text, _FORMAT_2_EXCERPT_CHARS)
        return excerpt_of(self.content(text))

    def clean_with_origins(self, text: str) -> tuple[str, list[int]]:
        """The result of `clean`, and the place in `text` that each of its characters is from."""
        origins = list(range(len(text)))
        if self.parse_html:
            text = _read_page(text, origins)
        return self._normalize(text, origins), origins

    def _normalize(self, text: str, origins: list[int] | None) -> str:
        if not self.parse_html:
            return _apply(_normal_forms(_FORMAT_2_PARTS.finditer(text)), text, origins)
        if text.isascii():
            return text
        runs = (run.span() for run in _NOT_ASCII.finditer(text))
        found = (
            match
            for start, end in runs
            if _may_change(text[max(0, start - 1) : end])
            for match in _GRAPHEME.finditer(text, max(0, start - 1), end)
        )
        return _apply(_normal_forms(found), text, origins)


def excerpt_of(content: str) -> str:
    """As much of a cleaned text as a sentence encoder reads, with single spaces."""
    return " ".join(content.split())[:_EXCERPT_CHARS]


def _may_change(run: str) -> bool:
    return not unicodedata.is_normalized("NFKC", run) or bool(_IGNORABLE_OR_EMOJI.search(run))


def _read_page(text: str, origins: list[int] | None) -> str:
    """The text without markup, and with entities decoded. See `_apply` for `origins`."""
    for _ in range(_MAX_ESCAPES):
        shown = _apply(find_markup(text), text, origins)
        decoded = ((m.start(), m.end(), html.unescape(m[0])) for m in _ENTITY.finditer(shown))
        if (text := _apply(decoded, shown, origins)) == shown:
            break
    return text


def _normal_forms(matches: Iterable[regex.Match[str]]) -> Iterator[Edit]:
    for match in matches:
        new = " " if match.lastgroup == "tag" else _normal_form(html.unescape(match[0]))
        if (new := _EMOJI.sub(r" \g<0> ", new)) != match[0]:
            yield match.start(), match.end(), new


def _apply(edits: Iterable[Edit], text: str, origins: list[int] | None) -> str:
    """The edited text. `origins` has a value for each character, and is edited alike in place."""
    parts, moved, done = [], [], 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        if origins is not None:
            moved += origins[done:start] + origins[start : start + 1] * len(new)
        done = end
    if origins is not None:
        origins[:done] = moved
    return "".join([*parts, text[done:]])


def is_emoji(word: str) -> bool:
    return bool(_EMOJI.match(word))


def looks_like_identifier(word: str) -> bool:
    """Whether a word could be an e-mail address, a web address, or a number of some kind."""
    return bool(regex.search(r"\d|@\w|://|^www\.", word))


def _normal_form(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, such as half of an emoji from JSON, which spaCy cannot store."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def text_hash(text: str) -> int:
    """A signed 64-bit number, the same for texts that differ only in case and spacing."""
    folded = " ".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest(), signed=True)


def near_duplicate_hash(text: str) -> int:
    """A `text_hash` that is also the same for texts that differ only in numbers."""
    return text_hash(_NUMBER.sub("0", text))


def join_cells(cells: Iterable[str], separator: str = "\n") -> str:
    """One text from a row's text columns, such as its title and its body."""
    text = separator.join(filter(None, map(str.strip, cells)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fingerprints(texts: Iterable[str]) -> Fingerprints:
    """A 32-bit hash of each text. One new text in 40,000 matches one of 100,000 by chance."""
    return np.fromiter(map(text_hash, texts), np.int64).astype(np.uint32)
