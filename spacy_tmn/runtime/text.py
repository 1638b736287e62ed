"""Cleaning texts of HTML and of Unicode's variants, and telling when two texts are the same."""

import hashlib
import html
import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import regex
from numpy.typing import NDArray

from .markup import Edit, find_markup

Fingerprints = NDArray[np.uint32]
MAX_REPEATS = 5
"""Training takes at most this many copies of a text, so that "N/A" cannot swamp the others."""

_IGNORABLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\u0640]")
"""Invisible characters, and the tatweel, which only stretches an Arabic word."""
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_IGNORABLE_OR_EMOJI = regex.compile(f"{_IGNORABLE.pattern}|{_EMOJI.pattern}")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_GRAPHEME = regex.compile(r"(?!\p{ASCII}(?:\p{ASCII}|$))\X")
"""A character with its marks, unless it is plain ASCII."""
_ENTITY = regex.compile(r"&#?\w{1,31};")
_MAX_ESCAPES = 3
"""Exports often escape a page's tags, some more than once. This many layers are undone."""
_WORD_PART = regex.compile(rf"\w|{_IGNORABLE.pattern}")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Greek}\p{Arabic}\p{Hebrew}е]\p{M}*)\p{M}|(?<=i)\u0307")
"""Writers leave out Greek accents, the hamza, vowel signs and the dots of the Russian ё. The
capital İ leaves its dot behind in lower case."""
_ONE_LETTER = str.maketrans("یىےکةۀہە۰۱۲۳۴۵۶۷۸۹٠١٢٣٤٥٦٧٨٩", "يييكهههه" + 2 * "0123456789")
"""Arabic and Persian keyboards type these letters and digits in place of each other."""
_EXCERPT_CHARS = 700
"""This much of a text is enough to fill a sentence encoder's pieces."""
_NUMBER = re.compile(r"\d[\d.,:/-]*")


def clean(text: str, origins: list[int] | None = None) -> str:
    """Remove HTML, apply Unicode's normal form NFKC, and put spaces around each emoji.

    Args:
        origins: A value for each character of the text. It is edited in place as the text is.
    """
    if "<" in text or "&" in text:
        text = _remove_html(text, origins)
    if text.isascii():
        return text
    return _apply(_find_variants(text), text, origins)


def clean_with_origins(text: str) -> tuple[str, list[int]]:
    """Clean a text, and find the place in it that each character of the result is from."""
    origins = list(range(len(text)))
    return clean(text, origins), origins


def needs_cleaning(token: str) -> bool:
    """Tell whether the text around a token may be tokenized differently after `clean`."""
    if "<" in token or "&" in token:
        return True
    if token.isascii():
        return False
    if len(token) > 1 and _EMOJI.search(token):
        return True
    return normal_form(token) != token and bool(_WORD_PART.search(token))


def normal_form(text: str) -> str:
    """Drop invisible characters, and apply NFKC."""
    return text if text.isascii() else unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))


def lower_in_place(text: str) -> str:
    """Lower each character by itself, so that none moves."""
    return text.replace("İ", "i").replace("Σ", "σ").lower()


def fold(word: str) -> str:
    """Make a key that all spellings of a word share, as "straße" does with "STRASSE"."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFD", word.casefold())
    return _OPTIONAL_MARKS.sub("", letters).translate(_ONE_LETTER)


def excerpt_of(content: str) -> str:
    """Cut a cleaned text to what a sentence encoder reads, with single spaces."""
    return " ".join(content.split())[:_EXCERPT_CHARS]


def _remove_html(text: str, origins: list[int] | None) -> str:
    for _ in range(_MAX_ESCAPES):
        shown = _apply(find_markup(text), text, origins)
        entities = ((m.start(), m.end(), html.unescape(m[0])) for m in _ENTITY.finditer(shown))
        text = _apply(entities, shown, origins)
        if text == shown:
            break
    return text


def _find_variants(text: str) -> Iterator[Edit]:
    """Yield an edit for each emoji, and for each character that is not in its normal form."""
    for run in _NOT_ASCII.finditer(text):
        # A mark at the start of the run belongs to the letter before it.
        start, end = max(0, run.start() - 1), run.end()
        part = text[start:end]
        if unicodedata.is_normalized("NFKC", part) and not _IGNORABLE_OR_EMOJI.search(part):
            continue
        for match in _GRAPHEME.finditer(text, start, end):
            new = _EMOJI.sub(r" \g<0> ", normal_form(match[0]))
            if new != match[0]:
                yield match.start(), match.end(), new


def _apply(edits: Iterable[Edit], text: str, origins: list[int] | None) -> str:
    """Return the edited text, and edit its `origins` alike in place."""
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


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, such as half of an emoji from JSON, which spaCy cannot store."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def join_cells(cells: Iterable[str], separator: str = "\n") -> str:
    """Join a row's text columns, such as its title and its body, into one text."""
    text = separator.join(filter(None, map(str.strip, cells)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def text_hash(text: str) -> int:
    """Hash a text to a signed 64-bit number, whatever its case and spacing."""
    folded = " ".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest(), signed=True)


def near_duplicate_hash(text: str) -> int:
    """Hash a text as `text_hash` does, and whatever its numbers."""
    return text_hash(_NUMBER.sub("0", text))


def fingerprints(texts: Iterable[str]) -> Fingerprints:
    """Hash each text to 32 bits. One new text in 40,000 matches one of 100,000 by chance."""
    return np.fromiter(map(text_hash, texts), np.int64).astype(np.uint32)
