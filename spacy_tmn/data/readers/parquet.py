"""Parquet files."""

from collections.abc import Iterator
from typing import Any

from .base import RawTable
from .source import Source


def read_parquet(source: Source) -> RawTable:
    source.notes.append("format: Parquet")
    return RawTable(enumerate(_read_rows(source), 1))


def _read_rows(source: Source) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(source.seekable(), buffer_size=1 << 20)
        for batch in file.iter_batches(batch_size=1000, use_threads=False):
            yield from batch.to_pylist(maps_as_pydicts="strict")
    except (pyarrow.ArrowException, OSError, KeyError, ValueError) as error:
        problem = f"this is not a readable Parquet file ({error}). Export it again."
        raise source.error(problem) from error
