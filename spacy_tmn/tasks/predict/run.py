"""From any table to the same table with predictions."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from spacy.language import Language

from ...data.atomic import check_output
from ...data.objects import Data, as_file
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.table import list_files
from ...data.writers import OutputFormat, choose_format, open_output, write_rows
from ...display.terminal import printable
from ...errors import TMNError, warn
from ..classify import options_for
from .annotate import BATCH_SIZE, Annotator, Chunk, read_batches
from .workers import annotate_in_pool, annotate_on_ray


def predict(
    model: str | Path | Language,
    source: Data,
    output: str | Path | None = None,
    *,
    output_format: OutputFormat | None = None,
    n_process: int | None = None,
    batch_size: int = BATCH_SIZE,
    gpu_id: int = -1,
    ray: bool = False,
    ray_address: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Write each row of `source` with its predictions, in order, and return how many there were.

    Memory does not grow with the input. docs/deployment.md lists the columns.

    Args:
        source: A file, a folder of files, or "-" for standard input.
        output: A file, which appears only if the run succeeds. By default standard output.
        output_format: By default as the name of `output` ends, or else JSONL.
        n_process: How many processes predict: by default one, or all that Ray has room for.
        gpu_id: Where to load a model given by name. On Ray, any id gives each worker a GPU.
        ray: Share out the files on Ray Data, which is started locally unless it is running.
        ray_address: The Ray cluster to join. Implies `ray`.
        log: Called with what was detected about the input.
        progress: Called after each batch with the number of rows so far.
    """
    ray = ray or ray_address is not None
    _check_settings(n_process, batch_size, one_gpu=gpu_id >= 0 and not ray)
    path = None if output is None or str(output) == "-" else Path(output)
    output_format = choose_format(path, output_format)
    if path is None and output_format in ("excel", "parquet"):
        raise TMNError("Excel and Parquet are not for standard output. Name a file with --output.")
    with ExitStack() as stack:
        # In a file, a generator's rows need no memory, and Ray's workers can read them.
        source = as_file(source, "source", stack)
        files = list_files(source)
        check_output(path or "-", source, *files)
        annotator = Annotator(model, -1 if ray else gpu_id, options.hashtags)
        max_length = annotator.first.nlp.max_length
        options = replace(options, usual_features=annotator.feature_columns)
        options = options_for(annotator.first.classifier, options)
        batches = (b for file in files for b in read_batches(file, options, batch_size, max_length))
        if ray:
            chunks = annotate_on_ray(
                model,
                files,
                options=options,
                batch_size=batch_size,
                n_workers=n_process,
                gpu=gpu_id >= 0,
                address=ray_address,
            )
        elif n_process and n_process > 1:
            chunks = annotate_in_pool(annotator, batches, n_process)
        else:
            chunks = (annotator(batch) for batch in batches)

        tally = _Tally(log, progress)
        with open_output(path) as file, closing(batches), closing(chunks):
            if output_format == "jsonl":
                _write_chunks(tally.count(chunks), file)
            else:
                columns, separator = annotator.flat_columns(), options.label_separator or "|"
                _write_columns(tally.count(chunks), file, output_format, columns, separator)
    if tally.n_cut:
        warn(f"{tally.n_cut:,} text(s) were too long for spaCy, and classified by their beginning.")
    return tally.n_rows


def _check_settings(n_process: int | None, batch_size: int, *, one_gpu: bool) -> None:
    for flag, value in [("--n-process", n_process), ("--batch-size", batch_size)]:
        if value is not None and value < 1:
            raise TMNError(f"{flag} must be 1 or more, not {value}.")
    if one_gpu and n_process not in (None, 1):
        raise TMNError("One process feeds a GPU. Leave out --n-process, or use --ray for several.")


@dataclass
class _Tally:
    """Counts the rows that pass to the output, and reports notes and progress."""

    log: Callable[[str], None] | None
    progress: Callable[[int], None] | None
    n_rows: int = 0
    n_cut: int = 0
    said: set[str] = field(default_factory=set)

    def count(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            news = [note for note in chunk.notes if note not in self.said]
            if news and self.log:
                self.log(f"Reading with {'; '.join(news)}")
            self.said.update(news)
            yield chunk
            self.n_rows += chunk.n_rows
            self.n_cut += chunk.n_cut
            if self.progress:
                self.progress(self.n_rows)


def _write_chunks(chunks: Iterable[Chunk], file: IO[bytes]) -> None:
    for chunk in chunks:
        file.write(printable(chunk.jsonl.decode()).encode() if file.isatty() else chunk.jsonl)
        file.flush()


def _write_columns(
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
        write_rows([*columns, *ours], read_rows, file, kind)
    file.flush()
