"""One reader for each format, and the choice between them.

The content counts for more than the file's name, since a name may be wrong and a pipe has none.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, get_args

from ..options import Format, ReadOptions
from .cells import BOM, RawTable, peek
from .delimited import read_delimited, sniff
from .docbin import read_docbin
from .excel import read_excel
from .json_rows import read_json, read_jsonl
from .mail import MBOX_START, read_mail
from .parquet import read_parquet
from .source import Source

_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"x\x9c": "spacy"}
_SIGNATURES |= {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_BY_SUFFIX: dict[str, Format] = {".spacy": "spacy", ".eml": "eml"}
_NOT_TEXT = (b"%PDF-", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")
_OTHER_SUFFIXES = (".yaml", ".yml", ".toml", ".xml", ".html", ".htm")
_YAML_OR_XML = re.compile(
    r"%YAML |<\?xml |(?:(?:---|#.*|[\w-]+:.*)?\r?\n){0,9} *- [\w-]+:.*\r?\n +[\w-]+:"
)
"""The start of YAML or XML. A list of objects, as in "- text: ...", gives YAML away."""
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_TMN_SEPARATOR = "######"
_LINE_FORMATS = {"fasttext": "fastText", "tmn": "text######label", "lines": "one text a line"}


@contextmanager
def open_raw(
    path: str | Path, options: ReadOptions, *, labelled: bool = False
) -> Iterator[tuple[str, RawTable, list[str]]]:
    """Open a file, or "-". Yields its name, its rows and the notes.

    Args:
        labelled: Whether labels are expected, so that lines with commas are probably a table.
    """
    with ExitStack() as stack:
        source = Source(path, stack)
        yield source.name, _read(source, options, labelled), source.notes


def _read(source: Source, options: ReadOptions, labelled: bool) -> RawTable:
    format = options.format or _detect_from_bytes(source)
    if format == "excel":
        return read_excel(source, options)
    if format == "parquet":
        return read_parquet(source)
    if format == "spacy":
        return read_docbin(source)
    if format in ("mbox", "eml"):
        return read_mail(source, is_mbox=format == "mbox")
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
    if format in _LINE_FORMATS:
        source.notes.append(f"format: {_LINE_FORMATS[format]}")
        rows = (_parse_line(line.rstrip("\r\n").lstrip(BOM), format) for line in lines)
        return RawTable(enumerate(rows, source.first_line), list(_parse_line("", format)))
    return read_delimited(source, lines, options)


def _detect_from_bytes(source: Source) -> Format | None:
    for signature, format in _SIGNATURES.items():
        if source.head.startswith(signature):
            return format
    return "mbox" if MBOX_START.match(source.head) else _BY_SUFFIX.get(source.suffix)


def _parse_line(line: str, format: str) -> dict[str, Any]:
    if format == "fasttext":
        labels = _FASTTEXT_LABEL.findall(line)
        return {"text": _FASTTEXT_LABEL.sub("", line).strip(), "labels": labels or None}
    if format == "tmn":
        text, found, label = line.rpartition(_TMN_SEPARATOR)
        return {"text": text, "label": label} if found else {"text": label, "label": ""}
    return {"text": line}


def _detect(source: Source, head: str, options: ReadOptions, labelled: bool) -> Format:
    if source.head.startswith(_NOT_TEXT) or head.count("\x00") > max(len(head) / 500, 2):
        raise source.error("this is not a table or a text file. Save it as CSV, Excel or JSONL.")
    sample = [line for line in peek(source.lines(iter([head])))[0] if line.strip()]
    start = head.lstrip("\ufeff \t\r\n")
    is_csv = source.suffix in (".csv", ".tsv")
    if source.suffix in _OTHER_SUFFIXES or (_YAML_OR_XML.match(start) and not is_csv):
        raise source.error(
            "YAML, TOML, XML and HTML files are not read. Save the rows in one of the formats "
            f"{', '.join(get_args(Format))}. If it is in one already, name that with --format."
        )
    if source.suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\{\s*"|\[\s*\{', start):
        return "jsonl" if _is_jsonl(sample, source.suffix) else "json"
    dialect = sniff(sample, options)
    if dialect.n_names > 1 and dialect.is_regular:
        return "csv"
    if 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in sample) > len(sample):
        return "fasttext"
    if 2 * sum(_TMN_SEPARATOR in line for line in sample) > len(sample):
        return "tmn"
    if is_csv or options.header is not None:
        return "csv"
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
