"""What `predict` reads: a file, standard input or a folder, in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...data.options import ReadOptions
from ...data.readers.table import Folder, Record, Table, open_table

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


def read_batches(file: str, options: ReadOptions, size: int, max_length: int) -> Iterator[Batch]:
    """At least one batch, so that a table without rows still passes on its columns."""
    with open_table(file, options, labelled=False) as table:
        for records in batched_records(table, size):
            texts = [record.text[:max_length] for record in records]
            n_cut = sum(len(record.text) > max_length for record in records)
            yield Batch(table.columns, table.notes, [r.fields for r in records], texts, n_cut)


def batched_records(table: Table | Folder, size: int = BATCH_SIZE) -> Iterator[list[Record]]:
    """A table's records without labels, in batches, of which the last may be empty."""
    records, n_chars = [], 0
    for record in table.unchecked():
        records.append(record)
        n_chars += len(record.text)
        if len(records) >= size or n_chars >= _BATCH_CHARS:
            yield records
            records, n_chars = [], 0
    yield records
