"""What `predict` writes: JSONL or CSV, to standard output or to a file that appears whole."""

import csv
import io
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from ..atomic import atomic_file
from ..display.spreadsheet import safe_cell
from ..display.terminal import printable
from ..errors import TMNError
from .annotate import Chunk

OutputFormat = Literal["jsonl", "csv"]
_FORMATS: dict[str, OutputFormat] = {
    "": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
}


def choose_format(output: Path | None, asked: OutputFormat | None) -> OutputFormat:
    found = asked or _FORMATS.get(output.suffix.lower() if output else "")
    if found is None or found not in _FORMATS.values():
        raise TMNError(
            f"Cannot write {asked or output}: the output is JSONL or CSV. End its name in .jsonl "
            "or .csv, or give --output-format one of jsonl and csv."
        )
    return found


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


def write_csv(
    chunks: Iterable[Chunk],
    file: IO[bytes],
    ours: Mapping[str, tuple[str, str | None]],
    separator: str,
) -> None:
    """The last row may bring a new column, so the rows wait on disk for their header."""
    columns: dict[str, None] = {}
    on_terminal = file.isatty()
    with tempfile.TemporaryFile() as spool:
        for chunk in chunks:
            columns |= dict.fromkeys(chunk.columns)
            spool.write(chunk.jsonl)
        spool.seek(0)
        file.write(_csv_line([*columns, *ours], on_terminal))
        for row in map(json.loads, spool):
            added = (row[key] if label is None else row[key][label] for key, label in ours.values())
            joined = (separator.join(cell) if isinstance(cell, list) else cell for cell in added)
            file.write(_csv_line([*map(row.get, columns), *joined], on_terminal))
    file.flush()


def _csv_line(values: list[Any], on_terminal: bool) -> bytes:
    cells = (json.dumps(v, ensure_ascii=False) if isinstance(v, dict | list) else v for v in values)
    if on_terminal:
        cells = (printable(cell) if isinstance(cell, str) else cell for cell in cells)
    line = io.StringIO()
    csv.writer(line).writerow(map(safe_cell, cells))
    return line.getvalue().encode("utf-8", "backslashreplace")
