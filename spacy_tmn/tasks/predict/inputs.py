"""What `predict` reads: a file, standard input or a folder, in batches of bounded size."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...data.atomic import check_output
from ...data.corpus.folder import Corpus
from ...data.options import ReadOptions
from ...data.readers.table import Record, Table, open_table
from ...errors import TMNError, warn

_SUFFIXES = (
    *(".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".spacy"),
    *(".xlsx", ".xls", ".ods"),
)
BATCH_SIZE = 1000
_BATCH_CHARS = 500_000
"""Long texts close a batch early, so that its Docs stay small."""


@dataclass
class Batch:
    """Rows that follow each other in one file, with that file's columns and notes."""

    columns: list[str]
    notes: list[str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    n_cut: int = 0
    """How many of the texts were too long to be read to their end."""


def list_files(source: str | Path) -> list[str]:
    """The source itself, or the tables anywhere under a folder, in the order of their paths."""
    folder = Path(source)
    if str(source) == "-" or not folder.is_dir() or Corpus.is_corpus(folder):
        return [os.fspath(source)]
    files: list[str] = []
    others: list[str] = []
    for path in sorted(folder.rglob("*")):
        # Spark and its kin keep their own records under names such as _SUCCESS.
        is_hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        if not is_hidden and not path.is_dir():
            is_table = path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
            (files if is_table else others).append(str(path))
    endings = ", ".join(_SUFFIXES)
    if not files:
        raise TMNError(f"The folder {folder} has no file that ends in {endings}. Name a file.")
    if others:
        warn(f"Left out {len(others)} file(s), such as {others[0]}, that do not end in {endings}.")
    return files


def protect_input(source: str | Path, files: list[str], output: Path | None) -> None:
    """Refuse an output that is an input, or would be one in the next run."""
    is_folder = str(source) != "-" and Path(source).is_dir()
    if output and is_folder and output.resolve().is_relative_to(Path(source).resolve()):
        raise TMNError(
            f"{output} lies in the input folder, where the next run would read it. "
            "Give --output a place outside."
        )
    check_output(output or "-", *files)


def read_batches(file: str, options: ReadOptions, size: int, max_length: int) -> Iterator[Batch]:
    """At least one batch, so that a table without rows still passes on its columns."""
    with open_table(file, options, labelled=False) as table:
        for records in batched_records(table, size):
            texts = [record.text[:max_length] for record in records]
            n_cut = sum(len(record.text) > max_length for record in records)
            yield Batch(table.columns, table.notes, [r.fields for r in records], texts, n_cut)


def batched_records(table: Table, size: int = BATCH_SIZE) -> Iterator[list[Record]]:
    """A table's records without labels, in batches, of which the last may be empty."""
    records, n_chars = [], 0
    for record in table.unchecked():
        records.append(record)
        n_chars += len(record.text)
        if len(records) >= size or n_chars >= _BATCH_CHARS:
            yield records
            records, n_chars = [], 0
    yield records
