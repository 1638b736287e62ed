"""From the cells of a CSV file or a sheet to named columns: where is the header, if anywhere?"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ...errors import TMNError
from ..options import ReadOptions
from .cells import NumberedCells, NumberedFields, RawTable, is_missing_mark, peek
from .columns import CERTAIN_NAMES, KNOWN_NAMES, is_number, is_prose, name_key
from .source import Source

MAX_TITLE_ROWS = 30
_MAX_HEADER_ROWS = 4
_JSON_OBJECT = re.compile(r'\{\s*".*\}')
_UNLIKELY = 0.1
"""A row with less than this chance of being data is taken for names."""


def read_grid(
    source: Source, grid: Iterable[NumberedCells], options: ReadOptions, *, ragged: bool = False
) -> RawTable:
    """Find the header of a `grid` of numbered rows, and name each row's cells by it.

    Args:
        ragged: Whether a row may be wider than the table. In a sheet, the extra cells are notes
            in the margin. In CSV they are an error, since a text was probably cut at a comma.
    """
    sample, grid = peek(grid)
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    if options.header_rows is None and options.header is not False:
        _check_for_more_header_rows(source, rows)
    at = None if options.header is False else _find_header(source, rows, options)
    if at is None:
        if options.header is None and rows:
            source.notes.append("header: none found (if there is one, use --header)")
        columns = _name_columns([""] * _usual_width(rows))
        return RawTable(_name_cells(source, grid, columns, ragged), columns)
    n_above = sum(map(any, rows[:at]))
    if options.header is None and n_above > sum(map(any, rows[at + 1 :])):
        raise _ask(source, rows[at])
    top = list(islice(grid, at + (options.header_rows or 1)))
    note = f"header: line {sample[at][0]}"
    if n_above:
        note += f", below {n_above} title row(s) that were left out"
    if options.header is None and not count_names(rows[at], options):
        note += " (if that is data, use --no-header)"
    source.notes.append(note)
    columns = _name_columns(rows[at] + [""] * (_usual_width(rows) - len(rows[at])) * ragged)
    return RawTable(_name_cells(source, grid, columns, ragged), columns, top)


def count_names(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the cells are usual names of columns, or names that the user gave."""
    asked = [*(options.text_columns or options.usual_columns), options.label_column or ""]
    names = KNOWN_NAMES | {name_key(name) for name in asked if name and not name.isdecimal()}
    return len(names.intersection(map(name_key, cells)))


def _check_for_more_header_rows(source: Source, rows: list[list[str]]) -> None:
    """Name --header-rows if the rows just below the first look like part of the header."""
    rows = [row for row in rows if sum(map(bool, row)) > 1]
    top, body = rows[:_MAX_HEADER_ROWS], rows[_MAX_HEADER_ROWS:]
    is_json = [all(map(_JSON_OBJECT.fullmatch, filter(None, row))) for row in rows]
    if sum(is_json) == 1 and (at := is_json.index(True)) in range(1, min(len(top), len(rows) - 1)):
        raise source.error(
            f"the header seems to take {at + 1} rows, of which the last holds JSON. If so, use "
            f"--header-rows {at + 1}. If that row is data, use --header-rows 1."
        )
    columns = enumerate(zip(*body, strict=False))
    numeric = [n for n, cells in columns if len(cells) > 1 and all(map(is_number, cells))]
    has_words = [all(n < len(row) and _is_word(row[n]) for n in numeric) for row in top]
    n_rows = [*has_words, False].index(False)
    if numeric and n_rows > 1 and not any(count_names(row, ReadOptions()) > 1 for row in top[1:]):
        raise source.error(
            f"the first {n_rows} rows have words in columns of numbers or dates. If they are all "
            f"part of the header, use --header-rows {n_rows}. If not, use --header-rows 1."
        )


def _is_word(cell: str) -> bool:
    is_value = cell[:1].isdigit() or is_number(cell) or is_missing_mark(cell)
    return any(map(str.isalpha, cell)) and not is_value


def _find_header(source: Source, rows: list[list[str]], options: ReadOptions) -> int | None:
    """The index of the header, or None. Rows above it are left out, so none may look like data."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return None
    is_wide = 5 * sum(n > 1 for n in filled) > sum(map(bool, filled))
    first = next(at for at, n in enumerate(filled) if n > is_wide)
    asked = {name_key(name) for name in options.text_columns if not name.isdecimal()}
    has_asked = asked and is_wide and asked <= set(map(name_key, rows[first]))
    if filled[first] >= max(filled) - 1 and (has_asked or (options.header_rows or 0) > 1):
        return first
    n_names = [count_names(row, options) for row in rows[:MAX_TITLE_ROWS]]
    for at in sorted((at for at, n in enumerate(n_names) if n), key=lambda at: n_names[at] < 2):
        if is_wide and any(_recurs(row, rows[at + 1 :]) for row in rows[first:at]):
            continue
        is_title = is_wide and filled[at] == 1 and rows[at][0]
        stands_out = filled[at] > max(filled[:at], default=0)
        if is_title or (_is_header(rows, at) is False and not (stands_out and n_names[at] > 1)):
            continue
        is_asked_for = options.header or n_names[at] > count_names(rows[at], ReadOptions())
        is_certain = n_names[at] > 1 or CERTAIN_NAMES.intersection(map(name_key, rows[at]))
        if stands_out or is_asked_for or (is_wide and (is_certain or not filled[at - 1])):
            return at
        if is_certain and not filled[at - 1] and filled[at + 1 : at + 2] != [0]:
            raise _ask(source, rows[at])
    is_header = options.header or (is_wide and _is_header(rows, first))
    if is_header is None:
        raise _ask(source, rows[first])
    return first if is_header else None


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether one of a row's cells is also a value of its column."""
    values = {cell for other in below if other != row for cell in enumerate(other) if cell[1]}
    return not values.isdisjoint(enumerate(row))


def _is_header(rows: list[list[str]], at: int) -> bool | None:
    """Whether a row is a list of names, and not like the rows below it. None if that is unclear."""
    row, below = rows[at], [other for other in rows[at + 1 :] if other != rows[at]]
    if _recurs(row, below):
        return False
    if CERTAIN_NAMES.intersection(map(name_key, row)):
        return True
    if any(map(is_number, row)):
        return False
    chance, has_question = 1.0, False
    for index, cell in ((index, cell) for index, cell in enumerate(row) if cell):
        values = [other[index] for other in below if index < len(other) and other[index]]
        if len(values) > 1 and all(map(is_number, values)):
            return True
        counts, n_words = list(Counter(values).values()), len(cell.split())
        lengths = [len(value.split()) for value in values]
        has_question |= len(counts) < len(values) and max(lengths) < n_words - 2
        # The chance that a value of this column is new (Good-Turing), and as short as this one.
        n_short = len(values) if is_prose(cell) else sum(n <= n_words for n in lengths)
        chance *= (min(n_short, counts.count(1)) + 1) / (len(values) + 2)
    is_long = any(len(cell.split()) > 3 or len(cell) > 40 for cell in row)
    if is_long or all(map(is_prose, filter(None, row))):
        return None if has_question else False
    return True if chance < _UNLIKELY or count_names(row, ReadOptions()) else None


def _ask(source: Source, row: list[str]) -> TMNError:
    return source.error(f"is {repr(row)[1:-1][:80]} a header or data? Use --header or --no-header.")


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest width. Rows of one cell count last, since they may just lack a label."""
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
