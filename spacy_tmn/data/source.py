"""Turn a file or standard input into lines, and define the rows that every reader returns."""

import ast
import codecs
import gzip
import io
import json
import math
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar

from ..errors import TMNError, warn
from ..runtime.labels import label_key
from ..runtime.text import without_surrogates

MAX_ROW_CHARS = 50_000_000
_CHUNK_BYTES = 1 << 16
_HEAD_BYTES = 1 << 24
"""How much of a file is read at once to tell its format and encoding. A pipe gives one chunk."""
_SUPERSETS = {None: "utf-8", "ascii": "utf-8", "iso8859-1": "cp1252"}
"""chardet's own `prefer_superset` would also read ISO 8859-2 as cp1250, which garbles letters."""
_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[\w -]*(?:\r\n?|\n)")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

SAMPLE_ROWS = 500
_SAMPLE_CHARS = 5_000_000
BOM = "\ufeff"
"""A byte order mark. Joining two files leaves one at the start of a row."""
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])")
_NUMBERS = re.compile(r"(?:[-\d \xa0.,:/()]|(?<![\d)])\+)*")
"""Amounts, telephone numbers and dashes, which can call no function."""
_OBJECTS = re.compile(r"""\s*(?:\[\s*)?\{\s*["'\d}]""")
MISSING_MARKS = (
    *("nan", "null", "(null)", "none", "nil", "undefined", "na", "n/a", "n.a.", "<na>", "\\n"),
    *("#n/a", "#nv", "#ref!", "#value!", "#name?", "(blank)", "-1", "-", "--", "–", "—", "?"),
)
"""What programs and people write in place of an empty cell, as `label_key` spells it."""
Item = TypeVar("Item")
NumberedCells = tuple[int, list[str]]
NumberedFields = tuple[int, dict[str, Any]]


class Source:
    """An open input. It never seeks, so a pipe reads just as a file does.

    Attributes:
        name: What messages call the input.
        suffix: The file's ending, in lower case and without ".gz".
        head: The first bytes, decompressed.
        notes: The choices made so far, for the user to check.
        first_line: The number of the line at which `text` starts.
    """

    def __init__(self, path: str | Path, stack: ExitStack) -> None:
        self.stack, is_piped = stack, str(path) == "-"
        self.name = "standard input" if is_piped else str(path)
        self.suffix = Path(os.fspath(path).lower().removesuffix(".gz")).suffix
        self.notes: list[str] = []
        self.first_line = 1
        try:
            raw: Any = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise TMNError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        self._file: Any = io.BufferedReader(raw)
        stack.callback(self._file.detach)  # Or it would close standard input.
        if self._file.peek().startswith(b"\x1f\x8b"):
            self._file = gzip.open(self._file)  # noqa: SIM115
        self.head = self._read(_CHUNK_BYTES if is_piped else _HEAD_BYTES)

    def error(self, problem: str, line: int | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def seekable(self) -> IO[bytes]:
        """Return all bytes as a file that can seek, which Excel and Parquet need."""
        if isinstance(self._file, io.BufferedReader) and self._file.seekable():
            self._file.seek(0)
            return self._file
        copy = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(self.head)
        copy.writelines(iter(self._read, b""))
        copy.seek(0)
        return copy

    def text(self, encoding: str | None) -> Iterator[str]:
        """Decode the text in pieces, without the code fence that a pasted table may have.

        A byte order mark overrides the `encoding`.
        """
        import chardet

        if not encoding or self.head.startswith(_BYTE_ORDER_MARKS):
            found = chardet.detect(self.head, max_bytes=_HEAD_BYTES, compat_names=False)["encoding"]
            encoding = _SUPERSETS.get(found) or str(found)
            if not encoding.startswith(("utf-8", "utf-16", "utf-32")):
                warn(f"{self.name} was read as {encoding}. If letters look wrong, use --encoding.")
        self.notes.append(f"encoding: {encoding}")
        head = iter(partial(io.BytesIO(self.head).read, _CHUNK_BYTES), b"")
        pieces = self._decode(chain(head, iter(self._read, b"")), encoding)
        first = next(pieces)
        if (opening := _OPENING_FENCE.match(first)) and len(self.head) < _HEAD_BYTES:
            first += "".join(islice(pieces, _HEAD_BYTES // _CHUNK_BYTES))
            inside, fence, after = first[opening.end() :].rstrip().rpartition(opening[1])
            if fence and not after and inside.endswith(("\n", "\r")):
                first = inside
                self.first_line += opening[0].count("\n")
        return chain([first], pieces)

    def lines(self, pieces: Iterator[str]) -> Iterator[str]:
        """Split text into lines with their endings. Only CR and LF end one."""
        rest, count = "", 0
        for piece in pieces:
            if "\n" in piece or "\r" in piece:
                *lines, rest = io.StringIO(rest + piece, newline="")  # The last may be incomplete.
                count += len(lines)
                yield from lines
            else:
                rest += piece
            if len(rest) > MAX_ROW_CHARS:
                problem = f"this row has over {MAX_ROW_CHARS:,} characters. Save one text a row."
                raise self.error(problem, count + 1)
        yield from io.StringIO(rest, newline="")

    def _decode(self, chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
        line = 1
        try:
            "".encode(encoding)  # Also refuses codecs that are not for text, such as "hex".
            decoder = codecs.getincrementaldecoder(encoding)()
        except LookupError:
            raise TMNError(
                f"Unknown encoding '{encoding}'. Give --encoding a name such as utf-8 or cp1252."
            ) from None
        for chunk in chain(chunks, [b""]):
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(encoding, "ignore").count("\n")
                raise self.error(
                    f"this is not valid {encoding}. Name the file's encoding with --encoding, "
                    "or mend the line and save the file as UTF-8.",
                    line,
                ) from None
            line += text.count("\n")
            yield text

    def _read(self, size: int | None = None) -> bytes:
        try:
            return self._file.read(size or _CHUNK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(f"the gzip data is damaged ({error}). Copy it again.") from error


def error_at(name: str, problem: str, line: int | str | None = None) -> TMNError:
    return TMNError(f"{name}: {problem}" if line is None else f"{name}, line {line}: {problem}")


@dataclass(frozen=True)
class RawTable:
    """A file's rows with their line numbers, before any column has a meaning.

    Attributes:
        columns: The columns' names, or None if each row brings its own keys.
        top: In a CSV file or a sheet, the rows down to the header, as they stand.
        delimiter: The delimiter of a CSV file.
        sheet: The name of the sheet that was read from a workbook.
        text_columns: The columns of the text, in a format that fixes them.
    """

    rows: Iterator[NumberedFields]
    columns: list[str] | None = None
    top: list[NumberedCells] = field(default_factory=list)
    delimiter: str | None = None
    sheet: str | None = None
    text_columns: list[str] | None = None


def peek(items: Iterable[Item], n: int = SAMPLE_ROWS) -> tuple[list[Item], Iterator[Item]]:
    """Return the first `n` items of a stream, or fewer if they are large, and the whole stream."""
    items, first, size = iter(items), [], 0
    for item in islice(items, n):
        first.append(item)
        if (size := size + len(repr(item))) > _SAMPLE_CHARS:
            break
    return first, chain(first, items)


def cell_text(value: Any) -> str:
    """Format a cell as its author would have typed it.

    Data frames turn whole numbers into floats and gaps into NaN, and JSON can hold
    half of an emoji, which spaCy cannot store.
    """
    if isinstance(value, str):
        return without_surrogates(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, list | tuple):
        return " ".join(map(cell_text, value))
    return str(value)


def is_missing_mark(cell: str) -> bool:
    return label_key(cell) in MISSING_MARKS


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would run as a formula.

    A cell that looks escaped already gets one more, so that `unescape_formula` can undo this.
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBERS.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse_objects(cell: Any) -> Any:
    """Parse a cell in which JSON or Python has printed objects. Any other stays as it is."""
    if isinstance(cell, str) and _OBJECTS.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                if isinstance(value := parse(cell), dict | list):
                    return value
    return cell


def get_cell(fields: Any, column: str) -> Any:
    """Look up a cell, or None. Dots reach into nested JSON, and into each item of a list."""
    if isinstance(fields, str):  # A CSV cell can hold JSON.
        with suppress(ValueError, RecursionError):
            fields = json.loads(fields)
        fields = parse_objects(fields)
    if isinstance(fields, list):
        if column.partition(".")[0].isdecimal():
            return get_cell({str(n): item for n, item in enumerate(fields)}, column)
        cells = [cell for item in fields if (cell := get_cell(item, column)) is not None]
        return [x for cell in cells for x in (cell if isinstance(cell, list) else [cell])] or None
    if not isinstance(fields, dict):
        return None
    if column in fields:
        return fields[column]
    # The rows of one JSON file may write a key in different letter case.
    keys = {str(key).strip().casefold(): cell for key, cell in fields.items()}
    first, _, rest = (wanted := column.strip().casefold()).partition(".")
    if wanted in keys:
        return keys[wanted]
    return get_cell(keys.get(first), rest) if rest else None
