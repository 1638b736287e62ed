"""The one rule for which words and pairs of the training texts a model may store.

A string is stored only if `MIN_TEXTS` different texts have it, or if it is a word of the
pretrained vocabulary. A text that is copied or quoted counts once, and a number as long as a
card's never counts. Every saved list of words, pairs and strings is filtered by a `Whitelist`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise

import numpy as np
import regex

from ..runtime.kernel import make_index
from ..runtime.passages import Passages
from ..runtime.text import fold
from ..runtime.vectors import Ints, Vectors

MIN_TEXTS = 3

_LONG_NUMBER = re.compile(r"\d(?:[\s.-]{0,3}\d){11,}")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_DIGITS = re.compile(r"\d+")
_MAX_CHARS, _MAX_TOTAL_CHARS = 10_000, 20_000_000
"""Only this much of a text is counted, and only a sample of this size. That stores less."""
_SHINGLE_WORDS = 3
_COPIED_SHARE = 0.8
"""A text quotes another if it has this share of that one's shingles."""
_N_SIGNS = 8
"""A text is looked for in others by this many of its shingles."""


@dataclass(frozen=True)
class Whitelist:
    """The words, and the pairs of words joined by a space, that a model may store.

    Attributes:
        shared: Those that enough different texts have, as `fold` spells them.
        public: The pretrained vectors, whose words anyone can look up.
    """

    shared: frozenset[str]
    public: Vectors | None = field(default=None, repr=False)

    @classmethod
    def count(
        cls, originals: Iterable[Sequence[str]], cut: Callable[[str], list[str]]
    ) -> "Whitelist":
        """Count in the result of `find_originals`, with the way to `cut` words of one list."""
        counts: Counter[str] = Counter()
        for parts in originals:
            found: set[str] = set()
            for part in parts:
                words = list(map(fold, cut(part)))
                found.update(words, map(" ".join, pairwise(words)))
            counts.update(found)
        return cls(frozenset(string for string, n in counts.items() if n >= MIN_TEXTS))

    def is_shared(self, string: str) -> bool:
        return fold(string) in self.shared

    def __contains__(self, string: str) -> bool:
        if self.is_shared(string):
            return True
        is_word = " " not in string and not _DIGITS.search(string)
        return is_word and self.public is not None and len(self.public.rows(string)) == 1


def may_store_value(value: str, texts: Iterable[str]) -> bool:
    """Tell whether a model may store a value of a feature column that these cleaned texts have."""
    finder, distinct = _CopyFinder(), {text[:_MAX_CHARS] for text in texts}
    shortest_first = sorted(distinct, key=lambda text: (len(text), text))
    originals = (text for text in shortest_first if len(finder.cut_copies(text)) == 1)
    return not _LONG_NUMBER.search(value) and len(list(islice(originals, MIN_TEXTS))) == MIN_TEXTS


def find_originals(texts: Sequence[str]) -> list[list[str]]:
    """Cut cleaned texts down to the parts that are neither copied from another nor long numbers."""
    distinct = list(dict.fromkeys(text[:_MAX_CHARS] for text in texts))
    sample = distinct[:: 1 + sum(map(len, distinct)) // _MAX_TOTAL_CHARS]
    finder, originals = _CopyFinder(), []
    # A quote is longer than what it quotes, and so comes after it.
    for text in sorted(sample, key=lambda text: (len(_WORD.findall(text)), text)):
        parts = finder.cut_copies(text)
        originals.append([piece for part in parts for piece in _LONG_NUMBER.split(part)])
    return originals


class _CopyFinder:
    """Finds what a text has copied from earlier ones, by their shingles: runs of a few words.

    A passage that texts merely share, such as an error message, is no copy. It is one if it is
    marked as a quote, or if it is nearly all of an earlier text.
    """

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._texts: set[int] = set()
        self._quoted: set[int] = set()
        self._shingles: list[Ints] = []
        self._signs: dict[int, int] = {}
        self._n_signs: list[int] = []

    def cut_copies(self, text: str) -> list[str]:
        """Return the parts of a text that are its own, and remember it."""
        matches = list(_WORD.finditer(text))
        # Copies often differ in a ticket's number or a date.
        spellings = (_DIGITS.sub("0", match[0].casefold()) for match in matches)
        words = [self._ids.setdefault(word, len(self._ids)) for word in spellings]
        key = hash(tuple(words or text.encode()))
        if key in self._texts:
            return []
        self._texts.add(key)

        is_copied = self._find_contained(words)
        if quoted := list(_find_quoted(text, [match.start() for match in matches])):
            is_copied[quoted] |= self._find_requoted([words[place] for place in quoted])
        parts, start = [], 0
        for copied, group in groupby(range(len(words)), is_copied.__getitem__):
            if copied:
                places = list(group)
                parts.append(text[start : matches[places[0]].start()])
                start = matches[places[-1]].end()
        return [*parts, text[start:]]

    def _find_contained(self, words: list[int]) -> np.ndarray:
        """Mark the words that belong to an earlier text, nearly all of which they hold."""
        shingles, copied = _shingles_of(words), set[int]()
        own = set(shingles)
        hits = Counter(self._signs[shingle] for shingle in own if shingle in self._signs)
        for other in (other for other, n in hits.items() if 2 * n >= self._n_signs[other]):
            common = own.intersection(self._shingles[other].tolist())
            if len(common) >= _COPIED_SHARE * len(self._shingles[other]):
                copied |= common

        new = [shingle for shingle in dict.fromkeys(shingles) if shingle not in self._signs]
        signs = new[:: 1 + len(new) // _N_SIGNS]
        self._signs.update(dict.fromkeys(signs, len(self._shingles)))
        self._n_signs.append(len(signs))
        self._shingles.append(np.fromiter(own, np.int64))
        return _cover(shingles, copied, len(words))

    def _find_requoted(self, words: list[int]) -> np.ndarray:
        """Mark the quoted words that an earlier text has quoted too."""
        shingles = _shingles_of([-1, *words, -1])  # So that a single word has a shingle.
        is_copied = _cover(shingles, self._quoted, len(words) + 2)[1:-1]
        self._quoted.update(shingles)
        return is_copied


def _shingles_of(words: list[int]) -> list[int]:
    runs = zip(*(words[start:] for start in range(_SHINGLE_WORDS)), strict=False)
    return list(map(hash, runs))


def _cover(shingles: list[int], wanted: set[int], n_words: int) -> np.ndarray:
    """Mark the words that lie in any of the `wanted` shingles."""
    is_covered = np.zeros(n_words, bool)
    for start, shingle in enumerate(shingles if wanted else ()):
        if shingle in wanted:
            is_covered[start : start + _SHINGLE_WORDS] = True
    return is_covered


def _find_quoted(text: str, starts: list[int]) -> Iterator[int]:
    """Yield the numbers of the words, given by their `starts`, that the layout marks as quoted."""
    if "\n" in text or ">" in text:
        passages = Passages.of([text], make_index({}), 0, has_title=False)
        for span in np.stack([passages.starts, passages.ends], 1)[passages.depths > 0]:
            yield from range(*np.searchsorted(starts, span))
