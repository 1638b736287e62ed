"""Train, dev and test rows, in memory and saved as a corpus folder."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy
import srsly
from spacy.language import Language
from spacy.tokens import DocBin

from ..errors import TMNError
from ..runtime.features import FEATURES_KEY, read_features
from ..runtime.reader import Tokenizer, tokenize
from .atomic import replace_path, scratch_dir
from .formats import read_docs
from .languages import blank_pipeline
from .splits import TRAIN
from .store import Row, RowStore, StoredRows
from .table import is_corpus

FORMAT_VERSION = 2
DESCRIPTION = "corpus.json"
SPLITS = ("train.spacy", "dev.spacy", "test.spacy")
ENTRIES = (*SPLITS, DESCRIPTION)
SYNTHETIC = "spacy_tmn.synthetic"
"""The key of a Doc's `user_data` that stands for `Row.is_synthetic`."""
# A DocBin is written and read whole, so each holds at most this many tokens and cats.
SHARD_SIZE = 1_000_000
_DOC_OVERHEAD = 10


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What is known of a corpus, apart from its rows.

    Attributes:
        n_labelled: Training rows with `cats`.
        n_unlabelled: Training rows without.
        text_columns: The columns that the texts were joined from. Format 1 has none.
        parents: Each label's parent, if the labels have two levels. Format 1 has none.
        feature_columns: The columns of categories, whose values are in each `doc._.features`.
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
    feature_columns: list[str] = field(default_factory=list)
    random_texts: list[int] = field(default_factory=list)
    label_source: str = field(default="", compare=False)

    @property
    def has_title(self) -> bool:
        """Whether each text's first line is its title."""
        return len(self.text_columns) > 1

    def metadata(self) -> dict[str, Any]:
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

    def save(self, folder: Path, tokenizer: Tokenizer | None = None) -> "Corpus":
        """Write the `ENTRIES` into a folder once all are complete, and touch nothing else."""
        nlp = blank_pipeline(self.lang)
        nlp.tokenizer = tokenizer or nlp.tokenizer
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
                **self.metadata(),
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
        """Read the texts and cats of train and dev. Training never opens the test split."""
        store = RowStore()

        def read(path: Path) -> StoredRows:
            start = len(store)
            for doc in read_docs(path):
                store.add(
                    doc.text, doc.cats or None, SYNTHETIC in doc.user_data, read_features(doc)
                )
            return StoredRows(store, numpy.arange(start, len(store)), self.multi_label)

        train, dev = read(self.train), read(self.dev)
        return Splits(train=train, dev=dev, test=[], has_own_dev=True, **self.metadata())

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
    """Add rows to a new DocBin, and tell whether it filled up before they ran out."""
    docs, size = DocBin(attrs=["ORTH", "NORM"]), 0
    for row in rows:
        doc = tokenize(nlp.make_doc, row.text)
        doc.cats = row.cats
        docs.add(doc)
        # DocBin would pack even an empty `user_data`, which takes longer than all the rest.
        docs.user_data.append(_pack_user_data(row))
        size += len(doc) + len(row.cats) + _DOC_OVERHEAD
        if size >= SHARD_SIZE:
            break
    docs.store_user_data = True
    return docs, size >= SHARD_SIZE


def _pack_user_data(row: Row) -> bytes | None:
    user_data: dict[Any, Any] = {SYNTHETIC: True} if row.is_synthetic else {}
    if row.features:
        user_data[FEATURES_KEY] = row.features
    return srsly.msgpack_dumps(user_data) if user_data else None
