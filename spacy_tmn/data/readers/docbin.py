"""spaCy's binary format: one .spacy file, or a folder of them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .base import RawTable
from .source import Source, error_at


def read_docbin(source: Source) -> RawTable:
    source.notes.append("format: spaCy DocBin")
    return _as_table(_read_docs(source))


def read_shards(folder: Path) -> RawTable:
    if (folder / "corpus.json").exists():
        raise error_at(
            str(folder),
            f"this folder holds several splits. Name one, such as {folder / 'test.spacy'}.",
        )
    paths = sorted(path for path in folder.rglob("[!.]*.spacy") if path.is_file())
    if not paths:
        raise error_at(str(folder), "this is a folder with no .spacy files. Name a file.")
    return _as_table(row for path in paths for row in _read_shard(path))


def _as_table(rows: Iterable[dict[str, Any]]) -> RawTable:
    return RawTable(enumerate(rows, 1), ["text", "cats"])


def _read_shard(path: Path) -> Iterator[dict[str, Any]]:
    with ExitStack() as stack:
        yield from _read_docs(Source(path, stack))


def _read_docs(source: Source) -> Iterator[dict[str, Any]]:
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    try:
        for doc in DocBin().from_bytes(source.seekable().read()).get_docs(Vocab()):
            yield {"text": doc.text, "cats": doc.cats}
    except (ValueError, KeyError, TypeError) as error:
        raise source.error("this is not a readable .spacy file. Write it again.") from error
