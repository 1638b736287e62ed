"""Cutting texts into passages, and noting what their layout shows.

A passage is a line, a sentence of a line, or a cell of that: a form's key or value, or a table's.
No rule here depends on the language.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .decisions import Mask
from .kernel import Index, compiled
from .text import lower_in_place
from .vectors import Ints

LONGEST_PASSAGE = 300
"""A sentence is cut at the first space after this many characters."""
_WRAPPED_FROM = 45
"""A line this long is taken to go on in the next, if that starts with a small letter."""
_PROSE_WORDS, _FENCED_PROSE_WORDS = 12, 8
_LEAST_KEY_WORDS = 3
"""Fewer words than this say too little to recognise a part of a line by."""

_LETTER = r"[^\s\d!-/:-@\[-`{-~]"
_PLAIN_WORD = re.compile(
    rf"(?<!\S)[(\[\"'*_#>]{{0,3}}+({_LETTER}++(?:['/-]{_LETTER}++)?+)[)\]\"'*_.,:;!?-]{{0,5}}+(?!\S)"
)
"""A word between spaces, which rules out numbers, addresses, paths and the names in code."""
_UNSPACED_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]+")
_LINE = re.compile(r"([\s>]*+)(.*\S)?")
_SENTENCE = re.compile(
    rf"\S.{{0,{LONGEST_PASSAGE - 1}}}?(?:(?<=[.!?])(?= )|(?<=[。！？])|$)"
    rf"|\S.{{{LONGEST_PASSAGE - 1}}}\S*"
)
_CELL = re.compile(r"(?=[^\s|])(?:[^|\t:]|:(?!\s))*+:?")
_FIELDS = re.compile(r"\n([-_]{4}[^\n]*+\s*+)?(?:[^\s:][^\n:]{0,20}: [^\n]*+\n){3,}+")
"""Three or more lines such as "From: Ann", and any rule above them."""


@dataclass(frozen=True)
class Passages:
    """The passages of some texts, in order. Each array has one entry a passage.

    Attributes:
        owners: The number of the passage's text.
        starts, ends: Where it lies in that text.
        keys: A hash of the plain words of its sentence, or 0 if they are too few.
        n_words: How many those are.
        sizes: Its own number of words, plain or not.
        salience: The sum of its plain words' scores.
        depths: How many times over it is quoted or forwarded.
        lines: The number of its line, from 0.
        is_log: Whether its line looks like a log or like code.
        continues: Whether it is the rest of a sentence from the line above.
    """

    owners: Ints
    starts: Ints
    ends: Ints
    keys: Ints
    n_words: Ints
    sizes: Ints
    salience: Ints
    depths: Ints
    lines: Ints
    is_log: Mask
    continues: Mask

    @classmethod
    def of(
        cls, texts: Sequence[str], scores: Index, default: int, *, has_title: bool
    ) -> "Passages":
        """Cut cleaned texts.

        Args:
            scores, default: Those of some lower-case words, and that of any other.
            has_title: Whether a text's first line is its title.
        """
        table: Any = cut_passages(texts, scores, default).T.copy()
        passages = cls(*table[:-2], *table[-2:].astype(bool))
        passages._add_earlier_mails(texts, has_title)
        return passages

    def __len__(self) -> int:
        return len(self.owners)

    def read(self, texts: Sequence[str], chosen: Mask) -> list[str]:
        places = (array[chosen].tolist() for array in (self.owners, self.starts, self.ends))
        return [texts[owner][start:end] for owner, start, end in zip(*places, strict=True)]

    def is_first_copy(self) -> Mask:
        """Tell which passages have not come before in their text, with other numbers at most."""
        marks = (self.owners << 44) ^ (self.salience << 32) ^ self.keys
        is_first = self.keys == 0
        is_first[np.unique(marks, return_index=True)[1]] = True
        return is_first

    def best(self, values: Any) -> Any:
        """Give each passage the highest of the values in its text."""
        return np.maximum.reduceat(values, self._firsts).repeat(self._counts)

    def best_above(self, values: Any) -> Any:
        """Give each passage the highest of the positive values in its mail's lines above it."""
        starts_mail = _changes(self.owners) | _changes(self.depths)
        offsets = starts_mail.cumsum() * (values.max() + 1)
        running = np.append(0, np.maximum.accumulate(values + offsets))
        starts_line = starts_mail | _changes(self.lines)
        firsts = np.maximum.accumulate(np.arange(len(self)) * starts_line)
        return (running[firsts] - offsets).clip(min=0)

    def total_above(self, priorities: Any, values: Any) -> Any:
        """Add up, for each passage, the values of those in its text that have a higher priority.

        Of two with the same priority, the earlier one is higher. A value of 0 gets the total 0.
        """
        rows, totals = np.flatnonzero(values), np.zeros_like(values)
        rows = rows[np.argsort(self.owners[rows] + 1 / (2 + priorities[rows]), kind="stable")]
        before = values[rows].cumsum() - values[rows]
        totals[rows] = before - np.maximum.accumulate(before * _changes(self.owners[rows]))
        return totals

    @cached_property
    def _firsts(self) -> Ints:
        return np.flatnonzero(_changes(self.owners))

    @cached_property
    def _counts(self) -> Ints:
        return np.diff(self._firsts, append=len(self))

    def _add_earlier_mails(self, texts: Sequence[str], has_title: bool) -> None:
        """Count all that follows the header of an earlier mail as quoted once more."""
        for owner, text in enumerate(texts):
            if headers := list(_find_headers(text, has_title)):
                own = slice(*self.owners.searchsorted([owner, owner + 1]))
                self.depths[own] += np.searchsorted(headers, self.starts[own])


def _changes(numbers: Ints) -> Mask:
    return np.concatenate([numbers[:1] >= 0, numbers[1:] != numbers[:-1]])


def _find_headers(text: str, has_title: bool) -> Iterator[int]:
    """Find the fields that stand below a rule or have two addresses, and are below some text."""
    if "@" not in text and "\n----" not in text and "\n____" not in text:
        return
    body = text.partition("\n")[2] if has_title else text
    first_word = len(text) - len(body.lstrip("-_ \t\r\n"))
    for match in _FIELDS.finditer(text, first_word):
        if match[1] or match[0].count("@") >= 2:
            yield match.start()


@compiled
def cut_passages(texts: Sequence[str], scores: Index, default: int) -> Ints:
    """Make a row of the fields of `Passages` for each passage."""
    rows = [
        (owner, *row) for owner, text in enumerate(texts) for row in _cut(text, scores, default)
    ]
    return np.array(rows, np.int64).reshape(-1, 11)


def _cut(text: str, scores: Index, default: int) -> Iterator[tuple[int, ...]]:
    lines, lowered = text.split("\n"), lower_in_place(text)
    line_start, is_fenced, open_depth = 0, False, -1
    for number, line in enumerate(lines):
        prefix, bare = _LINE.match(line).groups("")  # type: ignore[union-attr]
        start, line_start = line_start + len(prefix), line_start + len(line) + 1
        depth = prefix.count(">")
        continues = depth == open_depth and bare[:1].islower()
        open_depth = depth if len(bare) >= _WRAPPED_FROM else -1
        if bare.endswith(":") and _is_above_quote(lines[number + 1 : number + 3]):
            depth += 1  # Such as "On Monday, Ann wrote:".
        is_fenced ^= bare.startswith("```")

        sentences = [match.span() for match in _SENTENCE.finditer(text, start, start + len(bare))]
        of_sentences = [_plain_words(lowered[begin:end]) for begin, end in sentences]
        of_line = [word for words in of_sentences for word in words]
        is_log = number > 0 and not _is_prose(of_line, len(bare), is_fenced)
        for sentence, words in zip(sentences, of_sentences, strict=True):
            has_key = len(words) >= min(_LEAST_KEY_WORDS, len(of_line))
            key = zlib.crc32(" ".join(words).encode(errors="surrogatepass")) if has_key else 0
            for cell in _CELL.finditer(lowered, *sentence):
                size, salience = _measure(cell[0], scores, default)
                yield (
                    *cell.span(),
                    key,
                    len(words),
                    size,
                    salience,
                    depth,
                    number,
                    is_log,
                    continues,
                )
                continues = False


def _plain_words(text: str) -> list[str]:
    return (not text.isascii() and _UNSPACED_WORD.findall(text)) or _PLAIN_WORD.findall(text)


def _measure(passage: str, scores: Index, default: int) -> tuple[int, int]:
    """Find a passage's size and salience. In a script without spaces, characters are scored."""
    if not passage.isascii() and (characters := "".join(_UNSPACED_WORD.findall(passage))):
        return (len(characters) + 1) // 2, sum(scores.get(char, default) for char in characters)
    words = _PLAIN_WORD.findall(passage)
    return len(passage.split()), sum(scores.get(word, default) for word in words)


def _is_above_quote(following: list[str]) -> bool:
    return "".join(following).lstrip().startswith(">")


def _is_prose(words: list[str], n_chars: int, is_fenced: bool) -> bool:
    """Tell prose from logs and code by how much of a line its plain words make up."""
    n_plain = len(" ".join(words))
    if is_fenced:
        return len(words) >= _FENCED_PROSE_WORDS and 10 * n_plain >= 7 * n_chars
    return len(words) >= _PROSE_WORDS or 2 * n_plain >= n_chars
