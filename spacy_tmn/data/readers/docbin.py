"""spaCy's binary format: one .spacy file, or a folder of them."""

from collections.abc import Iterator
from pathlib import Path

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from .cells import RawTable
from .source import Source, error_at


def read_docs(path: Path, vocab: Vocab | None = None) -> Iterator[Doc]:
    """The Docs of a .spacy file or a folder of them. By default, each file has its own vocab."""
    shards = sorted(shard for shard in path.rglob("[!.]*.spacy") if shard.is_file())
    if not shards and not path.is_file():
        raise error_at(str(path), "there is no .spacy file here. Name a file.")
    for shard in shards or [path]:
        yield from _parse(str(shard), shard.read_bytes(), vocab)


def read_docbin(source: Source) -> RawTable:
    source.notes.append("format: spaCy DocBin")
    docs = _parse(source.name, source.seekable().read(), None)
    rows = ({"text": doc.text, "cats": doc.cats} for doc in docs)
    return RawTable(enumerate(rows, 1), ["text", "cats"])


def _parse(name: str, data: bytes, vocab: Vocab | None) -> Iterator[Doc]:
    try:
        yield from DocBin().from_bytes(data).get_docs(Vocab() if vocab is None else vocab)
    except (ValueError, KeyError, TypeError) as error:
        raise error_at(name, "this is not a readable .spacy file. Write it again.") from error
