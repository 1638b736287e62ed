"""Writing rows as CSV, JSONL, Excel or Parquet. In each of them, users' text stays text."""

import base64
import csv
import datetime
import io
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Literal

from ..display.terminal import printable
from ..errors import TMNError
from .corpus.rows import Dataset

OutputFormat = Literal["jsonl", "csv", "excel", "parquet"]
Row = Mapping[str, Any]

_FORMATS: dict[str, OutputFormat] = {
    "": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".xlsx": "excel",
    ".parquet": "parquet",
}
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_EXCEL_ROWS = 1 << 20
_EXCEL_CHARS = 32_767
_EXCEL_DIGITS = 10**15
_TEXT_COLUMN_WIDTH = 80
_COLUMN_WIDTH = 22
_PARQUET_ROWS = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def choose_format(output: Path | None, asked: OutputFormat | None = None) -> OutputFormat:
    found = asked or _FORMATS.get(output.suffix.lower() if output else "")
    if found is None or found not in _FORMATS.values():
        raise TMNError(
            f"Cannot write {asked or output}: the output is JSONL or CSV, Excel or Parquet. "
            "End its name in .jsonl, .csv, .xlsx or .parquet."
        )
    return found


def make_way(fields: Row, taken: Collection[str]) -> dict[str, Any]:
    """Rename the input's columns that clash, so that ours mean the same in every row."""
    renamed: dict[str, Any] = {}
    for key, value in fields.items():
        name = key
        if key in taken:
            while name in fields or name in taken:
                name = f"input_{name}"
        renamed[name] = value
    return renamed


def to_json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError):
        return _ENCODER.encode(_plain(value))


def _plain(value: Any) -> Any:
    """A value from Parquet, a data frame or lenient JSON, in the types of strict JSON."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, str | int | float | None) else str(value)


def write_table(
    rows: Sequence[Row], path: Path, kind: OutputFormat, choices: Mapping[str, Sequence[str]] = {}
) -> None:
    """Write rows for a person to read. `choices` gives Excel columns a drop-down list."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with path.open("wb") as file:
        if kind == "jsonl":
            file.writelines(f"{to_json(row)}\n".encode("utf-8", "backslashreplace") for row in rows)
            return
        cells = [_plain([row.get(column) for column in columns]) for row in rows]
        if kind == "csv":
            file.write("\ufeff".encode())  # Without it, Excel misreads all but ASCII.
            write_csv(columns, cells, file)
        elif kind == "excel":
            write_excel(columns, cells, file, choices)
        else:
            write_parquet(columns, lambda: iter(cells), file)


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]], file: IO[bytes]) -> None:
    on_terminal = file.isatty()
    for values in chain([columns], rows):
        cells = list(map(_flat, values))
        if on_terminal:
            cells = [printable(cell) if isinstance(cell, str) else cell for cell in cells]
        line = io.StringIO()
        csv.writer(line).writerow(map(safe_cell, cells))
        file.write(line.getvalue().encode("utf-8", "backslashreplace"))


def write_excel(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    file: IO[bytes],
    choices: Mapping[str, Sequence[str]] = {},
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    def as_cell(value: Any) -> Any:
        value = _flat(value)
        if not isinstance(value, str) and not (type(value) is int and abs(value) >= _EXCEL_DIGITS):
            return value
        text = printable(str(value).replace("\r\n", "\n"))
        if len(text) > _EXCEL_CHARS:
            raise TMNError(f"An Excel cell holds {_EXCEL_CHARS:,} characters. Write CSV or JSONL.")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Or a text that starts with "=" would be a formula.
        return cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("texts")
    sheet.freeze_panes = "A2"
    letters = {column: get_column_letter(n) for n, column in enumerate(columns, 1)}
    for column, letter in letters.items():
        sheet.column_dimensions[letter].width = (
            _TEXT_COLUMN_WIDTH if column == "text" else _COLUMN_WIDTH
        )
    for column, options in ((column, options) for column, options in choices.items() if options):
        listed = book.create_sheet(f"choices{len(book.sheetnames)}")
        listed.sheet_state = "hidden"
        for option in options:
            listed.append([as_cell(option)])
        # Without an error message, a value that is not in the list can still be typed.
        rule = DataValidation("list", f"{listed.title}!$A$1:$A${len(options)}", allow_blank=True)
        rule.add(f"{letters[column]}2:{letters[column]}{_EXCEL_ROWS}")
        sheet.data_validations.append(rule)
    try:
        for number, values in enumerate(chain([columns], rows), 1):
            if number > _EXCEL_ROWS:
                raise TMNError(f"An Excel sheet holds {_EXCEL_ROWS:,} rows. Write CSV or Parquet.")
            sheet.append(list(map(as_cell, values)))
    finally:
        book.save(file)  # Which also removes openpyxl's temporary files.


def write_parquet(
    columns: Sequence[str], read_rows: Callable[[], Iterator[Sequence[Any]]], file: IO[bytes]
) -> None:
    """The rows are read twice: first for each column's type. One of mixed types becomes text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batches() -> Iterator[list[tuple[Any, ...]]]:
        rows = read_rows()
        while batch := list(islice(rows, _PARQUET_ROWS)):
            yield list(zip(*batch, strict=True))

    fields = [pa.schema([(column, pa.null())]) for column in columns]
    for batch in batches():
        for place, (column, values) in enumerate(zip(columns, batch, strict=True)):
            try:
                found = pa.schema([(column, pa.array(values).type)])
                fields[place] = pa.unify_schemas(
                    [fields[place], found], promote_options="permissive"
                )
            except (pa.ArrowException, OverflowError, UnicodeError):
                fields[place] = pa.schema([(column, pa.string())])
    schema = pa.schema([one.field(0) for one in fields])
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches():
            arrays = [
                pa.array(map(_as_text, values) if kind == pa.string() else values, kind)
                for values, kind in zip(batch, schema.types, strict=True)
            ]
            writer.write_table(pa.table(arrays, schema=schema))


def _flat(value: Any) -> Any:
    return to_json(value) if isinstance(value, dict | list) else value


def _as_text(value: Any) -> str | None:
    return None if value is None else str(_flat(value)).encode("utf-8", "backslashreplace").decode()


def safe_cell(value: Any) -> Any:
    """Put an apostrophe before a string that a spreadsheet would run as a formula.

    Numbers are left alone, also when they come as strings such as "-1.5".
    """
    if not isinstance(value, str):
        return value
    risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    is_number = value[:1] in "+-" and value[1:].replace(".", "", 1).isdecimal()
    return f"'{value}" if risky and not is_number else value


def sheet_row(data: Dataset, index: int, ours: dict[str, Any]) -> dict[str, Any]:
    """`row`, `text` and `ours`, and then the input's columns other than those that they repeat."""
    record = data.records[index]
    first = {"row": record.number, "text": record.text, **ours}
    repeated = {"label": record.label, "text": record.text}
    others = {
        key: value
        for key, value in record.fields.items()
        if key not in repeated or str(value or "").strip() != str(repeated[key] or "").strip()
    }
    return first | make_way(others, first)
