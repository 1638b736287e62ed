"""Writing rows as CSV, JSONL, Excel or Parquet. In each of them, users' text stays text."""

import csv
import io
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from math import isfinite
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import quote

from ..display.terminal import printable
from ..errors import TMNError
from .atomic import atomic_file
from .objects import to_json, to_plain
from .source import BOM, escape_formula
from .spreadsheets import EXCEL_ROWS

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
_EXCEL_COLUMNS = 1 << 14
EXCEL_CHARS = 32_767
_EXCEL_DIGITS = 10**15
_TEXT_COLUMN_WIDTH = 80
_COLUMN_WIDTH = 22
_CSV_ROWS = 100
_PARQUET_ROWS = 10_000


def choose_format(output: Path | None, asked: OutputFormat | None = None) -> OutputFormat:
    found = asked or _FORMATS.get(output.suffix.lower() if output else "")
    if found is None or found not in _FORMATS.values():
        raise TMNError(
            f"Cannot write {asked or output}: the output is JSONL or CSV, Excel or Parquet. "
            "End its name in .jsonl, .csv, .xlsx or .parquet."
        )
    return found


def make_way(fields: Row, taken: Collection[str]) -> dict[str, Any]:
    """Rename the `fields` whose names our own columns have `taken`, by putting "input_" first."""
    renamed: dict[str, Any] = {}
    for key, value in fields.items():
        name = key
        if key in taken:
            while name in fields or name in taken:
                name = f"input_{name}"
        renamed[name] = value
    return renamed


def write_table(
    rows: Sequence[Row],
    output: Path,
    kind: OutputFormat,
    choices: Mapping[str, Sequence[str]] = {},
    text_columns: Sequence[str] = ("text",),
) -> None:
    """Write rows for a person to read. `write_rows` explains the last two arguments."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [to_plain([row.get(column) for column in columns]) for row in rows]
    with open_output(output) as file:
        if kind == "jsonl":
            file.writelines(f"{to_json(row)}\n".encode("utf-8", "backslashreplace") for row in rows)
        else:
            write_rows(columns, lambda: iter(cells), file, kind, choices, text_columns)


@contextmanager
def open_output(output: Path | None) -> Iterator[IO[bytes]]:
    """Open a file that appears only if the block succeeds, or by default standard output."""
    if output is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
    else:
        with atomic_file(output) as path, path.open("wb") as file:
            yield file


def write_rows(
    columns: Sequence[str],
    read_rows: Callable[[], Iterator[Sequence[Any]]],
    file: IO[bytes],
    kind: OutputFormat,
    choices: Mapping[str, Sequence[str]] = {},
    text_columns: Sequence[str] = (),
) -> None:
    """Write a table in a format that has a header, without holding its rows in memory.

    Args:
        read_rows: Gives the rows. Parquet calls it twice, since its types must be known first.
        choices: In Excel, the values of a drop-down list for some of the `columns`.
        text_columns: In Excel, the columns to wrap, of which the last is wide. If "text" is not
            among them, it only repeats them, and is hidden.
    """
    if kind == "parquet":
        _write_parquet(columns, read_rows, file)
    elif kind == "excel":
        _write_excel(columns, read_rows(), file, choices, text_columns)
    else:
        write_csv(chain([columns], read_rows()), file)


def write_csv(rows: Iterable[Sequence[Any]], file: IO[bytes], *, delimiter: str = ",") -> None:
    """Write `rows`, the header among them, as UTF-8 in which no cell is a live formula.

    A file starts with a byte order mark, without which Excel misreads all but ASCII.
    """
    show = printable if file.isatty() else str
    if file is not getattr(sys.stdout, "buffer", None):
        file.write(BOM.encode())

    def to_cell(value: Any) -> Any:
        value = value if type(value) is str else _flat(value)
        return escape_formula(show(value)) if isinstance(value, str) else value

    rows = iter(rows)
    while batch := list(islice(rows, _CSV_ROWS)):
        lines = io.StringIO()
        csv.writer(lines, delimiter=delimiter).writerows(
            [value if type(value) is float and isfinite(value) else to_cell(value) for value in row]
            for row in batch
        )
        file.write(lines.getvalue().encode("utf-8", "backslashreplace"))


def csv_link(rows: Sequence[Row]) -> str:
    """Write rows with the same keys as a CSV file in a link, so that a page stays one file."""
    header = list(rows[0]) if rows else []
    write_csv([header, *(list(row.values()) for row in rows)], file := io.BytesIO())
    return "data:text/csv;charset=utf-8," + quote(file.getvalue(), safe=" ,")


def _write_excel(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    file: IO[bytes],
    choices: Mapping[str, Sequence[str]],
    text_columns: Sequence[str],
) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # Packed in memory, since a zip file on a full disk fails again whenever it is closed.
        book = Workbook(packed := io.BytesIO(), {"constant_memory": True, "tmpdir": scratch})
        sheet = book.add_worksheet("texts")
        sheet.add_write_handler(str, type(sheet).write_string)  # Never a formula or a link.
        sheet.freeze_panes(1, 0)
        for place, column in enumerate(columns):
            is_wide = column in (*text_columns[-1:], "text")
            width = (
                _TEXT_COLUMN_WIDTH if is_wide else _COLUMN_WIDTH * (1 + (column in text_columns))
            )
            style = book.add_format({"valign": "top", "text_wrap": column in text_columns})
            is_hidden = column == "text" and bool(text_columns) and column not in text_columns
            sheet.set_column(place, place, width, style, {"hidden": is_hidden})
            if options := choices.get(column):
                listed = book.add_worksheet(f"choices{place}")
                listed.hide()
                for number, option in enumerate(options):
                    listed.write_string(number, 0, option)
                source = f"={listed.name}!$A$1:$A${len(options)}"
                # Without an error message, a value that is not in the list can still be typed.
                rule = {"validate": "list", "source": source, "show_error": False}
                sheet.data_validation(1, place, EXCEL_ROWS - 1, place, rule)
        for number, values in enumerate(chain([columns], rows)):
            sheet.write_row(number, 0, excel_cells(columns, values, number))
        try:
            book.close()
        except FileCreateError as error:
            traceback.clear_frames(error.args[0].__traceback__)  # Closes the unfinished zip file.
            raise error.args[0] from None
    file.write(packed.getbuffer())


def excel_cells(columns: Sequence[str], values: Sequence[Any], number: int) -> list[Any]:
    """Convert the `values` of the row with this `number` to what Excel can hold."""
    if number >= EXCEL_ROWS or len(columns) > _EXCEL_COLUMNS:
        limits = f"{EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns"
        raise TMNError(f"An Excel sheet holds {limits}. Write CSV or Parquet.")
    cells: list[Any] = []
    for column, value in zip(columns, values, strict=True):
        if isinstance(value, int | float) and abs(value) < _EXCEL_DIGITS:
            cells.append(value)
            continue
        text = _as_text(value)
        if text and len(text.encode("utf-16-le")) > 2 * EXCEL_CHARS:
            row = values[columns.index("row")] if "row" in columns else number
            raise TMNError(
                f"Row {row} has {len(text):,} characters in '{column:.40}', and an Excel cell "
                f"holds {EXCEL_CHARS:,}. End the output's name in .csv or .jsonl instead."
            )
        cells.append(text or None)
    return cells


def _write_parquet(
    columns: Sequence[str], read_rows: Callable[[], Iterator[Sequence[Any]]], file: IO[bytes]
) -> None:
    """Write Parquet. A column whose values share no type that Parquet has is written as text."""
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
    for place, column in enumerate(columns):
        if "struct<>" in str(fields[place].types[0]):  # Parquet has no type for {}.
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
    value = value if isinstance(value, str | None) else to_plain(value)
    return to_json(value) if isinstance(value, dict | list) else value


def _as_text(value: Any) -> str | None:
    return None if value is None else str(_flat(value)).encode("utf-8", "backslashreplace").decode()
