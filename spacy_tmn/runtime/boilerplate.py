"""Boilerplate: the parts of a text that say nothing about its subject.

A passage is a line, or one of a line's sentences. Greetings, footers and the headings of a form
are passages that many training texts share. Quoted replies, signatures, logs, code and many
greetings are known by their layout. Neither way depends on the language.
"""

import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

_LETTER = r"[^\s\d!-/:-@\[-`{-~]"
_PLAIN_WORD = re.compile(
    rf"(?<!\S)[(\[\"'*_#>]{{0,3}}+({_LETTER}++(?:['/-]{_LETTER}++)?+)[)\]\"'*_.,:;!?-]{{0,5}}+(?!\S)"
)
"""A word between spaces, which rules out numbers, addresses, paths and the names in code."""
_UNSPACED_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]+")
_SENTENCE = re.compile(r"(?=.|\n)[^.!?。！？]*+(?:[.!?](?! )[^.!?。！？]*+)*+(?:[.!?] |.)?")
_QUOTE = re.compile(r"\s{0,8}(?:\w{1,4}>|[|:]? ?>|[|:] )")
_FIELD = r"[^\s:][^\n:]{0,20}: [^\n]*+\n"
_ADDRESS_FIELD = r"(?=[^\n@]*+@)" + _FIELD
_EARLIER_MAIL = re.compile(
    rf"\n(?:[-_]{{4}}[^\n]*+\n\n?(?:{_FIELD}){{3}}|{_ADDRESS_FIELD}(?:{_FIELD})?{_ADDRESS_FIELD}{_FIELD})"
)
"""The header of a mail that is being answered: fields below a rule, or with two addresses."""
QUOTED = "quoted replies"
_KEPT = "never boilerplate"
_SIGNATURE_MARK = "--"
_SIGNATURE_LINES = 12
_FORMULA = re.compile(rf"{_LETTER}++(?: {_LETTER}++){{0,3}}+,")
"""A line such as "Dear support team," or "Kind regards,"."""
_PROSE_SHARE = 0.5
"""A line in which plain words make up less than this is taken for a log or for code."""
_PROSE_WORDS = 12
"""With this many plain words, a line is prose whatever else it has."""
_FENCED_PROSE = (0.7, 8)
"""Between Markdown's code fences, prose needs this share and this number of plain words."""

_LEAST_TEXTS = 5
_LEAST_SHARE = 0.005
"""A passage is shared if it is in this many distinct texts, and in this share of them."""
_LEAST_WORDS = 3
"""Fewer words than this say too little: to tell a part of a line by, or to be a text's own."""
_MAX_TEXTS = 20_000
"""A sample of this size shows every passage that is common enough."""


Passage = tuple[str, list[str], str]
"""A part of a text, its plain words, and what its layout shows it to be, such as "quoted replies",
or else "". Together, a text's passages are as long as it is. A class would double their cost."""


@dataclass(frozen=True)
class Boilerplate:
    """What a model leaves out of a text. It is saved with the model.

    Attributes:
        has_title: Whether a text's first line is its title, which is always kept.
        shared: The keys of the passages that many training texts have.
    """

    has_title: bool = False
    shared: frozenset[int] = frozenset()

    def blank(self, text: str, max_chars: int = sys.maxsize) -> str:
        """The text with spaces in place of its boilerplate, or whole if no word would be left.

        Args:
            max_chars: Stop once this much has been kept.
        """
        if "\n" not in text and (self.has_title or not self.shared):
            return text[:max_chars]
        parts, has_words, room = [], False, max_chars
        for passage, words, layout in self.split(text):
            if self._is_boilerplate(words, layout):
                parts.append(" " * len(passage))
                continue
            parts.append(passage[:room])
            has_words = has_words or bool(words)
            if (room := room - len(passage.strip())) <= 0:
                break
        return "".join(parts) if has_words else text[:max_chars]

    def mark(self, text: str) -> list[tuple[str, bool]]:
        """The text in runs, each with whether it is boilerplate."""
        runs: list[tuple[str, bool]] = []
        for passage, words, layout in (
            self.split(text) if self.blank(text) != text else [(text, [], "")]
        ):
            is_marked = self._is_boilerplate(words, layout)
            if runs and (is_marked == runs[-1][1] or passage.isspace()):
                runs[-1] = runs[-1][0] + passage, runs[-1][1]
            else:
                runs.append((passage, is_marked))
        return runs

    def learn(self, texts: Sequence[str]) -> "Boilerplate":
        """With the passages that many of these texts have beside words of their own.

        A short text that is merely common has no words beside it, and so is no boilerplate.
        """
        sample = list(dict.fromkeys(texts))
        read = (self.split(text) for text in sample[:: 1 + len(sample) // _MAX_TEXTS])
        distinct = {
            frozenset((_key(words), len(words)) for _, words, _ in text if words) for text in read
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
        for text in (text for text in texts if self.blank(text) != text):
            found = (
                layout or spellings.setdefault(_key(words), repr(passage.strip()[:60]))
                for passage, words, layout in self.split(text)
                if self._is_boilerplate(words, layout)
            )
            counts.update(dict.fromkeys(found, 1))
        return counts

    def _is_boilerplate(self, words: list[str], layout: str) -> bool:
        return layout != _KEPT if layout else bool(words) and _key(words) in self.shared

    def split(self, text: str) -> Iterator[Passage]:
        """The text's passages, in order."""
        text = text.replace("\r\n", " \n")
        earlier = _EARLIER_MAIL.search(text) if ": " in text else None
        if earlier and "\n" not in text[: earlier.start()].strip() and self.has_title:
            earlier = None  # A mail that is passed on without a word is itself the subject.
        end = earlier.start() if earlier else len(text)
        lines, is_fenced = text[:end].splitlines(keepends=True), False
        find_words = _PLAIN_WORD.findall if text.isascii() else _plain_words
        for number, line in enumerate(lines):
            if not (bare := line.strip()):
                yield line, [], ""
            elif number == 0 and self.has_title:
                yield line, find_words(line), _KEPT
            elif _QUOTE.match(line) or (bare[-1] == ":" and _introduces_quote(lines, number)):
                yield line, [], QUOTED
            elif (bare[-1] == "," or bare == _SIGNATURE_MARK) and _starts_signature(lines, number):
                yield "".join(lines[number:]), [], "signatures"
                break
            elif number == self.has_title and len(lines) > number + 1 and _FORMULA.fullmatch(bare):
                yield line, [], "greetings"
            else:
                is_fenced ^= line.count("```") == 1
                parts = [(part, find_words(part), "") for part in _SENTENCE.findall(line)]
                words = parts[0][1] if len(parts) == 1 else [w for part in parts for w in part[1]]
                if number and not _is_prose(words, len(bare), is_fenced):
                    yield line, [], "logs or code"
                    continue
                for part, own, _ in parts:
                    yield part, own, _KEPT if len(own) < min(_LEAST_WORDS, len(words)) else ""
        if earlier:
            yield text[end:], [], QUOTED


def _key(words: list[str]) -> int:
    """A passage's hash, so that a saved model holds none of its text."""
    return zlib.crc32(" ".join(words).lower().encode())


def _plain_words(text: str) -> list[str]:
    return (not text.isascii() and _UNSPACED_WORD.findall(text)) or _PLAIN_WORD.findall(text)


def _introduces_quote(lines: list[str], number: int) -> bool:
    """Whether a line that ends in a colon is one such as "On Monday, Ann wrote:"."""
    following = [line for line in lines[number + 1 : number + 3] if not line.isspace()]
    return bool(following and _QUOTE.match(following[0]))


def _starts_signature(lines: list[str], number: int) -> bool:
    """Whether a line near the end is "--", or a closing formula above a name."""
    line, rest = lines[number].strip(), "".join(lines[number + 1 : number + 3]).strip()
    if len(lines) - number > _SIGNATURE_LINES or line == _SIGNATURE_MARK:
        return len(lines) - number <= _SIGNATURE_LINES
    name = rest.partition("\n")[0].split()
    is_name = 0 < len(name) <= _LEAST_WORDS and all(word.istitle() for word in name)
    return number > 0 and is_name and name[-1][-1].isalpha() and bool(_FORMULA.fullmatch(line))


def _is_prose(words: list[str], n_chars: int, is_fenced: bool) -> bool:
    if is_fenced:
        return len(words) >= _FENCED_PROSE[1] and len(" ".join(words)) >= _FENCED_PROSE[0] * n_chars
    return len(words) >= _PROSE_WORDS or len(" ".join(words)) >= _PROSE_SHARE * n_chars
