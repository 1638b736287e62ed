"""The rows and cells that every format's reader returns."""

import ast
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

from ...runtime.labels import label_key
from ...runtime.text import without_surrogates

SAMPLE_ROWS = 500
_SAMPLE_CHARS = 5_000_000
BOM = "\ufeff"
"""A byte order mark. Joining two files leaves one at the start of a row."""
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])")
_NUMBERS = re.compile(r"(?:[-\d \xa0.,:/()]|(?<![\d)])\+)*")
"""Amounts, telephone numbers and dashes, which can call no function."""
_OBJECTS = re.compile(r"""\s*(?:\[\s*)?\{\s*["']""")
MISSING_MARKS = (
    *("nan", "null", "(null)", "none", "nil", "undefined", "na", "n/a", "n.a.", "<na>", "\\n"),
    *("#n/a", "#nv", "#ref!", "#value!", "#name?", "(blank)", "-1", "-", "--", "–", "—", "?"),
)
"""What programs and people write in place of an empty cell, as `label_key` spells it."""
Item = TypeVar("Item")
NumberedCells = tuple[int, list[str]]
NumberedFields = tuple[int, dict[str, Any]]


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
    """The first `n` items of a stream, or fewer if they are large, and the whole stream."""
    items, first, size = iter(items), [], 0
    for item in islice(items, n):
        first.append(item)
        if (size := size + len(repr(item))) > _SAMPLE_CHARS:
            break
    return first, chain(first, items)


def cell_text(value: Any) -> str:
    """A cell as its author would have typed it.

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
                return parse(cell)
    return cell


def get_cell(fields: Any, column: str) -> Any:
    """A row's cell, or None. Dots reach into nested JSON, and a list gives all its items' cells."""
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
    return keys[wanted] if wanted in keys else get_cell(keys.get(first), rest) if rest else None
