"""Boilerplate: the parts of a text that say nothing about its subject.

A passage is a line, or one of a line's sentences. Greetings, footers and the headings of a form
are passages that many training texts share. Quoted replies, signatures, logs and code are known
by their layout. Neither way depends on the language.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

_LETTER = r"[^\s\d!-/:-@\[-`{-~]"
_PLAIN_WORD = re.compile(
    rf"(?<!\S)[(\[\"'*_#>]{{0,3}}+({_LETTER}++(?:['/-]{_LETTER}++)?+)[)\]\"'*_.,:;!?-]{{0,5}}+(?!\S)"
)
"""A word between spaces, which rules out numbers, addresses, paths and the names in code."""
_UNSPACED_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]+")
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？])")
_QUOTE = re.compile(r"\s{0,8}(?:\w{1,4}>|[|:]? ?>|[|:] )")
_FIELD = r"[^\s:][^\n:]{0,20}: [^\n]*+\n"
_ADDRESS_FIELD = r"(?=[^\n@]*+@)" + _FIELD
_EARLIER_MAIL = re.compile(
    rf"\n(?:[-_]{{4}}[^\n]*+\n\n?(?:{_FIELD}){{3}}|{_ADDRESS_FIELD}(?:{_FIELD})?{_ADDRESS_FIELD}{_FIELD})"
)
"""The header of a mail that is being answered: fields below a rule, or with two addresses."""
_KEPT = "never boilerplate"
_SIGNATURE_MARK = "--"
_SIGNATURE_LINES = 12
_PROSE_SHARE = 0.5
"""A line in which plain words make up less than this is taken for a log or for code."""
_FENCED_PROSE = (0.7, 8)
"""Between Markdown's code fences, prose needs this share and this number of plain words."""

_LEAST_TEXTS = 5
_LEAST_SHARE = 0.005
"""A passage is shared if it is in this many distinct texts, and in this share of them."""
_LEAST_WORDS = 3
"""Fewer words than this say too little: to tell a part of a line by, or to be a text's own."""
_MAX_TEXTS = 20_000
"""A sample of this size shows every passage that is common enough."""


class Passage(NamedTuple):
    """A part of a text. Together, a text's passages are as long as it is.

    Attributes:
        words: Its plain words, by which it is recognised.
        layout: What its layout shows it to be, such as "quoted replies", or else empty.
    """

    text: str
    words: list[str]
    layout: str

    @property
    def key(self) -> int:
        """A hash, so that a saved model holds none of the text."""
        return zlib.crc32(" ".join(self.words).lower().encode())


@dataclass(frozen=True)
class Boilerplate:
    """What a model leaves out of a text. It is saved with the model.

    Attributes:
        has_title: Whether a text's first line is its title, which is always kept.
        shared: The keys of the passages that many training texts have.
    """

    has_title: bool = False
    shared: frozenset[int] = frozenset()

    def blank(self, text: str) -> str:
        """The text with spaces in place of its boilerplate, or whole if no word would be left."""
        if "\n" not in text and (self.has_title or not self.shared):
            return text
        parts, has_words = [], False
        for passage in self.split(text):
            if self._is_boilerplate(passage):
                parts.append(" " * len(passage.text))
            else:
                parts.append(passage.text)
                has_words = has_words or bool(passage.words)
        return "".join(parts) if has_words else text

    def mark(self, text: str) -> list[tuple[str, bool]]:
        """The text in runs, each with whether it is boilerplate."""
        runs: list[tuple[str, bool]] = []
        for passage in self.split(text) if self.blank(text) != text else [Passage(text, [], "")]:
            is_marked = self._is_boilerplate(passage)
            if runs and (is_marked == runs[-1][1] or passage.text.isspace()):
                runs[-1] = runs[-1][0] + passage.text, runs[-1][1]
            else:
                runs.append((passage.text, is_marked))
        return runs

    def learn(self, texts: Sequence[str]) -> "Boilerplate":
        """With the passages that many of these texts have beside words of their own.

        A short text that is merely common has no words beside it, and so is no boilerplate.
        """
        sample = list(dict.fromkeys(texts))
        read = (self.split(text) for text in sample[:: 1 + len(sample) // _MAX_TEXTS])
        distinct = {
            frozenset((p.key, len(p.words)) for p in text if p.words and p.layout in ("", _KEPT))
            for text in read
        }
        counts = Counter(key for text in distinct for key, _ in text)
        least = max(_LEAST_TEXTS, _LEAST_SHARE * len(distinct))
        beside = Counter(
            key
            for text in distinct
            if sum(n_words for key, n_words in text if counts[key] < least) >= _LEAST_WORDS
            for key, _ in text
        )
        found = {key for key, n in beside.items() if n >= max(least, counts[key] / 2)}
        return replace(self, shared=self.shared | found)

    def count(self, texts: Sequence[str]) -> Counter[str]:
        """In how many of the texts each layout occurs, and each shared passage, in quotes."""
        counts: Counter[str] = Counter()
        spellings: dict[int, str] = {}
        for text in texts:
            if self.blank(text) != text:
                found = (passage for passage in self.split(text) if self._is_boilerplate(passage))
                counts.update(
                    {
                        p.layout or spellings.setdefault(p.key, repr(p.text.strip()[:60])): 1
                        for p in found
                    }
                )
        return counts

    def _is_boilerplate(self, passage: Passage) -> bool:
        if passage.layout:
            return passage.layout != _KEPT
        return bool(passage.words) and passage.key in self.shared

    def split(self, text: str) -> Iterator[Passage]:
        """The text's passages, in order."""
        text = text.replace("\r\n", " \n")
        earlier = _EARLIER_MAIL.search(text) if ": " in text else None
        if earlier and "\n" not in text[: earlier.start()].strip() and self.has_title:
            earlier = None  # A mail that is passed on without a word is itself the subject.
        end = earlier.start() if earlier else len(text)
        lines, layout, is_fenced = text[:end].splitlines(keepends=True), "", False
        for number, line in enumerate(lines):
            if line.isspace():
                yield Passage(line, [], "")
            elif number == 0 and self.has_title:
                yield Passage(line, _plain_words(line), _KEPT)
            elif _QUOTE.match(line) or _introduces_quote(lines, number):
                yield Passage(line, [], "quoted replies")
            elif layout or (
                len(lines) - number <= _SIGNATURE_LINES and line.rstrip() == _SIGNATURE_MARK
            ):
                yield Passage(line, [], layout := "signatures")
            else:
                is_fenced ^= line.count("```") == 1
                parts = [Passage(s, _plain_words(s), "") for s in _SENTENCE_END.split(line)]
                if number and not _is_prose(parts, line, is_fenced):
                    yield Passage(line, [], "logs or code")
                elif sum(bool(part.words) for part in parts) > 1:
                    yield from (
                        p._replace(layout=_KEPT * (len(p.words) < _LEAST_WORDS)) for p in parts
                    )
                else:
                    yield from parts
        if earlier:
            yield Passage(text[end:], [], "quoted replies")


def _plain_words(text: str) -> list[str]:
    return (not text.isascii() and _UNSPACED_WORD.findall(text)) or _PLAIN_WORD.findall(text)


def _introduces_quote(lines: list[str], number: int) -> bool:
    """Whether a line is one such as "On Monday, Ann wrote:"."""
    if not lines[number].rstrip().endswith(":"):
        return False
    following = [line for line in lines[number + 1 : number + 3] if not line.isspace()]
    return bool(following and _QUOTE.match(following[0]))


def _is_prose(parts: list[Passage], line: str, is_fenced: bool) -> bool:
    words = [word for part in parts for word in part.words]
    share = len(" ".join(words)) / len(line.strip())
    if is_fenced:
        return share >= _FENCED_PROSE[0] and len(words) >= _FENCED_PROSE[1]
    return share >= _PROSE_SHARE or len(words) >= _FENCED_PROSE[1] + 4
