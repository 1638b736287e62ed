"""What `predict` writes: a table, to standard output or to a file that appears whole."""

import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..atomic import atomic_file
from ..display.terminal import printable
from .annotate import Chunk
from .tables import OutputFormat, write_csv, write_excel, write_parquet


@contextmanager
def open_output(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
    else:
        with atomic_file(output) as path, path.open("wb") as file:
            yield file


def write_jsonl(chunks: Iterable[Chunk], file: IO[bytes]) -> None:
    for chunk in chunks:
        file.write(printable(chunk.jsonl.decode()).encode() if file.isatty() else chunk.jsonl)
        file.flush()


def write_columns(
    chunks: Iterable[Chunk],
    file: IO[bytes],
    kind: OutputFormat,
    ours: Mapping[str, tuple[str, str | None]],
    separator: str,
) -> None:
    """Write a format that has a header. The last row may bring a new column, so rows wait on disk.

    Args:
        ours: As from `Annotator.flat_columns`.
        separator: Joins a row's labels, except in Parquet, which has lists.
    """
    columns: dict[str, None] = {}

    def read_rows() -> Iterator[list[Any]]:
        spool.seek(0)
        for row in map(json.loads, spool):
            added = [row[key] if label is None else row[key][label] for key, label in ours.values()]
            if kind != "parquet":
                added = [separator.join(cell) if isinstance(cell, list) else cell for cell in added]
            yield [*map(row.get, columns), *added]

    with tempfile.TemporaryFile() as spool:
        for chunk in chunks:
            columns |= dict.fromkeys(chunk.columns)
            spool.write(chunk.jsonl)
        if kind == "parquet":
            write_parquet([*columns, *ours], read_rows, file)
        else:
            (write_csv if kind == "csv" else write_excel)([*columns, *ours], read_rows(), file)
    file.flush()
