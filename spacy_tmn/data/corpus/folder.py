"""A converted folder: train, dev and test in spaCy's format, and a file that describes them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from spacy.language import Language
from spacy.tokens import DocBin

from ...errors import TMNError
from ...runtime.tokens import tokenize
from .store import Row

FORMAT_VERSION = 2
DESCRIPTION = "corpus.json"
SPLITS = ("train.spacy", "dev.spacy", "test.spacy")
ENTRIES = (*SPLITS, DESCRIPTION)
# A DocBin is written and read whole, so each holds at most this many tokens and cats.
SHARD_SIZE = 1_000_000
_DOC_OVERHEAD = 10


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """The folder that `convert` writes. `spacy.Corpus.v1` reads its three paths.

    Attributes:
        n_labelled: Training docs with `cats`.
        n_unlabelled: Training docs without.
        n_tokens: Tokens in all training docs.
        text_columns: The columns that the texts were joined from. Format 1 has none.
        parents: Each label's parent, if the labels have two levels. Format 1 has none.
        random_texts: The `text_hash` of each labelled row that a sheet marks as drawn at random.
        label_source: A sentence for messages on which column the labels are from. It is not saved.
    """

    folder: Path
    lang: str
    labels: list[str]
    multi_label: bool
    n_labelled: int
    n_unlabelled: int
    n_dev: int
    n_test: int
    n_tokens: int
    text_columns: list[str] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    random_texts: list[int] = field(default_factory=list)
    label_source: str = field(default="", compare=False)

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
        return (Path(path) / DESCRIPTION).is_file()

    @classmethod
    def open(cls, folder: str | Path) -> "Corpus":
        path = Path(folder) / DESCRIPTION
        remedy = "Make the folder again with `spacy-tmn convert`."
        try:
            fields = json.loads(path.read_text("utf-8"))
            version = fields.pop("format_version")
            corpus = cls(folder=Path(folder), **fields) if version <= FORMAT_VERSION else None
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

    def save(self) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        del fields["folder"], fields["label_source"]
        text = json.dumps(fields, indent=2, ensure_ascii=False)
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
