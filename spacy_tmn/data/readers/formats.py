"""One reader for each format, and the choice between them.

Content counts for more than a file's name, which may be wrong, and which a pipe lacks.
"""

import json
import re

from ..options import Format, ReadOptions
from .cells import RawTable, peek
from .delimited import read_delimited, sniff
from .docbin import read_docbin
from .excel import read_excel
from .json_rows import read_json, read_jsonl
from .lines import FASTTEXT_LABEL, LINE_FORMATS, TMN_SEPARATOR, read_lines
from .parquet import read_parquet
from .source import Source

_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"x\x9c": "spacy"}
_SIGNATURES |= {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_NOT_TEXT = (b"%PDF-", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")


def read_raw(source: Source, options: ReadOptions, *, labelled: bool) -> RawTable:
    signed = (name for start, name in _SIGNATURES.items() if source.head.startswith(start))
    format = options.format or next(signed, "spacy" if source.suffix == ".spacy" else None)
    if format == "excel":
        return read_excel(source, options)
    if format == "parquet":
        return read_parquet(source)
    if format == "spacy":
        return read_docbin(source)
    pieces = source.text(options.encoding)
    if format is None:
        first, pieces = peek(pieces, 1)
        format = _detect(source, "".join(first), options, labelled)
    if format == "json":
        source.notes.append("format: JSON")
        return read_json(source, pieces)
    lines = source.lines(pieces)
    if format == "jsonl":
        source.notes.append("format: JSON Lines")
        return read_jsonl(source, lines)
    if format in LINE_FORMATS:
        source.notes.append(f"format: {LINE_FORMATS[format]}")
        return read_lines(lines, format)
    return read_delimited(source, lines, options)


def _detect(source: Source, head: str, options: ReadOptions, labelled: bool) -> Format:
    if source.head.startswith(_NOT_TEXT) or head.count("\x00") > max(len(head) / 500, 2):
        raise source.error("this is not a table or a text file. Save it as CSV, Excel or JSONL.")
    sample = [line for line in peek(source.lines(iter([head])))[0] if line.strip()]
    start = head.lstrip("\ufeff \t\r\n")
    if source.suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\{\s*"|\[\s*\{', start):
        return "jsonl" if _is_jsonl(sample, source.suffix) else "json"
    if 2 * sum(bool(FASTTEXT_LABEL.search(line)) for line in sample) > len(sample):
        return "fasttext"
    if 2 * sum(TMN_SEPARATOR in line for line in sample) > len(sample):
        return "tmn"
    if source.suffix in (".csv", ".tsv") or options.header is not None:
        return "csv"
    dialect = sniff(sample, options)
    # Plain lines can all have a comma, so that alone makes a table only if one is expected.
    is_expected = labelled or bool(options.text_columns) or dialect.delimiter == "\t"
    if dialect.n_names > 1 or (dialect.share > 0.8 and (is_expected or dialect.n_names)):
        return "csv"
    if start.startswith("__label__"):
        return "fasttext"
    return "csv" if sample and sample[0].strip().casefold() == "text" else "lines"


def _is_jsonl(sample: list[str], suffix: str) -> bool:
    if len(sample) < 2:
        return suffix in (".jsonl", ".ndjson")
    try:
        json.loads(sample[0])
    except (ValueError, RecursionError):
        return suffix in (".jsonl", ".ndjson") and sample[0].strip() not in ("{", "[")
    return True
