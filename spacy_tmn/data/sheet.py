"""The tables that people fill in: the sheet of labels, and `audit`'s. No cell of theirs is lost."""

import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal
from xml.dom import minidom

from ..errors import TMNError
from .atomic import atomic_file
from .corpus.rows import PICKED, Dataset, read_rows
from .options import ReadOptions
from .readers.cells import MISSING_MARKS, cell_text, get_cell
from .readers.columns import name_key
from .readers.formats import open_raw
from .writers import OutputFormat, Row, excel_cells, make_way, write_csv, write_table

GUESS = "model_guess"
Picked = Literal["suggested", "random", "searched"]
_COLUMNS = ReadOptions(
    text_columns=("text",), label_column="label", header_rows=1, real_labels=MISSING_MARKS
)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
"""What a workbook spells as _xHHHH_."""


def sheet_row(data: Dataset, index: int, ours: dict[str, Any]) -> dict[str, Any]:
    """The row of `data` at an `index`: `row`, `text` and `ours`, then the input's other columns."""
    record = data.records[index]
    first = {"row": record.number, "text": record.text, **ours}
    repeated = {"label": record.label, "text": record.text}
    others = {
        key: value
        for key, value in record.fields.items()
        if key not in repeated or str(value or "").strip() != str(repeated[key] or "").strip()
    }
    return first | make_way(others, first)


def new_row(
    data: Dataset, index: int, picked: Picked, guess: str | None, label: str = ""
) -> dict[str, Any]:
    """A row to label. A title and a body come first, and the joined `text` then comes last.

    Args:
        guess: The `model_guess`, or None to leave that column out.
    """
    ours = {"label": label} | ({} if guess is None else {GUESS: guess}) | {PICKED: picked}
    row, fields = sheet_row(data, index, ours), data.records[index].fields
    if not data.has_title or any(c in ("row", "text", *ours) for c in data.text_columns):
        return row
    parts = {column: get_cell(fields, column) for column in data.text_columns}
    return {**parts, **ours} | {k: v for k, v in row.items() if k != "text"} | {"text": row["text"]}


def read_sheet(path: str | Path | None, options: ReadOptions) -> Dataset | None:
    """The sheet at `path`, or None if there is no file yet, or an empty one.

    Args:
        options: Those of the input. Only what they say about labels applies to the sheet.
    """
    if path is None or not (Path(path).is_file() and Path(path).stat().st_size):
        return None
    options = replace(
        _COLUMNS, label_separator=options.label_separator, missing_labels=options.missing_labels
    )
    try:
        return read_rows(path, options, require_labels=False)
    except TMNError as error:
        raise TMNError(
            f"{path} exists, and was left as it is, since it cannot be read as a sheet with the "
            f"columns 'text' and 'label'. Mend it, or name another output. ({error})"
        ) from None


def find_rows(sheet: Dataset, data: Dataset) -> list[int | None]:
    """For each of the sheet's rows, the index of the row of `data` that it was made from, if any.

    The text decides, and among its copies the column `row` does.
    """
    copies: dict[str, dict[str, int]] = {record.text: {} for record in sheet.records}
    for index, record in enumerate(data.records):
        if record.text in copies:
            copies[record.text][str(record.number)] = index
    found = [copies[r.text].pop(cell_text(r.fields.get("row")), None) for r in sheet.records]
    for place, record in enumerate(sheet.records):
        if found[place] is None and (left := copies[record.text]):
            found[place] = left.pop(next(iter(left)))
    return found


def start_sheet(
    rows: Sequence[Row], path: Path, kind: OutputFormat, labels: Sequence[str], data: Dataset
) -> None:
    """Write a sheet of `new_row`s from `data`, with the `labels` as its drop-down list."""
    first = list(rows[0])[: len(data.text_columns)]
    write_table(rows, path, kind, {"label": labels}, ["text"] if "row" in first else first)


def update_sheet(
    path: Path, kind: OutputFormat, rows: Sequence[Row], edits: Mapping[int, Row] = {}
) -> None:
    """Append `rows` to the sheet at `path`, and any columns that it lacks.

    The sheet is read anew, since a person may have saved it while the rows were chosen.

    Args:
        edits: New cells for the rows that start in these lines.
    """
    for lock in (f"~${path.name}", f".~lock.{path.name}#"):  # Excel's and LibreOffice's.
        if path.with_name(lock).exists():
            raise TMNError(
                f"{path} is locked by another program, which would save over the change. Close "
                f"it there, or delete {lock} if it is closed."
            )
    with open_raw(path, _COLUMNS) as (_, raw, _):
        old = list(raw.rows)
    if raw.columns is None:
        write_table([*(row | dict(edits.get(n, {})) for n, row in old if row), *rows], path, kind)
        return
    # Notes in the margin make a row wider than the header.
    columns = max([raw.columns, *(list(fields) for _, fields in old)], key=len)
    places = {name_key(column): n for n, column in reversed(list(enumerate(columns)))}
    wanted = dict.fromkeys(key for row in (*rows, *edits.values()) for key in row)
    places |= {column: n for n, column in enumerate(columns)}
    added = [key for key in wanted if key not in places]
    places |= {key: n for n, key in enumerate(added, len(columns))}
    names = {places[key]: key for key in wanted}
    last = max(
        (line for line, row in old if any(map(cell_text, row.values()))), default=raw.top[-1][0]
    )
    changes = {
        line: [row.get(names.get(n, "")) for n in range(len(columns) + len(added))]
        for line, row in [*edits.items(), *enumerate(rows, last + 1)]
    }
    with atomic_file(path) as target:
        if raw.sheet is None:
            table = {line: [*row.values()] for line, row in old if line <= last}
            for line, cells in changes.items():
                pairs = zip_longest(cells, table.get(line, ()))
                table[line] = [kept if new is None else new for new, kept in pairs]
            *titles, header = (cells for _, cells in raw.top)
            with target.open("wb") as file:
                lines = [*titles, header + added, *table.values()]
                write_csv(lines, file, delimiter=raw.delimiter or ",")
        else:
            for line, cells in changes.items():
                fitted = excel_cells(columns + added, cells, line - 1)
                changes[line] = [a if a == "" else b for a, b in zip(cells, fitted, strict=True)]
            changes[raw.top[-1][0]] = [None] * len(columns) + added
            _copy_workbook(path, target, raw.sheet, changes)


def _copy_workbook(path: Path, target: Path, sheet: str, rows: Mapping[int, list[Any]]) -> None:
    """Copy a workbook, with new `rows` of cells, by number, in the `sheet` of that name.

    The sheet's XML is edited, since openpyxl would drop drawings and the values of formulas.
    """

    def find(part: str, tag: str, attribute: str, value: str) -> Any:
        elements = minidom.parseString(old.read(part)).getElementsByTagNameNS("*", tag)
        return next(item for item in elements if item.getAttribute(attribute) == value)

    if (
        not zipfile.is_zipfile(path)
        or "xl/workbook.xml" not in (old := zipfile.ZipFile(path)).namelist()
    ):
        raise TMNError(f"Cannot add rows to {path}. Save it as an .xlsx workbook, or as CSV.")
    with old, zipfile.ZipFile(target, "w") as new:
        attributes = find("xl/workbook.xml", "sheet", "name", sheet).attributes.items()
        link = next(value for name, value in attributes if name.endswith(":id"))
        address = find("xl/_rels/workbook.xml.rels", "Relationship", "Id", link).getAttribute(
            "Target"
        )
        edited = posixpath.join("xl", address).lstrip("/")
        for part in old.infolist():
            content = old.read(part)
            new.writestr(part, _set_cells(content, rows) if part.filename == edited else content)


def _set_cells(xml: bytes, rows: Mapping[int, list[Any]]) -> bytes:
    """A worksheet's XML with these `rows` of cells. None keeps a cell, and "" empties it."""
    from openpyxl.utils import column_index_from_string, get_column_letter

    document: Any = minidom.parseString(xml)
    (data,) = document.getElementsByTagNameNS("*", "sheetData")

    def make(tag: str, *children: Any) -> Any:
        element = document.createElement(data.tagName.replace("sheetData", tag))
        for child in children:
            element.appendChild(child)
        return element

    def index(parent: Any) -> dict[int, Any]:
        """Rows or cells by number. One without an address follows the one before it."""
        found, number = {}, 0
        for child in (child for child in parent.childNodes if child.localName in ("row", "c")):
            place = re.sub(r"(?<=[A-Z])\d+", "", child.getAttribute("r")) or str(number + 1)
            number = int(place) if place.isdecimal() else column_index_from_string(place)
            found[number] = child
        return found

    def put_in_order(parent: Any, children: dict[int, Any]) -> None:
        parent.childNodes[:] = [children[number] for number in sorted(children)]

    all_rows, spans = index(data), document.getElementsByTagNameNS("*", "col")

    def style_of(column: int, cell: Any) -> str:
        """That of the cell that is replaced, or else of its column."""
        found = (
            span.getAttribute("style")
            for span in spans
            if int(span.getAttribute("min")) <= column <= int(span.getAttribute("max"))
        )
        return (cell.getAttribute("s") if cell else next(found, "")) or "0"

    for number, values in rows.items():
        row = all_rows.setdefault(number, make("row"))
        row.setAttribute("r", str(number))
        cells = index(row)
        for column, value in ((n, value) for n, value in enumerate(values, 1) if value is not None):
            if value == "":
                cell, kind = make("c"), "n"
            elif isinstance(value, str):
                escaped = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
                text = make("t", document.createTextNode(escaped))
                text.setAttribute("xml:space", "preserve")
                cell, kind = make("c", make("is", text)), "inlineStr"
            else:
                cell = make("c", make("v", document.createTextNode(str(+value))))
                kind = "b" if isinstance(value, bool) else "n"
            cell.setAttribute("r", f"{get_column_letter(column)}{number}")
            cell.setAttribute("t", kind)
            cell.setAttribute("s", style_of(column, cells.get(column)))
            cells[column] = cell
        put_in_order(row, cells)
    put_in_order(data, all_rows)
    for dimension in document.getElementsByTagNameNS("*", "dimension"):  # It is now too small.
        data.parentNode.removeChild(dimension)
    return document.toxml("utf-8")


def find_edit(path: Path, rows: Sequence[Row], options: ReadOptions) -> str | None:
    """What a person may have changed in the file at `path`, which `rows` are about to replace."""
    if (sheet := read_sheet(path, options)) is None:
        return None
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            parts = book.namelist()
        # Ours has one sheet of rows, and one for the drop-down list.
        if sum(bool(re.search(r"worksheets/[^/]*\.xml|comments|drawing", n)) for n in parts) > 2:
            return "further sheets or comments"
    columns = {column for row in rows for column in row}
    labels = {(row["text"], cell_text(row["label"])) for row in rows}
    for record in sheet.records:
        if new := [c for c, cell in record.fields.items() if c not in columns and cell_text(cell)]:
            return f"a column '{new[0]}'"
        if (record.text, cell_text(record.label)) not in labels:
            return f"a label in line {record.line} that the input does not have"
    return None
