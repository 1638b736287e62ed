"""Parquet files."""

import json
from collections.abc import Iterator
from typing import Any

from .cells import RawTable, get_cell
from .source import Source

_BATCH_ROWS = 1000
_BATCH_BYTES = 5_000_000


def read_parquet(source: Source) -> RawTable:
    source.notes.append("format: Parquet")
    return RawTable(enumerate(_read_rows(source), 1))


def _read_rows(source: Source) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(source.seekable(), buffer_size=1 << 20)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        size = min(_BATCH_ROWS, 1 + _BATCH_BYTES // (1 + row_bytes))
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = get_cell(about, "info.features")
        for batch in file.iter_batches(batch_size=size, use_threads=False):
            columns = [
                _name_classes(_to_python(column), get_cell(features, name))
                for name, column in zip(batch.schema.names, batch.columns, strict=True)
            ]
            for row in zip(*columns, strict=True):
                yield dict(zip(batch.schema.names, row, strict=True))
    except (pyarrow.ArrowException, OSError, KeyError, ValueError) as error:
        problem = f"this is not a readable Parquet file ({error}). Export it again."
        raise source.error(problem) from error


def _name_classes(value: Any, feature: Any) -> Any:
    """Replace the numbers of a Hugging Face `ClassLabel` by its names. -1 stands for no label."""
    names = get_cell(feature, "names") or get_cell(feature, "feature.names")
    if names and isinstance(value, list):
        return [_name_classes(item, feature) for item in value]
    if names and isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None
    return value


def _to_python(column: Any) -> list[Any]:
    try:
        return column.to_pylist(maps_as_pydicts="strict")
    except (ValueError, OverflowError):  # Python's dates have no nanoseconds, and end in 9999.
        return column.cast(_with_text_times(column.type)).to_pylist(maps_as_pydicts="strict")


def _with_text_times(kind: Any) -> Any:
    import pyarrow

    fields = [
        f.with_type(_with_text_times(f.type)) for f in map(kind.field, range(kind.num_fields))
    ]
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(*fields[0].type)
    if fields:
        return pyarrow.struct(fields) if pyarrow.types.is_struct(kind) else pyarrow.list_(*fields)
    return pyarrow.string() if pyarrow.types.is_temporal(kind) else kind
