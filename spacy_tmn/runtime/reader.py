"""From a text to the words that a model reads, by our own cutter or by a Doc's tokens.

A chunk is a part of a text between white space, such as "(don't)", before it is cut into tokens.
"""

import re
import sys
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise, repeat
from typing import Any

import numpy as np
import regex

from .boilerplate import Boilerplate, Judge
from .kernel import IS_COMPILED, Index, compiled
from .text import clean, clean_with_origins, lower_in_place, needs_cleaning, normal_form
from .vectors import Ints

Doc = Any
"""spaCy's, which this package does not import."""
Tokenizer = Callable[[str], Doc]
Found = tuple[Ints, Ints, list[str]]
"""The ids of texts' words end to end, each text's number of them, and the distinct words that have
no id. Those are numbered -1, -2 and so on."""

MAX_STRINGS = 50_000
"""spaCy keeps every token that it meets. After this many new ones, we stop it from growing."""

_TEXTS_AT_A_TIME = 1000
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
_OWN_LETTERS = {"ar": str.maketrans("یک", "يك"), "fa": str.maketrans("يك", "یک")}
"""From the letters of the other language's keyboard to those that pretrained vectors know."""
_DOTLESS_LANGUAGES = ("tr", "az")
_DOTLESS_CAPITALS = str.maketrans("Iİ", "ıi")

_LONG_RUN = 200
_RUN_OF_SIGNS = re.compile(rf"(?:[^\w\s]|_){{{_LONG_RUN},}}")
_PIECE_CHARS = 50
_LEAST_LIMIT = 500
"""No segmenter refuses a text of fewer characters than this for its length."""
_GAP = re.compile(r"[\s。！？]")


@dataclass(frozen=True)
class Reader:
    """How a model reads a text. It is saved with the model, whose answers depend on it.

    A text's content is the passages that are read of it, once it is cleaned. Here they are chosen
    by their words, as training needs them. `Model.read` chooses by a trained network's evidence.

    Attributes:
        lang: The language, which decides what some letters stand for.
        keep_case: Whether "US" and "us" are two words.
        own_tokens: Whether texts are cut by `cut_words`, and not by the `tokenizer`.
        boilerplate: Chooses the passages. With None, all of a text is read.
        max_chars: About how much of a text it chooses at most.
        corrects_slips: Whether a misspelt word is read as the training word that it is nearest to.
        tokenizer: The pipeline's. It is not saved.
    """

    lang: str = "xx"
    keep_case: bool = False
    own_tokens: bool = True
    boilerplate: Boilerplate | None = None
    max_chars: int = sys.maxsize
    corrects_slips: bool = True
    tokenizer: Tokenizer | None = field(default=None, compare=False, repr=False)

    def normalize(self, token: str) -> str:
        """Turn a token into the word that it stands for, in a form that users can be shown."""
        token = normal_form(token)
        if self.lang in _OWN_LETTERS and not token.isascii():
            token = token.translate(_OWN_LETTERS[self.lang])
        if self.keep_case:
            return token
        if self.lang in _DOTLESS_LANGUAGES:
            token = token.translate(_DOTLESS_CAPITALS)
        return token.lower()

    def blank(self, cleaned: Sequence[str], judge: Judge | None = None) -> list[str]:
        """Find the contents of cleaned texts. Each character that is kept stays in its place."""
        if self.boilerplate:
            return self.boilerplate.blank(cleaned, self.max_chars, judge)
        return list(cleaned)

    def contents(self, texts: Iterable[str]) -> list[str]:
        cleaned, contents = map(clean, texts), []
        while batch := list(islice(cleaned, _TEXTS_AT_A_TIME)):
            contents += self.blank(batch)
        return contents

    def words(self, content: str, doc: Doc | None = None) -> list[str]:
        """Cut a content into normalised words, without white space. `doc` may give its tokens."""
        words = map(self.normalize, self.tokens(content, doc))
        return [word for word in words if word.strip()]

    def tokens(self, content: str, doc: Doc | None = None) -> list[str]:
        """Cut a text's content into tokens, which are those of its `doc` where they will do."""
        if self.own_tokens:
            return cut_words(content)
        return [token.text for token in self._doc_of(content, doc)]

    def look_up(self, contents: Sequence[str], docs: Sequence[Doc] | None, index: Index) -> Found:
        """Cut contents into their `tokens`, and look those up as `find_words` does."""
        if not self.own_tokens:
            return number_words(map(self.tokens, contents, docs or repeat(None)), {})
        lowers = not (self.keep_case or self.lang in _DOTLESS_LANGUAGES)
        return find_words(contents, index, lowers, character_classes() if IS_COMPILED else None)

    def locate(self, content: str, doc: Doc) -> tuple[list[str], list[int]]:
        """Return the `tokens`, and for each the number of the Doc's token that it is from."""
        if self.own_tokens:
            tokens = cut_words(content)
            starts = find_starts(tokens, content)
        else:
            read = self._doc_of(content, doc)
            tokens, starts = [token.text for token in read], [token.idx for token in read]
            if read is doc:
                return tokens, list(range(len(doc)))
        _, origins = clean_with_origins(doc.text)
        return tokens, find_tokens(doc, [origins[start] for start in starts])

    def _doc_of(self, content: str, doc: Doc | None) -> Doc:
        """Return the `doc` if cleaning would not change its tokens, or else tokenize anew."""
        if doc is not None:
            text = doc.text
            if content == text:
                return doc
            if content == clean(text) and not any(needs_cleaning(token.text) for token in doc):
                return doc
        assert self.tokenizer is not None
        return tokenize(self.tokenizer, content)


def cut_chunk(chunk: str) -> list[str]:
    """Cut a chunk into tokens. This rule is several times as fast as spaCy's tokenizer."""
    if chunk.isalpha():
        return [chunk]
    if chunk[-1] in _CLAUSE_ENDS and chunk[:-1].isalpha():  # The next commonest case.
        return [chunk[:-1], chunk[-1]]
    return [match[0] for match in _TOKEN.finditer(chunk)]


def cut_words(text: str) -> list[str]:
    return [token for chunk in text.split() for token in cut_chunk(chunk)]


@compiled
def find_words(texts: Sequence[str], index: Index, lowers: bool, classes: Any) -> Found:
    """Cut texts into tokens and look them up. Only the kernel needs the `character_classes`."""
    return number_words(map(cut_words, map(lower_in_place, texts) if lowers else texts), index)


def number_words(texts: Iterable[list[str]], index: Index) -> Found:
    """Give each word its id in the `index`, or list it among the new ones."""
    ids, lengths = [], []
    new: dict[str, int] = {}
    for words in texts:
        ids += [index[w] if w in index else new.setdefault(w, ~len(new)) for w in words]
        lengths.append(len(words))
    return np.array(ids, np.int64), np.array(lengths, np.int64), list(new)


@cache
def character_classes() -> Any:
    """Note for each character which of the classes in `_TOKEN` it is in, with a bit for each."""
    characters = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes()
    text, classes = (
        characters.decode("utf-32-le", "surrogatepass"),
        np.zeros(len(characters) // 4, np.uint8),
    )
    for bit, pattern in enumerate([r"[\p{L}\p{M}\p{N}]+", r"\w+", r"\d+"]):
        for match in regex.finditer(pattern, text):
            classes[match.start() : match.end()] |= 1 << bit
    return classes


def find_starts(tokens: Iterable[str], text: str) -> list[int]:
    """Find where each token starts in the text that they were cut from."""
    starts, end = [], 0
    for token in tokens:
        starts.append(max(0, text.find(token, end)))
        end = starts[-1] + len(token)
    return starts


def find_tokens(doc: Doc, places: Iterable[int]) -> list[int]:
    """Find the number of the Doc's token at each of these places in its text."""
    starts = [token.idx for token in doc]
    return [bisect_right(starts, place) - 1 for place in places]


def find_read(doc: Doc, content: str) -> list[bool]:
    """Tell which of a Doc's tokens have a character in its content."""
    _, origins = clean_with_origins(doc.text)
    places = [origin for origin, char in zip(origins, content, strict=False) if not char.isspace()]
    read = set(find_tokens(doc, places))
    return [number in read for number in range(len(doc))]


def tokenize(tokenizer: Tokenizer, text: str) -> Doc:
    """Make a text's Doc, piece by piece where the whole would be slow or fail.

    spaCy strips a long run of symbols one by one, in a time that grows with its square.
    """
    if len(text) < _LONG_RUN:
        return tokenizer(text)
    cuts = [0]
    for run in _RUN_OF_SIGNS.finditer(text):
        cuts += range(run.start() + _PIECE_CHARS, run.end(), _PIECE_CHARS)
    parts = (text[start:end] for start, end in pairwise([*cuts, len(text)]))
    pieces = [doc for part in parts for doc in _within_limit(tokenizer, part)]
    if len(pieces) == 1:
        return pieces[0]
    words = [token.text for piece in pieces for token in piece]
    spaces = [bool(token.whitespace_) for piece in pieces for token in piece]
    return type(pieces[0])(pieces[0].vocab, words=words, spaces=spaces)


def _within_limit(tokenizer: Tokenizer, text: str) -> list[Doc]:
    """Make one Doc, or several if the text is too long for a segmenter such as Sudachi."""
    try:
        return [tokenizer(text)]
    except Exception:  # Each segmenter has its own limit and error. A short text's is raised.
        if len(text) < _LEAST_LIMIT:
            raise
    middle = len(text) // 2
    gap = _GAP.search(text, middle, middle + middle // 2)
    cut = gap.end() if gap else middle
    return _within_limit(tokenizer, text[:cut]) + _within_limit(tokenizer, text[cut:])


class DocMaker:
    """Makes Docs as they reach a pipeline's component, and keeps its vocabulary from growing.

    Args:
        nlp: The pipeline.
        upstream: Its components that run before, such as a transformer.
    """

    def __init__(self, nlp: Any, upstream: Sequence[str]) -> None:
        self.nlp = nlp
        self.upstream = upstream
        self._max_strings = len(nlp.vocab.strings) + MAX_STRINGS
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.nlp, self.upstream)

    @contextmanager
    def __call__(self, texts: Iterable[str]) -> Iterator[list[Doc]]:
        """Yield the texts' Docs, which must not be used after the block."""
        nlp = self.nlp
        others = [name for name in nlp.pipe_names if name not in self.upstream]
        with self._lock:
            is_full = len(nlp.vocab.strings) > self._max_strings
            with nlp.memory_zone() if is_full else nullcontext():
                docs = (tokenize(nlp.make_doc, text) for text in texts)
                yield list(nlp.pipe(docs, disable=others))
