"""Detect a file's format, and read lines, JSON, Parquet, e-mail and DocBins.

The content counts for more than the file's name, since a name may be wrong and a pipe has none.
"""

import email.policy
import json
import mailbox
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, get_args

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ..runtime.features import read_features
from .columns import CERTAIN_NAMES, KNOWN_NAMES, name_key
from .objects import Given
from .options import Format, ReadOptions
from .source import BOM, NumberedFields, RawTable, Source, error_at, get_cell, peek
from .spreadsheets import read_delimited, read_excel, sniff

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

MAX_JSON_CHARS = 300_000_000
MAX_DEPTH = 200
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep. Export flatter rows."
_INVALID = "this is not valid JSON ({}). Mend it, or name another format with --format."
_DECODER = json.JSONDecoder(strict=False)
_VALUE = re.compile(r"[^\s\ufeff]")

_BATCH_ROWS = 1000
_BATCH_BYTES = 5_000_000

MBOX_START = re.compile(rb"From \S+ [^\n]*\d\d:\d\d[^\n]*\n[\w-]+:")
_MAIL_COLUMNS = ["subject", "body", "from", "to", "date"]


@contextmanager
def open_raw(
    path: str | Path, options: ReadOptions, *, labelled: bool = False
) -> Iterator[tuple[str, RawTable, list[str]]]:
    """Open a file, Python objects, or "-". Yields its name, its rows and the notes.

    Args:
        labelled: Whether labels are expected, so that lines with commas are probably a table.
    """
    if isinstance(path, Given) and path.path is None:
        yield str(path), RawTable(enumerate(map(_as_fields, path.rows()), 1)), []
        return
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


def read_jsonl(source: Source, lines: Iterator[str]) -> RawTable:
    def rows() -> Iterator[NumberedFields]:
        for number, line in enumerate(lines, source.first_line):
            for value in list(_parse_json(source, line, number)) or [None]:
                yield number, _as_fields(value)

    return RawTable(rows())


def read_json(source: Source, pieces: Iterator[str]) -> RawTable:
    """Read one or more JSON documents whole. The rows are numbered from 1."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > MAX_JSON_CHARS:
            raise source.error(f"this JSON has over {MAX_JSON_CHARS:,} characters. Use JSONL.")
    rows = (
        row
        for value in _parse_json(source, text, source.first_line)
        for row in _unwrap(source, value)
    )
    return RawTable(enumerate(map(_as_fields, rows), 1))


def _parse_json(source: Source, text: str, line: int) -> Iterator[Any]:
    end = 0
    while start := _VALUE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except ValueError as error:
            line += text.rstrip().count("\n", 0, getattr(error, "pos", end))
            raise source.error(_INVALID.format(getattr(error, "msg", error)), line) from None
        except RecursionError:
            raise source.error(_TOO_DEEP, line) from None
        if end - start.start() > 2 * MAX_DEPTH and _is_too_deep(value):
            raise source.error(_TOO_DEEP, line)
        yield value


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        if not (level := [c for cells in parts for c in cells if isinstance(c, dict | list)]):
            return False
    return True


def _unwrap(source: Source, value: Any) -> list[Any]:
    """Find a document's rows: a list, alone or under one key, or a layout that pandas writes."""
    if not isinstance(value, dict) or not value or _is_label_studio(value):
        return value if isinstance(value, list) else [value]
    if any(isinstance(cell, str) and name_key(key) in CERTAIN_NAMES for key, cell in value.items()):
        return [value]
    cells = list(value.values())
    try:
        if "columns" in value and "data" in value:
            return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
        tables = [key for key, cell in value.items() if _is_list_of_objects(cell)]
        has_columns = any(name_key(key) in KNOWN_NAMES for key in value)
        if has_columns and all(isinstance(cell, list) for cell in cells) and not tables:
            return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    except (TypeError, ValueError):
        raise source.error("the columns differ in length. Give each row every column.") from None
    if len(tables) > 1:
        raise source.error(
            f"there are several lists of rows ({', '.join(tables)}). Save each as its own file."
        )
    if tables:
        return value[tables[0]]
    if all(isinstance(cell, dict) for cell in cells):
        if not has_columns:
            return cells
        index = dict.fromkeys(key for cell in cells for key in cell)
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    return [value]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _as_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value | _label_studio_choices(value) if _is_label_studio(value) else value
    if isinstance(value, list):
        return {f"column_{number}": cell for number, cell in enumerate(value, 1)}
    return {} if value is None else {"text": value}


def _is_label_studio(row: dict[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)


def _label_studio_choices(task: dict[str, Any]) -> dict[str, Any]:
    """Turn the first finished annotation into a column of labels for each question."""
    results = (
        get_cell(a, "result") for a in task["annotations"] if not get_cell(a, "was_cancelled")
    )
    answers: Any = next((result for result in results if _is_list_of_objects(result)), [])
    choices = {f"labels_{get_cell(a, 'from_name')}": get_cell(a, "value.choices") for a in answers}
    return {column: labels for column, labels in choices.items() if labels}


def read_parquet(source: Source) -> RawTable:
    source.notes.append("format: Parquet")
    return RawTable(enumerate(_read_parquet_rows(source), 1))


def _read_parquet_rows(source: Source) -> Iterator[dict[str, Any]]:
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


def read_mail(source: Source, *, is_mbox: bool) -> RawTable:
    """Read one row for each message."""
    source.notes.append("format: mbox" if is_mbox else "format: e-mail")
    messages = _split_mbox(source) if is_mbox else [source.seekable().read()]
    rows = enumerate(map(_parse_mail, messages), 1)
    return RawTable(rows, _MAIL_COLUMNS, text_columns=["subject", "body"])


def _split_mbox(source: Source) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        # `mailbox` needs a path, and opens it for writing.
        with (path := Path(folder, "mbox")).open("wb") as copy:
            shutil.copyfileobj(source.seekable(), copy)
        with closing(mailbox.mbox(path)) as box:
            for key in box.iterkeys():
                yield re.sub(rb"(?m)^>(>*From )", rb"\1", box.get_bytes(key))


def _parse_mail(data: bytes) -> dict[str, str]:
    message: Any = email.message_from_bytes(data, policy=email.policy.default)
    row = {name: _mail_header(message, name) for name in _MAIL_COLUMNS}
    if (part := message.get_body(("plain", "html"))) is not None:
        body = part.get_payload(decode=True)
        try:
            row["body"] = body.decode(part.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):  # A charset such as "unknown-8bit".
            row["body"] = body.decode("utf-8", "replace")
    return row


def _mail_header(message: Any, name: str) -> str:
    """Decode a header as plain text, since the parser of addresses raises on malformed ones."""
    value = next((value for key, value in message.raw_items() if key.lower() == name), "")
    return str(message.policy.header_fetch_parse("subject", value))


def read_docs(path: Path, vocab: Vocab | None = None) -> Iterator[Doc]:
    """Read the Docs of a .spacy file or a folder of them. By default each has its own vocab."""
    shards = sorted(shard for shard in path.rglob("[!.]*.spacy") if shard.is_file())
    if not shards and not path.is_file():
        raise error_at(str(path), "there is no .spacy file here. Name a file.")
    for shard in shards or [path]:
        yield from _parse_docbin(str(shard), shard.read_bytes(), vocab)


def read_docbin(source: Source) -> RawTable:
    source.notes.append("format: spaCy DocBin")
    docs = _parse_docbin(source.name, source.seekable().read(), None)
    rows = ({**read_features(doc), "text": doc.text, "cats": doc.cats} for doc in docs)
    return RawTable(enumerate(rows, 1), ["text", "cats"])


def _parse_docbin(name: str, data: bytes, vocab: Vocab | None) -> Iterator[Doc]:
    try:
        yield from DocBin().from_bytes(data).get_docs(Vocab() if vocab is None else vocab)
    except (ValueError, KeyError, TypeError) as error:
        raise error_at(name, "this is not a readable .spacy file. Write it again.") from error
