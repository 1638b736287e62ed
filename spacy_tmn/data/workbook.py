"""Editing the cells of an .xlsx workbook, and keeping all the rest of it.

The XML is edited directly, since openpyxl would drop drawings and the values of formulas.
"""

import re
from collections.abc import Mapping, Sequence
from typing import IO, Any
from xml.dom import minidom
from zipfile import ZipFile

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import absolute_coordinate, column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from ..errors import TMNError

_WORKBOOK = "xl/workbook.xml"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
"""What a workbook spells as _xHHHH_."""

Node = Any
"""A document or an element of minidom."""


class Worksheet:
    """The sheet with this `name` in an open workbook. Rows and columns count from 1."""

    def __init__(self, book: ZipFile, name: str) -> None:
        if _WORKBOOK not in book.namelist():
            raise TMNError(f"Cannot add rows to {book.filename}. Save it as .xlsx, or as CSV.")
        self._book = book
        self._edited: dict[str, Node] = {}
        sheets = _find_all(self._open(_WORKBOOK), "sheet")
        self._index = [sheet.getAttribute("name") for sheet in sheets].index(name)
        attributes = sheets[self._index].attributes.items()
        link_id = next(value for key, value in attributes if key.endswith(":id"))
        part = next(link.target for link in self._links(_WORKBOOK) if link.id == link_id)
        self._sheet = self._open(part)
        self._table_parts = [k.target for k in self._links(part) if k.Type.endswith("/table")]

    def set_cells(self, rows: Mapping[int, Sequence[Any]]) -> None:
        """Set the cells of some rows, by number. None keeps a cell, and "" empties it."""
        (data,) = _find_all(self._sheet, "sheetData")
        column_spans = _find_all(self._sheet, "col")
        all_rows = _by_number(data)
        for number, values in rows.items():
            row: Node = all_rows.setdefault(number, _make(data, "row"))
            row.setAttribute("r", str(number))
            cells = _by_number(row)
            for column, value in enumerate(values, 1):
                if value is None:
                    continue
                cell = _make_cell(data, value)
                cell.setAttribute("r", f"{get_column_letter(column)}{number}")
                cell.setAttribute("s", _style_of(cells.get(column), column, column_spans))
                cells[column] = cell
            row.childNodes[:] = [cells[column] for column in sorted(cells)]
        data.childNodes[:] = [all_rows[number] for number in sorted(all_rows)]
        for dimension in _find_all(self._sheet, "dimension"):  # It may now be too small.
            data.parentNode.removeChild(dimension)

    def grow_ranges(self, header: int, last_row: int, columns: Sequence[str], key: int) -> None:
        """Extend the Table or filter around the rows, so that sorting keeps each row together.

        Args:
            header: The row with the names of the `columns`.
            last_row: The last row to cover.
            columns: The names of all columns, up to the last one to cover.
            key: A column that tells this range from any others beside it.
        """

        def grown(element: Node) -> CellRange:
            area = CellRange(element.getAttribute("ref"))
            if area.min_row in (header, header + 1) and area.min_col <= key <= area.max_col:
                area.max_row = max(area.max_row, last_row)
                area.max_col = max(area.max_col, len(columns))
            return area

        tables = [self._open(part).documentElement for part in self._table_parts]
        for table in tables:
            others = [other for other in tables if other is not table]
            if (area := grown(table)).coord != table.getAttribute("ref"):
                self._check_room(table, area, others)
                self._grow_table(table, area, columns)
        for sheet_filter in _find_all(self._sheet, "autoFilter"):
            area = grown(sheet_filter)
            sheet_filter.setAttribute("ref", area.coord)
            self._set_filter_name(area)

    def save(self, file: IO[bytes]) -> None:
        """Write the whole workbook, with the changes."""
        with ZipFile(file, "w") as new:
            for part in self._book.infolist():
                edited = self._edited.get(part.filename)
                new.writestr(part, edited.toxml("utf-8") if edited else self._book.read(part))

    def _check_room(self, table: Node, area: CellRange, others: Sequence[Node]) -> None:
        problem = f"{self._book.filename}: the Table '{table.getAttribute('displayName')}'"
        if table.getAttribute("totalsRowCount") == "1":
            raise TMNError(f"{problem} cannot grow past its Total Row. Switch that row off.")
        for other in others:
            if not area.isdisjoint(CellRange(other.getAttribute("ref"))):
                raise TMNError(
                    f"{problem} would grow into the Table '{other.getAttribute('displayName')}'. "
                    "Move that one to another sheet."
                )

    def _grow_table(self, table: Node, area: CellRange, columns: Sequence[str]) -> None:
        n_covered = CellRange(table.getAttribute("ref")).max_col
        added = columns[n_covered:]
        for element in (table, *_find_all(table, "autoFilter")):
            element.setAttribute("ref", area.coord)
        (listed,) = _find_all(table, "tableColumns")
        ids = [int(column.getAttribute("id")) for column in _find_all(listed, "tableColumn")]
        for new_id, name in enumerate(added, max(ids) + 1):
            column = listed.appendChild(_make(listed, "tableColumn"))
            column.setAttribute("id", str(new_id))
            column.setAttribute("name", _escape(name).replace("\n", "_x000a_"))
        listed.setAttribute("count", str(len(ids) + len(added)))
        # Excel calls a workbook damaged if a header's cell differs from its column's name.
        if table.getAttribute("headerRowCount") != "0":
            self.set_cells({area.min_row: [*[None] * n_covered, *added]})

    def _set_filter_name(self, area: CellRange) -> None:
        """Update the hidden name that repeats the range of the sheet's filter."""
        for name in _find_all(self._open(_WORKBOOK), "definedName"):
            is_filter = name.getAttribute("name") == "_xlnm._FilterDatabase"
            if is_filter and name.getAttribute("localSheetId") == str(self._index):
                sheet_name = name.firstChild.data.rpartition("!")[0]
                name.firstChild.data = f"{sheet_name}!{absolute_coordinate(area.coord)}"

    def _open(self, part: str) -> Node:
        if part not in self._edited:
            self._edited[part] = minidom.parseString(self._book.read(part))
        return self._edited[part]

    def _links(self, part: str) -> list[Any]:
        """List a part's relationships to other parts."""
        path = get_rels_path(part)
        return list(get_dependents(self._book, path)) if path in self._book.namelist() else []


def _find_all(parent: Node, tag: str) -> list[Node]:
    return list(parent.getElementsByTagNameNS("*", tag))


def _make(beside: Node, tag: str, *children: Node) -> Node:
    """Make an element in the namespace of another."""
    name = f"{beside.prefix}:{tag}" if beside.prefix else tag
    element = beside.ownerDocument.createElementNS(beside.namespaceURI, name)
    for child in children:
        element.appendChild(child)
    return element


def _make_cell(beside: Node, value: str | float) -> Node:
    make_text = beside.ownerDocument.createTextNode
    if value == "":
        return _make(beside, "c")
    if isinstance(value, str):
        text = _make(beside, "t", make_text(_escape(value)))
        text.setAttribute("xml:space", "preserve")
        cell = _make(beside, "c", _make(beside, "is", text))
        cell.setAttribute("t", "inlineStr")
        return cell
    is_bool = isinstance(value, bool)
    cell = _make(beside, "c", _make(beside, "v", make_text(str(int(value) if is_bool else value))))
    cell.setAttribute("t", "b" if is_bool else "n")
    return cell


def _escape(text: str) -> str:
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _by_number(parent: Node) -> dict[int, Node]:
    """Index a sheet's rows, or a row's cells. One without an address follows the one before it."""
    found, number = {}, 0
    for child in parent.childNodes:
        if child.localName not in ("row", "c"):
            continue
        address = child.getAttribute("r")
        if not address:
            number += 1
        elif child.localName == "row":
            number = int(address)
        else:
            number = column_index_from_string(address.rstrip("0123456789"))
        found[number] = child
    return found


def _style_of(old_cell: Node | None, column: int, column_spans: Sequence[Node]) -> str:
    """Find the style of the cell that is replaced, or else that of its column."""
    if old_cell is not None:
        return old_cell.getAttribute("s") or "0"
    for span in column_spans:
        if int(span.getAttribute("min")) <= column <= int(span.getAttribute("max")):
            return span.getAttribute("style") or "0"
    return "0"
