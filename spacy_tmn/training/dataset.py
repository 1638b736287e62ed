"""The training texts as arrays. They are read and tokenized once, and a fold is a mask of rows."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from ..runtime.decisions import Array, Mask
from ..runtime.features import Features
from ..runtime.labels import Cats
from ..runtime.reader import Doc, Reader
from ..runtime.terms import MAX_CHARS, split_words
from ..runtime.text import MAX_REPEATS, clean, excerpt_of, text_hash
from ..runtime.vectors import Floats, Ints, Vectors
from .labels import LabelColumns, true_labels
from .privacy import Whitelist, find_originals
from .settings import Recipe
from .vocabulary import TokenizedCorpus, VocabularyRules


class TrainingRow(NamedTuple):
    """A text with its gold `cats`, and with its Doc if spaCy has made one."""

    text: str
    cats: Cats
    doc: Doc | None = None
    is_dev: bool = False
    is_synthetic: bool = False
    features: Features | None = None


class Kind(IntEnum):
    """Where a row comes from. The topic model and the vocabulary are of `REAL` rows only."""

    REAL = 0
    SYNTHETIC = 1
    """An augmented text that came with the corpus, as those of `distill` do."""
    NAME = 2
    """A label's name or description."""
    AUGMENTED = 3
    """A variant of other rows, for the teacher to label."""
    REPLAYED = 4
    """A text that a saved model wrote and labelled, so that its labels are not forgotten."""
    DISTRACTED = 5
    """Another row's words amid random ones, which stand for an unseen greeting or footer."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Each array has one row a text.

    Attributes:
        corpus: The texts as word ids.
        labels: In the order of the network's outputs.
        gold: (texts, labels), with NaN for unknown, and so all NaN for an unlabelled text.
        hashes: The same for copies of a text.
        kinds: Each row's `Kind`.
        is_dev: Whether the row came from the dev split.
        sources: (texts, 2), the rows that a text was made from, or else its own number twice.
        whitelist, term_whitelist: What a model may store of its words, and of its terms.
        features: The values of the feature columns, for the rows that came with the corpus.
        stop_words: Words that are never topic words.
        word_vectors: The pretrained ones. Without them, each model fits its own.
        encoded: The rows that have a sentence vector, in rising order.
        sentence_vectors: (encoded rows, width).
    """

    texts: list[str]
    corpus: TokenizedCorpus
    labels: list[str]
    multi_label: bool
    gold: Floats
    hashes: Ints
    kinds: Array
    is_dev: Mask
    sources: Ints
    whitelist: Whitelist
    term_whitelist: Whitelist
    features: list[Features] = field(default_factory=list)
    stop_words: Collection[str] = ()
    word_vectors: Vectors | None = None
    encoded: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sentence_vectors: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    @classmethod
    def read(cls, rows: Iterable[TrainingRow], columns: LabelColumns, reader: Reader) -> "Dataset":
        """Read rows in one pass, and keep none of their Docs.

        Args:
            columns: Collects the labels.
            reader: Its boilerplate gains what these texts have.
        """
        kept: list[TrainingRow] = []
        hashes: list[int] = []
        of_docs: dict[int, list[str]] = {}
        seen: Counter[Hashable] = Counter()
        for row in rows:
            key = text_hash(row.text)
            if is_wanted(seen, (key, row.is_dev, true_labels(row.cats))):
                columns.add(row.text, row.cats)
                # A Doc may have tokens that the tokenizer would not give.
                if row.doc is not None and not reader.own_tokens:
                    of_docs[len(kept)] = reader.words(clean(row.text), row.doc)
                kept.append(row._replace(cats={}, doc=None))
                hashes.append(key)
        if reader.boilerplate:
            real = [clean(row.text) for row in kept if not (row.is_dev or row.is_synthetic)]
            reader = replace(reader, boilerplate=reader.boilerplate.learn(real))

        texts = [row.text for row in kept]

        def words_of(number: int, content: str) -> list[str]:
            if number in of_docs and content == clean(texts[number]):
                return of_docs[number]
            return reader.words(content)

        words = starmap(words_of, enumerate(reader.contents(texts)))
        labels, gold = columns.finish()
        originals = find_originals([clean(row.text) for row in kept if not row.is_synthetic])
        return cls(
            texts=texts,
            corpus=TokenizedCorpus.from_texts(words, reader),
            labels=labels,
            multi_label=columns.multi_label,
            gold=gold,
            hashes=np.array(hashes, np.int64),
            features=[row.features or {} for row in kept],
            kinds=np.where([row.is_synthetic for row in kept], Kind.SYNTHETIC, Kind.REAL),
            is_dev=np.array([row.is_dev for row in kept], bool),
            sources=np.arange(len(texts))[:, None].repeat(2, 1),
            whitelist=Whitelist.count(originals, partial(_cut_words, reader)),
            term_whitelist=Whitelist.count(originals, _cut_terms),
        )

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def labelled(self) -> Mask:
        return np.asarray(~np.isnan(self.gold).all(1))

    @cached_property
    def is_real(self) -> Mask:
        return np.asarray(self.kinds == Kind.REAL)

    @cached_property
    def is_given(self) -> Mask:
        """The real rows that have words, which are those that fill batches."""
        return self.is_real & (self.corpus.lengths > 0)

    def cleaned(self, rows: Ints) -> list[str]:
        """Cut texts to what the terms are fitted on."""
        return [clean(self.texts[row])[:MAX_CHARS] for row in rows]

    def excerpts(self, rows: Ints) -> list[str]:
        """Cut texts to what a sentence encoder is given of them."""
        return list(map(excerpt_of, self.corpus.reader.contents(self.texts[row] for row in rows)))

    def without(self, left_out: Mask) -> Mask:
        """All rows but these, and but the texts that were made from them."""
        return np.asarray(~left_out[self.sources].any(1))

    def copies_of(self, rows: Mask) -> Mask:
        """These rows, and any others with the same text."""
        return np.isin(self.hashes, self.hashes[rows]) & (self.kinds != Kind.NAME)

    def rules(self, settings: Recipe) -> VocabularyRules:
        return VocabularyRules(
            self.stop_words,
            settings.min_texts or 1,
            settings.max_words,
            settings.max_topic_words,
            settings.phrases,
            replace(self.whitelist, public=self.word_vectors),
        )

    def add(
        self,
        kind: Kind,
        words: Sequence[list[str]],
        *,
        texts: Sequence[str] | None = None,
        gold: Floats | None = None,
        sources: Ints | None = None,
    ) -> "Dataset":
        """With further rows, given as lists of `words`. By default they have no labels."""
        texts = list(map(self.corpus.join, words)) if texts is None else texts
        if gold is None:
            gold = np.full((len(words), len(self.labels)), np.nan, np.float32)
        if sources is None:
            sources = np.arange(len(self), len(self) + len(words))[:, None].repeat(2, 1)
        return replace(
            self,
            texts=[*self.texts, *texts],
            corpus=self.corpus.extend(words),
            gold=np.vstack([self.gold, gold]),
            hashes=np.append(self.hashes, np.fromiter(map(text_hash, texts), np.int64)),
            kinds=np.append(self.kinds, np.full(len(words), kind)),
            is_dev=np.append(self.is_dev, np.zeros(len(words), bool)),
            sources=np.vstack([self.sources, sources]),
        )


def _cut_words(reader: Reader, text: str) -> list[str]:
    return [reader.normalize(token) for token in reader.tokens(text) if not token.isspace()]


def _cut_terms(text: str) -> list[str]:
    return [word.decode() for word in split_words([text])[:-1]]


def is_wanted(seen: Counter[Hashable], key: Hashable) -> bool:
    """Count a text, and say whether it is among its first few copies.

    The `key` includes the text's labels, so unlabelled copies never push out a labelled one.
    """
    seen[key] += 1
    return seen[key] <= MAX_REPEATS
