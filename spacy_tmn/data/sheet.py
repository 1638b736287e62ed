"""The tables that people fill in: `suggest`'s sheet and `audit`'s. No cell of theirs is lost."""

import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.dom import minidom

from ..errors import TMNError
from .atomic import atomic_file
from .corpus.rows import Dataset, read_rows
from .options import ReadOptions
from .readers.cells import cell_text
from .readers.columns import name_key
from .readers.formats import open_raw
from .writers import OutputFormat, Row, excel_cells, make_way, write_csv, write_table

_COLUMNS = ReadOptions(text_columns=("text",), label_column="label", header_rows=1)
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


def add_rows(rows: Sequence[Row], path: Path, kind: OutputFormat) -> None:
    """Append `rows` to the sheet at `path`, and any of their columns that it lacks.

    The sheet is read anew, since a person may have saved it while the rows were chosen.
    """
    with open_raw(path, _COLUMNS) as (_, raw, _):
        old = list(raw.rows)
    if raw.columns is None:
        write_table([*(fields for _, fields in old if fields), *rows], path, kind)
        return
    # Notes in the margin make a row wider than the header.
    columns = max([raw.columns, *(list(fields) for _, fields in old)], key=len)
    places = {name_key(column): n for n, column in reversed(list(enumerate(columns)))}
    wanted = dict.fromkeys(key for row in rows for key in row)
    places |= {column: n for n, column in enumerate(columns)}
    added = [key for key in wanted if key not in places]
    places |= {key: n for n, key in enumerate(added, len(columns))}
    names = {places[key]: key for key in wanted}
    new = [[row.get(names.get(n, "")) for n in range(len(columns) + len(added))] for row in rows]
    last = max(
        (line for line, row in old if any(map(cell_text, row.values()))), default=raw.top[-1][0]
    )
    with atomic_file(path) as target:
        if raw.sheet is None:
            *titles, header = (cells for _, cells in raw.top)
            table = [
                *titles,
                header + added,
                *([*row.values()] for line, row in old if line <= last),
                *new,
            ]
            with target.open("wb") as file:
                write_csv(table, file, for_excel=True, delimiter=raw.delimiter or ",")
        else:
            cells = {
                n: excel_cells(columns + added, row, n - 1) for n, row in enumerate(new, last + 1)
            }
            cells[raw.top[-1][0]] = [None] * len(columns) + added
            _copy_workbook(path, target, raw.sheet, cells)


def _copy_workbook(path: Path, target: Path, sheet: str, rows: Mapping[int, list[Any]]) -> None:
    """Copy a workbook, with further `rows` of cells, by number, in the `sheet` of that name.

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
    """A worksheet's XML with these `rows` of cells. None leaves a cell as it is."""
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

    all_rows = index(data)
    for number, values in rows.items():
        row = all_rows.setdefault(number, make("row"))
        row.setAttribute("r", str(number))
        cells = index(row)
        for column, value in ((n, value) for n, value in enumerate(values, 1) if value is not None):
            if isinstance(value, str):
                escaped = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
                text = make("t", document.createTextNode(escaped))
                text.setAttribute("xml:space", "preserve")
                cell, kind = make("c", make("is", text)), "inlineStr"
            else:
                cell = make("c", make("v", document.createTextNode(str(+value))))
                kind = "b" if isinstance(value, bool) else "n"
            cell.setAttribute("r", f"{get_column_letter(column)}{number}")
            cell.setAttribute("t", kind)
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
