"""Cleaning texts, normalising words, and telling when two texts are the same."""

import hashlib
import html
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_TAG = r"""<!--[^<>]*-->|</?[a-zA-Z][a-zA-Z0-9:-]*(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>"""
_TO_CLEAN = regex.compile(rf"(?<tag>{_TAG})|&#?\w{{2,8}};|(?!\p{{ASCII}}(?:\p{{ASCII}}|$))\X")
"""An HTML tag, an HTML entity, or a grapheme that is not plain ASCII."""
_WORD_PART = regex.compile(r"[\w\p{Default_Ignorable_Code_Point}]")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_DOTLESS_LANGUAGES = ("tr", "az")
_DOTLESS_CAPITALS = str.maketrans("Iİ", "ıi")
_LOST_IN_CAPITALS = regex.compile(r"(?<=\p{Greek}\p{M}*)\p{M}|(?<=i)\u0307")
"""Greek capitals drop their accents, and the capital İ leaves its dot behind in lower case."""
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
    """

    lang: str = "xx"
    keep_case: bool = False
    unicode: bool = True

    def __call__(self, token: str) -> str:
        """The token as a word, still fit to be shown."""
        if self.unicode:
            token = _normal_form(token)
            if self.lang in _DOTLESS_LANGUAGES and not self.keep_case:
                token = token.translate(_DOTLESS_CAPITALS)
        return token if self.keep_case else token.lower()

    def fold(self, word: str) -> str:
        """What a word has in common with itself in capitals, as "straße" with "strasse"."""
        if not self.unicode:
            return word
        if word.isascii():
            return word.lower()
        return _LOST_IN_CAPITALS.sub("", unicodedata.normalize("NFD", word.casefold()))

    def needs_cleaning(self, token: str) -> bool:
        """Whether the text around a token may be tokenized differently after `clean_text`."""
        if not self.unicode:
            return False
        if "<" in token or "&" in token:
            return True
        if token.isascii():
            return False
        if len(token) > 1 and _EMOJI.search(token):
            return True
        return _normal_form(token) != token and bool(_WORD_PART.search(token))


def clean_text(text: str) -> tuple[str, list[int]]:
    """The text without HTML, in normal form, and with a space on each side of an emoji.

    Also returns where in `text` each character of the result comes from.
    """
    parts, origins, done = [], [], 0
    for match in _TO_CLEAN.finditer(text):
        new = " " if match["tag"] else _normal_form(html.unescape(match[0]))
        new = _EMOJI.sub(r" \g<0> ", new)
        parts += [text[done : match.start()], new]
        origins += [*range(done, match.start()), *[match.start()] * len(new)]
        done = match.end()
    return "".join([*parts, text[done:]]), [*origins, *range(done, len(text))]


def is_emoji(word: str) -> bool:
    return bool(_EMOJI.match(word))


def looks_like_identifier(word: str) -> bool:
    """Whether a word could be an e-mail address, a web address, or a number of some kind."""
    return bool(regex.search(r"\d|@\w|://|^www\.", word))


def _normal_form(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))


def without_surrogates(text: str) -> str:
    """JSON can hold half of an emoji, which spaCy cannot store."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def text_hash(text: str) -> int:
    """A signed 64-bit number, the same for texts that differ only in case and spacing."""
    folded = " ".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest(), signed=True)


def fingerprints(texts: Iterable[str]) -> Fingerprints:
    """32 bits for each text. Of 100,000 saved ones, a new text matches one in 40,000 times."""
    return np.fromiter(map(text_hash, texts), np.int64).astype(np.uint32)
