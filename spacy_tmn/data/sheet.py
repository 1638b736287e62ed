"""The sheet of labels that a person fills in. No change to it loses one of their cells."""

import threading
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from ..errors import TMNError
from ..runtime.labels import label_key, match_labels
from .atomic import atomic_file
from .columns import name_key
from .formats import open_raw
from .labels import LabelParser, true_labels
from .options import ReadOptions
from .rows import PICKED, Dataset, read_rows
from .source import MISSING_MARKS, NumberedFields, RawTable, cell_text, get_cell
from .table import Record
from .writers import (
    OutputFormat,
    Row,
    choose_format,
    excel_cells,
    make_way,
    to_json,
    write_csv,
    write_table,
)

GUESS = "model_guess"
Picked = Literal["suggested", "random", "searched", "input"]
_COLUMNS = ReadOptions(
    text_columns=("text",), label_column="label", header_rows=1, real_labels=MISSING_MARKS
)
_OWN_COLUMNS = ["row", PICKED]
"""A CSV file that we write needs these, or its escaped formulas would not be read back."""
_LOCK_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    """A row of the sheet.

    Attributes:
        labels: None while the row waits for its answer.
        guess: What the model said before that answer.
    """

    record: Record
    labels: list[str] | None
    guess: str


@dataclass(frozen=True)
class Answer:
    """A text's new `labels`, in place of the `previous` ones that the person saw."""

    text: int
    labels: list[str] | None
    previous: list[str] | None
    picked: Picked
    guess: str


class Sheet:
    """The sheet at `path`, for rows of `data`. It need not exist yet.

    Threads and processes may share it: each change takes a lock and starts from what is on disk.

    Args:
        options: Those of the input.
        names: Labels that the user has named, whose spelling is kept.

    Attributes:
        table: The file as it was last read, or None if there is none.
        texts: The texts of `data`, and after them those that only the sheet has.
        entries: The sheet's rows by the numbers of their texts. It is replaced, and never changed.
    """

    def __init__(
        self, path: Path, data: Dataset, options: ReadOptions, names: Sequence[str] = ()
    ) -> None:
        self.path = path
        self.table: Dataset | None = None
        self.texts = [row.text for row in data.rows]
        self.entries: dict[int, Entry] = {}
        self._data, self._options, self._names = data, options, names
        self._kind = choose_format(path)
        self._parse = LabelParser(options, [], "label")
        self._content = b""
        self._thread_lock = threading.RLock()
        self.refresh()

    @property
    def labels(self) -> list[str]:
        """The labels in use, and those that the user has named."""
        used = self.table.labels if self.table else []
        return list(dict.fromkeys(match_labels([*used, *self._names], ()).values()))

    def refresh(self) -> None:
        """Read the file again if it has changed. Refuse to go on if it is gone."""
        with self._thread_lock:
            content = self.path.read_bytes() if self.path.is_file() else b""
            if self._content and not content:
                raise TMNError(
                    f"{self.path} has been moved, deleted or emptied, so nothing was written. "
                    "Put it back, or start again with its new name."
                )
            if content != self._content:
                self.table = read_sheet(self.path, self._options)
                self.entries = self._match_entries(self.table) if self.table else {}
                self._content = content

    def add(self, rows: Mapping[int, Row], choices: Sequence[str]) -> list[int]:
        """Append `new_row`s by the numbers of their texts, and return those that were not there.

        Args:
            choices: The drop-down list of a new workbook.
        """
        with self._changing():
            added = [text for text in rows if text not in self.entries]
            self._write([rows[text] for text in added], {}, choices)
        return added

    def save(self, answers: Iterable[Answer]) -> list[int]:
        """Write `answers` to disk, except for texts that have been answered otherwise meanwhile.

        Returns:
            The numbers of those texts.
        """
        latest = {answer.text: answer for answer in answers}
        rows, edits, conflicts = [], {}, []
        with self._changing():
            given = (label for answer in latest.values() for label in answer.labels or ())
            spelled = match_labels(given, self.labels)
            for text, answer in latest.items():
                entry = self.entries.get(text)
                current = entry.labels if entry else None
                labels = answer.labels and list(dict.fromkeys(spelled[k] for k in answer.labels))
                cell = self._format_labels(labels)
                if not (same_labels(current, answer.previous) or same_labels(current, labels)):
                    conflicts.append(text)
                elif entry is None:
                    self._check_in_input(text)
                    rows.append(new_row(self._data, text, answer.picked, answer.guess, cell))
                elif answer.guess and current is None and not entry.guess:
                    edits[entry.record.line] = {"label": cell, GUESS: answer.guess}
                else:
                    edits[entry.record.line] = {"label": cell}
            self._write(rows, edits, self.labels)
        return conflicts

    def missing_input_labels(self) -> list[Answer]:
        """List the labels that the input has and the sheet lacks, as answers to `save`."""
        answered = {text for text, entry in self.entries.items() if entry.labels is not None}
        return [
            Answer(text, row.labels, None, "input", "")
            for text, row in enumerate(self._data.rows)
            if row.cats and text not in answered
        ]

    def rename(self, old: str, new: str) -> None:
        """Give the label `old` the name `new`. If a label has that name, the two are merged."""

        def renamed(labels: Sequence[str]) -> list[str]:
            return list(dict.fromkeys(new if label_key(k) == label_key(old) else k for k in labels))

        edits: dict[int, dict[str, str]] = defaultdict(dict)
        with self._changing():
            for entry in self.entries.values():
                line, guesses = entry.record.line, entry.guess.split("|")
                if entry.labels and renamed(entry.labels) != entry.labels:
                    edits[line]["label"] = self._format_labels(renamed(entry.labels))
                if renamed(guesses) != guesses:
                    edits[line][GUESS] = "|".join(renamed(guesses))
            self._write([], edits, [])
            self._names = renamed(self._names)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._thread_lock:
            self.refresh()  # Or the lock would make a folder that has been moved away anew.
            with _lock_file(self.path):
                self.refresh()
                yield
                self.refresh()

    def _write(self, rows: Sequence[Row], edits: Mapping[int, Row], choices: Sequence[str]) -> None:
        if self.table is not None and (rows or edits):
            update_sheet(self.path, self._kind, rows, edits)
        elif rows:
            first_columns = list(rows[0])[: len(self._data.text_columns)]
            wrapped = ["text"] if "row" in first_columns else first_columns
            write_table(rows, self.path, self._kind, {"label": choices}, wrapped)

    def _check_in_input(self, text: int) -> None:
        if text >= len(self._data.rows):
            raise TMNError(f"This row has been deleted from {self.path}. Reload the page.")

    def _match_entries(self, table: Dataset) -> dict[int, Entry]:
        """Number the table's rows by their texts. A text that the input lacks joins `texts`."""
        spare_numbers = defaultdict(list)
        for number in range(len(self._data.rows), len(self.texts)):
            spare_numbers[self.texts[number]].append(number)
        cells = [self._parse(record.label) for record in table.records]
        spelled = match_labels((k for cell in cells for k in true_labels(cell)), table.labels)
        entries = {}
        for record, cell, found in zip(
            table.records, cells, find_rows(table, self._data), strict=True
        ):
            if found is None and not spare_numbers[record.text]:
                spare_numbers[record.text].append(len(self.texts))
                self.texts.append(record.text)
            number = spare_numbers[record.text].pop(0) if found is None else found
            labels = None if cell is None else [spelled[label] for label in true_labels(cell)]
            entries[number] = Entry(record, labels, cell_text(record.fields.get(GUESS)))
        return entries

    def _format_labels(self, labels: list[str] | None) -> str:
        """Make a cell that is read back as these labels: plain if that will do, or a JSON list."""
        plain = (self._options.label_separator or "|").join(labels or [])
        try:
            return plain if self._parse(plain) == labels else to_json(labels)
        except ValueError:
            return to_json(labels)


def same_labels(first: Sequence[str] | None, second: Sequence[str] | None) -> bool:
    """Compare two answers, whatever their order and spelling. None is no answer."""
    if first is None or second is None:
        return first is second
    return set(map(label_key, first)) == set(map(label_key, second))


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """Keep other runs from writing a file, under any of its names, until the block ends."""
    real = path.resolve()
    if real.is_file() and real.stat().st_nlink > 1:
        raise TMNError(
            f"{path} is a hard link, and its other name would not get the change. Work on a copy "
            "of it, or use a symbolic link."
        )
    for name in (path, real):
        for marker in (f"~${name.name}", f".~lock.{name.name}#"):  # Excel's and LibreOffice's.
            if name.with_name(marker).exists():
                raise TMNError(
                    f"{path} is locked by another program, which would save over the change. "
                    f"Close it there, or delete {marker} if it is closed."
                )
    lock = FileLock(real.with_name(f".{real.name}.lock"), _LOCK_SECONDS, mode=0o666)
    try:
        lock.acquire()
    except Timeout:
        raise TMNError(f"Another run is still writing {path}. Try again when it is done.") from None
    except OSError as error:
        raise TMNError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    try:
        yield
    finally:
        lock.release()


def sheet_row(data: Dataset, index: int, ours: dict[str, Any]) -> dict[str, Any]:
    """Lay out a row of `data`: `row`, `text` and `ours`, then the input's other columns."""
    record = data.records[index]
    first = {"row": record.number, "text": record.text, **ours}
    repeated = {"label": record.label, "text": record.text}
    others = {
        key: value
        for key, value in record.fields.items()
        if key not in repeated or cell_text(value).strip() != cell_text(repeated[key]).strip()
    }
    return first | make_way(others, first)


def new_row(
    data: Dataset, index: int, picked: Picked, guess: str | None, label: str = ""
) -> dict[str, Any]:
    """Lay out a row to label. A title and a body come first, and the joined `text` then last.

    Args:
        guess: The `model_guess`, or None to leave that column out.
    """
    guessed = {} if guess is None else {GUESS: guess}
    ours = {"label": label, **guessed, PICKED: picked}
    row = sheet_row(data, index, ours)
    if not data.has_title or any(name in ("row", "text", *ours) for name in data.text_columns):
        return row
    parts = {name: get_cell(data.records[index].fields, name) for name in data.text_columns}
    text = row.pop("text")
    return {**parts, **ours, **row, "text": text}


def read_sheet(path: Path, options: ReadOptions) -> Dataset | None:
    """Read the sheet at `path`. Returns None if there is no file yet, or an empty one.

    Args:
        options: Those of the input. Only what they say about labels applies to the sheet.
    """
    if not (path.is_file() and path.stat().st_size):
        return None
    try:
        return read_rows(path, with_label_options(_COLUMNS, options), require_labels=False)
    except TMNError as error:
        raise TMNError(
            f"{path} exists, and was left as it is, since it cannot be read as a sheet with the "
            f"columns 'text' and 'label'. Mend it, or name another output. ({error})"
        ) from None


def with_label_options(options: ReadOptions, of_input: ReadOptions) -> ReadOptions:
    """Add to a sheet's `options` what those of the input say about labels."""
    return replace(
        options,
        label_separator=of_input.label_separator,
        missing_labels=of_input.missing_labels,
        real_labels=(*options.real_labels, *of_input.real_labels),
    )


def find_rows(sheet: Dataset, data: Dataset) -> list[int | None]:
    """Find the row of `data` that each of the sheet's rows was made from, if there is one.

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


def update_sheet(
    path: Path, kind: OutputFormat, rows: Sequence[Row], edits: Mapping[int, Row] = {}
) -> None:
    """Append `rows` to the table at `path`, and any columns that it lacks.

    Args:
        edits: New cells for the rows that start in these lines.
    """
    with open_raw(path, _COLUMNS) as (_, raw, _):
        old = list(raw.rows)
    if raw.columns is None:  # JSONL and Parquet have no grid to keep.
        edited = [row | dict(edits.get(line, {})) for line, row in old if row]
        write_table([*edited, *rows], path, kind)
        return

    # Notes in the margin make a row wider than the header.
    old_columns = max([raw.columns, *(list(row) for _, row in old)], key=len)
    wanted = list(dict.fromkeys(key for row in (*rows, *edits.values()) for key in row))
    own_columns = _OWN_COLUMNS if raw.sheet is None else []
    columns, places = _place_columns(old_columns, list(dict.fromkeys(wanted + own_columns)))
    header_line = raw.top[-1][0]
    filled_lines = [line for line, row in old if any(map(cell_text, row.values()))]
    last_line = max(filled_lines, default=header_line)

    # A cell that is None stays as it is.
    changes: dict[int, list[Any]] = {}
    for line, row in [*edits.items(), *enumerate(rows, last_line + 1)]:
        by_place = {places[key]: value for key, value in row.items()}
        changes[line] = [by_place.get(place) for place in range(len(columns))]
    changes[header_line] = [*[None] * len(old_columns), *columns[len(old_columns) :]]
    for name in own_columns:
        changes[header_line][places[name]] = name

    with atomic_file(path) as target:
        if raw.sheet is None:
            _write_changed_csv(target, raw, [row for row in old if row[0] <= last_line], changes)
            return
        from .workbook import Worksheet

        if not zipfile.is_zipfile(path):
            raise TMNError(f"Cannot add rows to {path}. Save it as .xlsx, or as CSV.")
        with zipfile.ZipFile(path) as book, target.open("wb") as file:
            sheet = Worksheet(book, raw.sheet)
            sheet.set_cells({line: _fit_excel(columns, changes[line], line) for line in changes})
            written = columns[: 1 + max(places.values())]
            text_column = 1 + _place_columns(columns, ["text"])[1]["text"]
            sheet.grow_ranges(header_line, last_line + len(rows), written, text_column)
            sheet.save(file)


def _place_columns(old: Sequence[str], wanted: Sequence[str]) -> tuple[list[str], dict[str, int]]:
    """Find each `wanted` column among the `old`, in any letter case, or else add it at the end.

    Returns:
        All columns, and the place of each wanted one.
    """
    columns, places = list(old), {}
    keys = [name_key(column) for column in old]
    for name in wanted:
        if name in old:
            places[name] = old.index(name)
        elif name in keys:
            places[name] = keys.index(name)
        else:
            places[name] = len(columns)
            columns.append(name)
    return columns, places


def _write_changed_csv(
    target: Path, raw: RawTable, old: Sequence[NumberedFields], changes: Mapping[int, list[Any]]
) -> None:
    lines: dict[int, list[Any]] = dict(raw.top)
    lines |= {line: list(row.values()) for line, row in old}
    for line, cells in changes.items():
        pairs = zip_longest(cells, lines.get(line, ()))
        lines[line] = [kept if new is None else new for new, kept in pairs]
    with target.open("wb") as file:
        write_csv(lines.values(), file, delimiter=raw.delimiter or ",")


def _fit_excel(columns: Sequence[str], cells: Sequence[Any], line: int) -> list[Any]:
    """Convert cells to what Excel can hold. A "" stays, since it empties its cell."""
    fitted = excel_cells(columns, cells, line - 1)
    return ["" if cell == "" else fit for cell, fit in zip(cells, fitted, strict=True)]
