"""Split rows into train, dev and test, and save and load the splits as a corpus folder."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy
from spacy.language import Language
from spacy.tokens import DocBin

from ..errors import TMNError
from ..runtime.text import MAX_REPEATS, near_duplicate_hash, text_hash
from ..runtime.tokens import tokenize
from .atomic import replace_path, scratch_dir
from .formats import read_docs
from .languages import blank_pipeline
from .store import Indices, Row, RowStore, StoredRows
from .table import is_corpus

FORMAT_VERSION = 2
DESCRIPTION = "corpus.json"
SPLITS = ("train.spacy", "dev.spacy", "test.spacy")
ENTRIES = (*SPLITS, DESCRIPTION)
# A DocBin is written and read whole, so each holds at most this many tokens and cats.
SHARD_SIZE = 1_000_000
_DOC_OVERHEAD = 10

TRAIN, DEV, TEST = 0, 1, 2
_REPLY_MARKS = re.compile(r"^(?:\w{1,3}: *)+")
_LARGEST_GROUP = 1 / 3


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What is known of a corpus, apart from its rows.

    Attributes:
        n_labelled: Training rows with `cats`.
        n_unlabelled: Training rows without.
        text_columns: The columns that the texts were joined from. Format 1 has none.
        parents: Each label's parent, if the labels have two levels. Format 1 has none.
        random_texts: The `text_hash` of each labelled row that a sheet marks as drawn at random.
        label_source: A sentence for messages on which column the labels are from. It is not saved.
    """

    lang: str
    labels: list[str]
    multi_label: bool
    n_labelled: int
    n_unlabelled: int
    text_columns: list[str] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    random_texts: list[int] = field(default_factory=list)
    label_source: str = field(default="", compare=False)

    @property
    def has_title(self) -> bool:
        """Whether each text's first line is its title."""
        return len(self.text_columns) > 1

    def _metadata(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(Metadata)}


@dataclass(frozen=True, kw_only=True)
class Splits(Metadata):
    """The rows to train, tune and test on. Unlabelled rows are in `train`, with empty `cats`.

    Attributes:
        has_own_dev: Whether the user or a data set's authors set dev aside. If not, it is a split
            of ours, and the final model may learn from it.
    """

    train: Sequence[Row]
    dev: Sequence[Row]
    test: Sequence[Row]
    has_own_dev: bool

    def save(self, folder: Path) -> "Corpus":
        """Write the `ENTRIES` into a folder once all are complete, and touch nothing else."""
        nlp = blank_pipeline(self.lang)
        with scratch_dir(folder / "corpus" if folder.exists() else folder) as scratch:
            n_tokens = [
                write_docs(rows, nlp, scratch / name)
                for name, rows in zip(SPLITS, (self.train, self.dev, self.test), strict=True)
            ]
            corpus = Corpus(
                folder=scratch,
                n_dev=len(self.dev),
                n_test=len(self.test),
                n_tokens=n_tokens[TRAIN],
                **self._metadata(),
            )
            corpus.save()
            folder.mkdir(exist_ok=True)
            # corpus.json is removed first and written last, so a half-replaced corpus never opens.
            (folder / DESCRIPTION).unlink(missing_ok=True)
            for name in ENTRIES:
                replace_path(scratch / name, folder / name)
        return replace(corpus, folder=folder)


@dataclass(frozen=True, kw_only=True)
class Corpus(Metadata):
    """The folder that `convert` writes. `spacy.Corpus.v1` reads its three paths.

    Attributes:
        n_tokens: Tokens in all training docs.
    """

    folder: Path
    n_dev: int
    n_test: int
    n_tokens: int

    @property
    def train(self) -> Path:
        return self.folder / "train.spacy"

    @property
    def dev(self) -> Path:
        return self.folder / "dev.spacy"

    @property
    def test(self) -> Path:
        return self.folder / "test.spacy"

    @staticmethod
    def is_corpus(path: str | Path) -> bool:
        return is_corpus(path)

    @classmethod
    def open(cls, folder: str | Path) -> "Corpus":
        path = Path(folder) / DESCRIPTION
        remedy = "Make the folder again with `spacy-tmn convert`."
        try:
            saved = json.loads(path.read_text("utf-8"))
            version = saved.pop("format_version")
            corpus = cls(folder=Path(folder), **saved) if version <= FORMAT_VERSION else None
        except OSError as error:
            raise TMNError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise TMNError(f"{path} does not describe a corpus. {remedy}") from error
        if corpus is None:
            raise TMNError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade spacy-tmn, or convert the data again."
            )
        for split in (corpus.train, corpus.dev):
            if not split.exists():
                raise TMNError(f"{split} is missing. {remedy}")
        return corpus

    def load(self) -> Splits:
        """Read the texts and cats of all splits."""
        store = RowStore()

        def read(path: Path) -> StoredRows:
            start = len(store)
            for doc in read_docs(path) if path.exists() else ():
                store.add(doc.text, doc.cats or None)
            return StoredRows(store, numpy.arange(start, len(store)), self.multi_label)

        train, dev, test = map(read, (self.train, self.dev, self.test))
        return Splits(train=train, dev=dev, test=test, has_own_dev=True, **self._metadata())

    def save(self) -> None:
        """Write corpus.json."""
        saved = {"format_version": FORMAT_VERSION, **asdict(self)}
        del saved["folder"], saved["label_source"]
        text = json.dumps(saved, indent=2, ensure_ascii=False)
        (self.folder / DESCRIPTION).write_text(text + "\n", "utf-8")


def write_docs(rows: Iterable[Row], nlp: Language, path: Path) -> int:
    """Tokenize rows into a new .spacy file, or a folder of shards if they are many.

    Returns the number of tokens.
    """
    n_tokens = 0
    rows = iter(rows)
    for number in count():
        # A memory zone keeps the vocabulary from growing with the corpus, but nothing is
        # cached in one. So the first shard, which has all the frequent words, goes without.
        with nlp.memory_zone() if number else nullcontext():
            docs, is_full = _fill_shard(rows, nlp)
        n_tokens += sum(map(len, docs.tokens))
        if number == 0 and not is_full:
            docs.to_disk(path)
        elif len(docs):
            path.mkdir(exist_ok=number > 0)
            docs.to_disk(path / f"{number:06}.spacy")
        if not is_full:
            break
        del docs  # Before the next shard is filled.
    return n_tokens


def _fill_shard(rows: Iterator[Row], nlp: Language) -> tuple[DocBin, bool]:
    docs, size = DocBin(attrs=["ORTH", "NORM"]), 0
    for row in rows:
        doc = tokenize(nlp.make_doc, row.text)
        doc.cats = row.cats
        docs.add(doc)
        size += len(doc) + len(row.cats) + _DOC_OVERHEAD
        if size >= SHARD_SIZE:
            return docs, True
    return docs, False


def stratified_split(
    text_ids: Indices,
    set_ids: Indices,
    label_sets: Sequence[Sequence[str]],
    *,
    dev_size: float,
    test_size: float,
    seed: int,
) -> Indices:
    """Assign each row to TRAIN, DEV or TEST.

    Copies of a text stay together, every label keeps a row in train, and dev gets a row if
    any can be spared. scikit-learn's splitters promise none of the last two, and refuse a
    label with one row. A row with several labels is stratified by its rarest.

    The shares are of distinct texts. A text with far more copies than the others stays in
    train, since it would decide a score on its own.

    Args:
        text_ids: For each row, a number that its duplicates share.
        set_ids: For each row, the index of its true labels in `label_sets`.
    """
    _, first, group_of, sizes = numpy.unique(
        text_ids, return_index=True, return_inverse=True, return_counts=True
    )
    order = shuffled(numpy.arange(len(sizes)), seed)
    strata = _strata(set_ids, label_sets)[set_ids[first]]
    reserved = _one_group_per_label(order, group_of, set_ids, label_sets)
    if len(sizes):
        reserved |= sizes > MAX_REPEATS * numpy.median(sizes)
    order = order[numpy.argsort(strata[order], kind="stable")]

    sides = numpy.full(len(sizes), TRAIN)
    # What rounding leaves owed passes to the next label, so that small ones add up right.
    owed = {DEV: 0.0, TEST: 0.0}
    for groups in numpy.split(order, numpy.flatnonzero(numpy.diff(strata[order])) + 1):
        for side, share in ((DEV, dev_size), (TEST, test_size)):
            owed[side] = min(owed[side], 0.5) + share * len(groups)
            for group in groups[(sides[groups] == TRAIN) & ~reserved[groups]]:
                if owed[side] <= 0.5 or not share:
                    break
                sides[group] = side
                owed[side] -= 1
    spare = order[~reserved[order]]
    if dev_size and len(spare) and DEV not in sides:
        sides[spare[sizes[spare].argmin()]] = DEV
    return sides[group_of]


def title_hash(text: str) -> int:
    """Hash a text's title without any "Re:", so that the messages of a thread share a hash."""
    return near_duplicate_hash(_REPLY_MARKS.sub("", text.partition("\n")[0]))


def limit_groups(groups: Indices, text_ids: Indices, labels: Indices) -> Indices:
    """Break up the `groups` that are too large, leaving only copies of a text together.

    If a group that makes up much of a label were held out whole, the label could not be learned.
    """
    _, group_of, sizes = numpy.unique(groups, return_inverse=True, return_counts=True)
    limits = numpy.maximum(MAX_REPEATS, _LARGEST_GROUP * numpy.bincount(labels)[labels])
    is_large = numpy.bincount(group_of, sizes[group_of] > limits) > 0
    return numpy.where(is_large[group_of], text_ids, groups)


def assign_folds(
    texts: Sequence[str], true: numpy.ndarray, n_folds: int, seed: int, *, has_title: bool = False
) -> Indices:
    """Assign each text to a fold, dealing out the texts of each label evenly.

    Texts that differ only in numbers share a fold, and so do those with the same title.

    Args:
        true: (texts, labels). A text with several true labels goes by its rarest.
    """
    rarest = numpy.where(true, true.sum(0), len(true) + 1).argmin(1)
    hashes = numpy.array(list(map(text_hash, texts)), numpy.int64)
    for key in [near_duplicate_hash, title_hash][: 1 + has_title]:
        hashes = limit_groups(numpy.array(list(map(key, texts)), numpy.int64), hashes, rarest)
    _, first, group_of = numpy.unique(hashes, return_index=True, return_inverse=True)
    order = shuffled(numpy.arange(len(first)), seed)
    order = order[numpy.argsort(rarest[first][order], kind="stable")]
    return (numpy.argsort(order) % n_folds)[group_of]


def paper_split(n_rows: int) -> tuple[Indices, Indices, Indices]:
    """Split 64/16/20 as Zeng et al. (2018) do. The published scores here are tied to this."""
    order = list(range(n_rows))
    random.Random(0).shuffle(order)
    n_seen = int(n_rows * 0.8)
    train, dev, test = numpy.split(numpy.array(order), [int(n_seen * 0.8), n_seen])
    return train, dev, test


def shuffled(indices: Indices, seed: int) -> Indices:
    # Unlike `default_rng`, RandomState gives the same numbers in every NumPy release.
    return numpy.random.RandomState(seed % 2**32).permutation(indices)


def _strata(set_ids: Indices, label_sets: Sequence[Sequence[str]]) -> Indices:
    """Rank the labels from the rarest, and return the lowest rank in each set of labels."""
    counts: Counter[str] = Counter()
    for labels, n in zip(label_sets, numpy.bincount(set_ids).tolist(), strict=False):
        counts.update(dict.fromkeys(labels, n))
    ranked = sorted(counts, key=lambda label: (counts[label], label))
    ranks = {label: rank for rank, label in enumerate(ranked)}
    rarest = [min((ranks.get(label, -1) for label in labels), default=-1) for labels in label_sets]
    return numpy.array(rarest, dtype=numpy.int64)


def _one_group_per_label(
    order: Indices, group_of: Indices, set_ids: Indices, label_sets: Sequence[Sequence[str]]
) -> numpy.ndarray:
    """Mark, for each label, the first group in `order` that has it."""
    rows = numpy.argsort(numpy.argsort(order)[group_of], kind="stable")
    reserved = numpy.zeros(len(order), dtype=bool)
    reserved[order[:1]] = True
    seen: set[str] = set()
    for row in rows[numpy.sort(numpy.unique(set_ids[rows], return_index=True)[1])]:
        if not seen.issuperset(label_sets[set_ids[row]]):
            seen.update(label_sets[set_ids[row]])
            reserved[group_of[row]] = True
    return reserved
