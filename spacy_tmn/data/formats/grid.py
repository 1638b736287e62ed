"""From the cells of a CSV file or a sheet to named columns: where is the header, if anywhere?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..columns import KNOWN_NAMES, is_number, is_prose, name_key
from ..options import ReadOptions
from ..source import Source
from .base import NumberedFields, RawTable, peek

NumberedCells = tuple[int, list[str]]
_MAX_TITLE_ROWS = 30


def read_grid(source: Source, grid: Iterable[NumberedCells], options: ReadOptions) -> RawTable:
    sample, grid = peek(grid)
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    at = None if options.header is False else _find_header(rows, options)
    if at is None:
        if options.header is None and rows:
            source.notes.append("header: none found (if there is one, use --header)")
        columns = _name_columns([""] * _usual_width(rows))
        return RawTable(_name_cells(source, grid, columns), columns)
    for _ in range(at + 1):
        next(grid)
    note = f"header: line {sample[at][0]}"
    if n_above := sum(map(any, rows[:at])):
        note += f", below {n_above} title row(s) that were left out"
    if options.header is None and not count_names(rows[at], options):
        note += " (if that is data, use --no-header)"
    source.notes.append(note)
    columns = _name_columns(rows[at])
    return RawTable(_name_cells(source, grid, columns), columns)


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
    # A title has one cell, or in any case fewer than the header below it.
    candidates = [at for at, n in enumerate(filled[:_MAX_TITLE_ROWS]) if n]
    for at in candidates:
        n_names = count_names(rows[at], options)
        widest_above = max(filled[:at], default=0)
        is_set_off = at > 0 and not filled[at - 1] and at < 6
        if n_names >= 2:
            return at
        if is_wide and filled[at] == 1 and (len(rows[at]) < 2 or any(map(_is_long, rows[at]))):
            continue
        if n_names and (filled[at] > widest_above or is_set_off) and not _is_data(rows, at):
            return at
    at = next(at for at, n in enumerate(filled) if n > is_wide)
    return at if options.header or (is_wide and not _is_data(rows, at)) else None


def _is_long(cell: str) -> bool:
    return len(cell.split()) > 3 or len(cell) > 40


def _is_data(rows: list[list[str]], at: int) -> bool:
    """Whether a row is like those below it, and not like a list of names."""
    row = rows[at]
    below = [other for other in rows[at + 1 :] if other != row]
    for index, cell in enumerate(row):
        column = [other[index] for other in below if other[index : index + 1] not in ([], [""])]
        if cell in column or is_number(cell):
            return True
    if any(name_key(cell) in KNOWN_NAMES for cell in row):
        return any(map(_is_long, row))
    return any(map(_is_long, row)) or all(map(is_prose, filter(None, row)))


def _usual_width(rows: list[list[str]]) -> int:
    """The width of a table with no header. A single wider row is a fault, not a column."""
    widths = Counter(len(row) for row in rows if any(row))
    usual = [width for width, count in widths.items() if 5 * count >= widths.total()]
    return max(usual or widths, default=0)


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
    source: Source, grid: Iterator[NumberedCells], columns: list[str]
) -> Iterator[NumberedFields]:
    width = len(columns)
    for line, cells in grid:
        if any(map(str.strip, cells[width:])):
            raise source.error(
                f"this row has {len(cells)} cells, but the table has {width} columns. Put "
                "quotes around a text that contains the delimiter, or name the extra column.",
                line,
            )
        yield line, dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))
