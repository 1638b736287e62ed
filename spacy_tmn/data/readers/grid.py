"""From the cells of a CSV file or a sheet to named columns: where is the header, if anywhere?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..options import ReadOptions
from .base import NumberedFields, RawTable, peek
from .columns import CERTAIN_NAMES, KNOWN_NAMES, is_number, is_prose, name_key
from .source import Source

NumberedCells = tuple[int, list[str]]
_MAX_TITLE_ROWS = 30


def read_grid(
    source: Source, grid: Iterable[NumberedCells], options: ReadOptions, *, ragged: bool = False
) -> RawTable:
    """Name the cells. Only in a `ragged` grid may a row be wider than the table.

    In a sheet, that is a note in the margin. In CSV, it is a text cut at a comma.
    """
    sample, grid = peek(grid)
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    at = None if options.header is False else _find_header(rows, options)
    if at is None:
        if options.header is None and rows:
            source.notes.append("header: none found (if there is one, use --header)")
        columns = _name_columns([""] * _usual_width(rows))
        return RawTable(_name_cells(source, grid, columns, ragged), columns)
    for _ in range(at + 1):
        next(grid)
    note = f"header: line {sample[at][0]}"
    if n_above := sum(map(any, rows[:at])):
        note += f", below {n_above} title row(s) that were left out"
    if options.header is None and not count_names(rows[at], options):
        note += " (if that is data, use --no-header)"
    source.notes.append(note)
    columns = _name_columns(rows[at] + [""] * (_usual_width(rows) - len(rows[at])) * ragged)
    return RawTable(_name_cells(source, grid, columns, ragged), columns)


def count_names(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the cells are usual names of columns, or names that the user gave."""
    asked = [*options.text_columns, options.label_column or ""]
    names = KNOWN_NAMES | {name_key(name) for name in asked if name and not name.isdecimal()}
    return len(names.intersection(map(name_key, cells)))


def _find_header(rows: list[list[str]], options: ReadOptions) -> int | None:
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return None
    is_wide = 5 * sum(n > 1 for n in filled) > sum(map(bool, filled))
    n_names = [count_names(row, options) for row in rows[:_MAX_TITLE_ROWS]]
    if max(n_names) > 1:
        return next(at for at, n in enumerate(n_names) if n > 1)
    for at in (at for at, n in enumerate(n_names) if n):
        is_title = is_wide and filled[at] == 1 and rows[at][0]
        # With one name, a header must stand out from what is above it.
        stands_out = filled[at] > max(filled[:at], default=0) or (
            at < 6 and (not filled[at - 1] or _has_certain_name(rows[at]))
        )
        if stands_out and not is_title and not _is_data(rows, at):
            return at
    at = next(at for at, n in enumerate(filled) if n > is_wide)
    return at if options.header or (is_wide and not _is_data(rows, at)) else None


def _has_certain_name(row: list[str]) -> bool:
    return any(name_key(cell) in CERTAIN_NAMES for cell in row)


def _is_long(cell: str) -> bool:
    return len(cell.split()) > 3 or len(cell) > 40


def _is_data(rows: list[list[str]], at: int) -> bool:
    """Whether a row is like those below it, and not like a list of names."""
    row = rows[at]
    below = [other for other in rows[at + 1 :] if other != row]
    columns = [
        (cell, [other[index] for other in below if index < len(other) and other[index]])
        for index, cell in enumerate(row)
        if cell
    ]
    if any(cell in column for cell, column in columns):
        return True
    if _has_certain_name(row):
        return False
    if any(map(is_number, row)):
        return True
    if any(len(column) > 1 and all(map(is_number, column)) for _, column in columns):
        return False
    return any(map(_is_long, row)) or all(is_prose(cell) for cell, _ in columns)


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest width. Rows of one cell have no say: they may only lack a label."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (width > 1, widths[width]), default=0)


def _name_columns(names: list[str]) -> list[str]:
    """A name of its own for each column, so that none is lost in a dict."""
    columns: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"column_{number}"
        while name in columns:
            name = f"{name} ({number})"
        columns[name] = None
    return list(columns)


def _name_cells(
    source: Source, grid: Iterator[NumberedCells], columns: list[str], ragged: bool
) -> Iterator[NumberedFields]:
    width = len(columns)
    for line, cells in grid:
        names = columns
        if ragged and len(cells) > width:
            names = _name_columns(columns + [""] * (len(cells) - width))
        elif any(map(str.strip, cells[width:])):
            raise source.error(
                f"this row has {len(cells)} cells, but the table has {width} columns. Put "
                "quotes around a text that contains the delimiter, or name the extra column.",
                line,
            )
        yield line, dict(zip(names, cells + [""] * (width - len(cells)), strict=False))
