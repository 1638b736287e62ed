"""Find a table's header, and the columns that hold its texts and labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from ..errors import TMNError
from .dates import looks_like_date
from .options import ReadOptions
from .source import (
    NumberedCells,
    NumberedFields,
    RawTable,
    Source,
    cell_text,
    get_cell,
    is_missing_mark,
    peek,
)

Sample = Sequence[dict[str, Any]]

# spaCy's name, Prodigy's, and the usual two. The first that a row fills holds its label.
STANDARD_LABELS = ("cats", "accept", "labels", "label")
_BODIES = {
    *("body", "message", "content", "description", "comment", "review", "tweet", "sentence"),
    *("utterance", "query", "question", "document", "abstract", "paragraph", "snippet", "post"),
    *("feedback", "texts", "texte", "texto", "testo", "nachricht", "文本", "内容", "正文"),
}
_TITLES = {"title", "subject", "headline", "summary", "betreff", "titel", "titre", "标题"}
_CATEGORIES = {
    *("category", "categories", "class", "classes", "topic", "topics", "intent", "tag", "tags"),
    *("target", "sentiment", "kategorie", "catégorie", "categoría", "categoria", "etiqueta"),
    *("标签", "类别", "分类"),
}
KNOWN_NAMES = {"text", *STANDARD_LABELS, *_BODIES, *_TITLES, *_CATEGORIES}
# A cell with one of these words is a column's name. "question" or "review" could be a label.
CERTAIN_NAMES = {"text", "label", "labels", "category", "intent"}
FLAGS = dict.fromkeys(["0", "0.0", "false", "no"], 0.0)
FLAGS |= dict.fromkeys(["1", "1.0", "true", "yes", "x"], 1.0)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d(?:[\d\s.,:/TZ+-]|[AP]M|GMT|UTC)*")

MAX_TITLE_ROWS = 30
_MAX_HEADER_ROWS = 4
_JSON_OBJECT = re.compile(r'\{\s*".*\}')
_UNLIKELY = 0.1
"""A row with less than this chance of being data is taken for names."""


def name_key(name: str) -> str:
    """Normalise a column's name: lower case, no outer spaces, and no "(2)" after a repeated one."""
    return re.sub(r" \(\d+\)$", "", name.strip().casefold())


def is_number(text: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(text))


def is_prose(text: str) -> bool:
    """Tell whether a cell has several words. Thai and later Unicode scripts need no spaces."""
    if is_number(text):
        return False
    return " " in text or sum(char >= "\u0e00" for char in text[:50]) > 3


def find_columns(wanted: str, columns: Sequence[str]) -> list[str]:
    """Find the columns that a user means by a name, which several can share, or by a number."""
    if wanted in columns:
        repeated = re.compile(rf"{re.escape(wanted)}( \(\d+\))?")
        return list(filter(repeated.fullmatch, columns))
    if matches := [column for column in columns if name_key(column) == wanted.strip().casefold()]:
        return matches if matches == find_columns(matches[0], columns) else []
    is_number = wanted.isdecimal() and 1 <= int(wanted) <= len(columns)
    return [columns[int(wanted) - 1]] if is_number else []


def guess_text(columns: Sequence[str], sample: Sample) -> list[str]:
    """Guess the text's column, or a title's and a body's. Returns none if that is unclear."""
    found = _likeliest_text(columns, sample)
    texts = [" ".join(cell_text(get_cell(row, c)) for c in found).strip() for row in sample]
    is_prose_column = any(_holds_prose(c, sample) and not _repeats(c, sample) for c in found)
    # A likely name is not enough if another column holds more text.
    for other in (c for c in columns if c not in found and _holds_prose(c, sample)):
        values = _values(other, sample)
        if _repeats(other, sample) or sum(map(len, values)) <= sum(map(len, texts)):
            continue
        is_sparse = sum(map(bool, texts)) < 0.8 * len(values)
        has_better_name = "text" in _words_of(other) and not _named(found, {"text"})
        if is_sparse or has_better_name or not (is_prose_column or _named(found, {"text"})):
            return []
    return found


def find_parts(text: list[str], columns: Sequence[str], sample: Sample) -> list[str]:
    """Find the columns that the `text` was joined from, if this is a sheet that has them too."""
    if text != ["text"] or "row" not in columns:
        return text

    def words(column: str) -> list[list[str]]:
        return [cell_text(get_cell(row, column)).split() for row in sample]

    wanted, parts, joined = words("text"), list[str](), [list[str]() for _ in sample]
    for column in (c for c in columns if c not in text and _values(c, sample)):
        longer = [start + end for start, end in zip(joined, words(column), strict=True)]
        if all(whole[: len(start)] == start for start, whole in zip(longer, wanted, strict=True)):
            parts, joined = [*parts, column], longer
    return parts if joined == wanted and parts else text


def _likeliest_text(columns: Sequence[str], sample: Sample) -> list[str]:
    if named := _named(columns, {"text"}):
        return named if len(named) == 1 else []
    if len(columns) == 1:
        return [] if _named(columns, CERTAIN_NAMES) else list(columns)
    filled = [column for column in columns if _values(column, sample)]
    titles, bodies = _named(filled, _TITLES), _named(filled, _BODIES)
    # "subject" and "question" can also name a column of labels.
    titles = [column for column in titles if not _repeats(column, sample)]
    prose = [column for column in filled if _holds_prose(column, sample)]
    if len(bodies) == 1 and len(titles) <= 1:
        return titles + bodies
    if bodies:
        return []
    others = [c for c in filled if name_key(c) not in {*STANDARD_LABELS, *_CATEGORIES}]
    prose = [column for column in prose if column in others]
    varied = _without_short([c for c in prose if not _repeats(c, sample)], sample)
    found = varied or prose or titles or [c for c in others if not _repeats(c, sample)] or others
    return found if len(found) == 1 else []


def labels_by_name(columns: Sequence[str]) -> list[str]:
    """Find the columns whose names best say that they hold labels."""
    for names in (STANDARD_LABELS, _CATEGORIES):
        if named := _named(columns, set(names)):
            return named
    words = {"label", "labels", *_CATEGORIES}
    return [column for column in columns if words & _words_of(column)]


def one_hot_columns(columns: Sequence[str], sample: Sample) -> list[str]:
    """Find the columns of 0 and 1, if there are several and no other could hold the labels."""
    values = {column: {value.lower() for value in _values(column, sample)} for column in columns}
    flags = [c for c in columns if values[c] and values[c] <= set(FLAGS) and not _is_id(c)]
    named = [c for c in labels_by_name(columns) if c not in flags or name_key(c) in KNOWN_NAMES]
    others = [c for c in columns if c not in flags and _could_be_labels(c, sample)]
    has_rival = named or any(_repeats(column, sample) for column in others)
    return flags if len(flags) > 1 and not has_rival else []


def labels_by_content(columns: Sequence[str], sample: Sample) -> list[str]:
    """Find the columns whose values look like labels, and not like ids or dates."""
    plausible = [column for column in columns if _could_be_labels(column, sample)]
    return [column for column in plausible if _repeats(column, sample)] or plausible


def _named(columns: Sequence[str], names: set[str]) -> list[str]:
    return [column for column in columns if name_key(column) in names]


def _words_of(column: str) -> set[str]:
    return set(re.split(r"[\W_]+", name_key(column)))


def _is_id(column: str) -> bool:
    return bool(re.search(r"(^|[\W_])(id|index)$", name_key(column)))


def _values(column: str, sample: Sample) -> list[str]:
    return [text for row in sample if (text := cell_text(get_cell(row, column)).strip())]


def _repeats(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    return len(set(values)) <= 0.7 * len(values)


def _without_short(columns: list[str], sample: Sample) -> list[str]:
    """Leave out short columns, such as people's names, if another is twice as long."""
    lengths = {column: fmean(map(len, _values(column, sample))) for column in columns}
    return [c for c in columns if lengths[c] > min(max(lengths.values()) / 2, 25)]


def _holds_prose(column: str, sample: Sample) -> bool:
    if any(isinstance(get_cell(row, column), dict | list) for row in sample):
        return False
    values = _values(column, sample)
    return 2 * sum(map(is_prose, values)) > len(values)


def _could_be_labels(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    if not values or _is_id(column):
        return False
    if 2 * sum(map(looks_like_date, values)) > len(values):
        return False
    all_differ = len(set(values)) == len(values)
    return not (all_differ and len(values) > 2 and (len(values) > 20 or is_number(values[0])))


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
    n_unnamed = _usual_width(rows) - len(rows[at]) if ragged else 0
    columns = _name_columns(rows[at] + [""] * n_unnamed)
    return RawTable(_name_cells(source, grid, columns, ragged), columns, top)


def count_names(cells: Sequence[str], options: ReadOptions) -> int:
    """Count the cells that are usual names of columns, or names that the user gave."""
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
    """Find the header's index, if any. Rows above it are left out, so none may look like data."""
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
    """Tell whether one of a row's cells is also a value of its column."""
    values = {cell for other in below if other != row for cell in enumerate(other) if cell[1]}
    return not values.isdisjoint(enumerate(row))


def _is_header(rows: list[list[str]], at: int) -> bool | None:
    """Tell whether a row holds names, unlike the rows below it. Returns None if unclear."""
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
    """Find the commonest width. Rows of one cell count last, since they may just lack a label."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (width > 1, widths[width]), default=0)


def _name_columns(names: list[str]) -> list[str]:
    """Give each column a name of its own, so that none is lost in a dict."""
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
        if len(cells) == width:
            yield line, dict(zip(columns, cells))  # noqa: B905 (a keyword would double its cost)
            continue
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
