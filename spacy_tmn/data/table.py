"""Read any file or folder as a stream of records. Every command reads through here."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..errors import TMNError, warn
from ..runtime.features import value_key
from ..runtime.text import join_cells
from .columns import (
    FLAGS,
    KNOWN_NAMES,
    STANDARD_LABELS,
    find_columns,
    find_parts,
    guess_text,
    labels_by_content,
    labels_by_name,
    name_key,
    one_hot_columns,
)
from .formats import open_raw
from .options import DEFAULT_OPTIONS, ReadOptions
from .source import RawTable, cell_text, error_at, get_cell, parse_objects, peek

MAX_TEXT_CHARS = 1_000_000  # spaCy's own limit, `nlp.max_length`.
TABLE_SUFFIXES = (
    *(".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".spacy"),
    *(".xlsx", ".xls", ".ods", ".mbox", ".eml"),
)


@dataclass(slots=True)
class Record:
    """One row of a file.

    Attributes:
        text: The text columns, joined. Empty for a blank row.
        fields: All of the row's columns, as the file has them.
        line: The line that the row starts on, or its number in a format without lines.
        label: The label's cell as it stands, or None. Columns of one name give a tuple of cells.
        number: The row's place among the data rows, from 1.
        file: The file that it is from, if a folder is being read.
        features: Its values in the feature columns.
    """

    text: str
    fields: dict[str, Any]
    line: int
    label: Any = None
    number: int = 0
    file: str = ""
    features: dict[str, str] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """What follows the word "line" in a message."""
        return f"{self.line} of {self.file}" if self.file else str(self.line)


class Table:
    """An open file, to be iterated once.

    Args:
        like: An earlier file of the same folder, whose choice of columns holds where it can.

    Attributes:
        name: What messages call the file.
        columns: The columns' names. In JSON, a late row may have more in its `fields`.
        text_columns: The columns that make up each record's text.
        label_columns: The columns in which a record's label is looked for.
        feature_columns: Each feature's column in this file.
        notes: What was detected or chosen, for the user to check.
    """

    def __init__(
        self,
        name: str,
        raw: RawTable,
        notes: list[str],
        options: ReadOptions,
        *,
        labelled: bool,
        guess_labels: bool,
        may_lack_labels: bool,
        like: "Table | None" = None,
    ) -> None:
        self.name = name
        self._may_lack_labels = may_lack_labels
        self.notes = notes
        first, self._rows = peek(raw.rows)
        self._sample = [fields for _, fields in first]
        self.has_rows = any(cell_text(cell) for row in self._sample for cell in row.values())
        self._is_keyed = raw.columns is None
        self.columns = raw.columns or list(dict.fromkeys(k for row in self._sample for k in row))
        self._names = {name_key(column) for column in self.columns}
        self._is_one_hot = self._is_repeated = False
        self._unseen: str | None = None  # A label column that no JSON row has had so far.
        # These defaults are used if the first rows are all blank.
        self.text_columns = list(options.text_columns or ["text"])
        self.label_columns = [options.label_column or "label"] if labelled else []
        self.feature_columns: dict[str, str] = {}
        if not self.columns:
            return
        self.feature_columns = self._choose_features(options)
        if like:
            options = replace(options, usual_columns=tuple(like.text_columns))
        self.text_columns = self._choose_text(options, raw.text_columns)
        self._refuse_printed_objects()
        notes.append(f"text: {quote(self.text_columns, ' + ')}")
        if not labelled:
            return
        if like and like.label_columns and set(like.label_columns) <= set(self.columns):
            self.label_columns, self._is_one_hot = like.label_columns, like._is_one_hot
        else:
            guess_labels = guess_labels and not raw.text_columns
            self.label_columns = self._choose_label(options, guess_labels)
        self._is_repeated = len(self.label_columns) > 1 and self._have_one_name(self.label_columns)

    def __iter__(self) -> Iterator[Record]:
        for number, (line, fields) in enumerate(self._rows, 1):
            label = self._get_label(fields)
            self._unseen = self._unseen if label is None else None
            text = self._join_text(fields, line)
            if len(text) > MAX_TEXT_CHARS:
                raise self.error(
                    f"this text has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}. "
                    "Split it into paragraphs, or look for a quote that is not closed.",
                    line,
                )
            yield Record(text, fields, line, label, number, features=self._get_features(fields))
        if self._unseen:
            raise self._ask(f"there is no column '{self._unseen}'", "--label-column")

    def unchecked(self) -> Iterator[Record]:
        """Read the records without labels or a limit on length, for a caller that cuts texts."""
        for line, fields in self._rows:
            record = Record(self._join_text(fields, line), fields, line)
            if self.feature_columns:
                record.features = self._get_features(fields)
            yield record

    def is_header(self, record: Record) -> bool:
        """Tell whether a row is another header, as when one table is pasted below another."""
        first = get_cell(record.fields, self.text_columns[0])
        if not isinstance(first, str) or first.strip().casefold() not in self._names:
            return False
        cells = {c: name_key(cell_text(cell)) for c, cell in record.fields.items()}
        used = [c for c in (*self.text_columns, *self.label_columns) if c in cells]
        is_in_place = all(cells[column] in ("", name_key(column)) for column in used)
        if not is_in_place and len(used) > 1 and set(map(name_key, used)) <= set(cells.values()):
            problem = "this second header has its columns in another order. Line them up."
            raise self.error(problem, record.line)
        return is_in_place and len(self._names.intersection(cells.values())) > 1

    def error(self, problem: str, line: int | str | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def _get_label(self, fields: dict[str, Any]) -> Any:
        cells = {column: get_cell(fields, column) for column in self.label_columns}
        if self._is_repeated:
            return tuple(cells.values())
        if not self._is_one_hot:
            return next((cell for cell in cells.values() if cell not in (None, "", {})), None)
        marks = {column: cell_text(cell).strip().lower() for column, cell in cells.items()}
        if not any(marks.values()):
            return None
        return {column: FLAGS.get(mark or "0", mark) for column, mark in marks.items()}

    def _get_features(self, fields: dict[str, Any]) -> dict[str, str]:
        return {name: value_key(get_cell(fields, c)) for name, c in self.feature_columns.items()}

    def _join_text(self, fields: dict[str, Any], line: int) -> str:
        cells = []
        for column in self.text_columns:
            cell = fields.get(column)
            if not (isinstance(cell, str) and cell.isascii()):
                if objects := _objects_in(cell := get_cell(fields, column)):
                    raise self._ask_for_key(column, objects, line)
                cell = cell_text(cell)
            cells.append(cell)
        return join_cells(cells)

    def _refuse_printed_objects(self) -> None:
        """Refuse a column of CSV in which every cell is a list of objects, such as messages."""
        for column in self.text_columns:
            cells = list(filter(None, (get_cell(row, column) for row in self._sample)))
            if cells and all(str(c)[0] == "[" and _objects_in(parse_objects(c)) for c in cells):
                raise self._ask_for_key(column, _objects_in(parse_objects(cells[0])))

    def _ask_for_key(
        self, column: str, objects: list[dict[str, Any]], line: int | None = None
    ) -> TMNError:
        keys = list(dict.fromkeys(key for item in objects for key in item))
        named = [key for key in keys if name_key(str(key)) in KNOWN_NAMES]
        key = max(named or keys, key=lambda key: len(str([item.get(key) for item in objects])))
        return self.error(
            f"'{column}' holds objects, and not text. Name the key that has the text, as in "
            f"--text-column {column}.{key}.",
            line,
        )

    def _choose_features(self, options: ReadOptions) -> dict[str, str]:
        found = {}
        for name in options.usual_features:
            columns = [column for column in self.columns if name_key(column) == name_key(name)]
            is_there = bool(columns) or any(get_cell(row, name) for row in self._sample)
            if is_there or self._is_keyed:  # In JSON, a late row may have it.
                found[name] = name if name in columns or not columns else columns[0]
            if self.has_rows and not is_there:
                warn(f"{self.name} has no column '{name}', so that evidence is missing.")
        for wanted in options.feature_columns:
            if (column := self.find(wanted, "--feature-column")[0]) not in found.values():
                found[column] = column
        return found

    def _choose_text(self, options: ReadOptions, fixed: list[str] | None) -> list[str]:
        if options.text_columns:
            return [c for name in options.text_columns for c in self.find(name, "--text-column")]
        usual = [find_columns(name, self.columns) for name in options.usual_columns]
        if usual and all(usual):
            return list(dict.fromkeys(column for found in usual for column in found))
        if fixed:
            return fixed
        labels = find_columns(options.label_column or "", self.columns)
        columns = [column for column in self._distinct_columns(options) if column not in labels]
        # Label Studio keeps a row's own columns in an object.
        inner = [row["data"] for row in self._sample if isinstance(row.get("data"), dict)]
        if inner and "annotations" in columns:
            keys = list(dict.fromkeys(key for row in inner for key in row))
            if chosen := guess_text(keys, inner):
                return [f"data.{key}" for key in chosen]
        if chosen := guess_text(columns, self._sample):
            return find_parts(chosen, columns, self._sample)
        if not self.has_rows:
            return self.columns[:1]
        if len(self._sample) == 1 and self.columns[0] == "column_1":
            raise self.error(
                "there are no rows below the first. If that is data, use --text-column with the "
                "number of its text."
            )
        raise self._ask("cannot tell which column holds the text", "--text-column")

    def _choose_label(self, options: ReadOptions, guess: bool) -> list[str]:
        if (wanted := options.label_column) is not None:
            self._is_one_hot = "," in wanted and not find_columns(wanted, self.columns)
            if self._is_keyed and not (self._is_one_hot or find_columns(wanted, self.columns)):
                self._unseen = wanted
                return [wanted]
            names = wanted.split(",") if self._is_one_hot else [wanted]
            return [c for name in names for c in self.find(name, "--label-column")]
        columns = [c for c in self._distinct_columns(options) if c not in self.text_columns]
        if flags := one_hot_columns(columns, self._sample):
            self._is_one_hot = True
            return flags if guess else []
        found = labels_by_name(columns)
        if guess and not found:
            found = labels_by_content(columns, self._sample)
        if self._is_keyed and all(name_key(column) in STANDARD_LABELS for column in found):
            # The first labelled row may come after the sample, and rows may differ in style.
            spelled = {name_key(column): column for column in found}
            return [spelled.get(name, name) for name in STANDARD_LABELS]
        if not found or self._have_one_name(found):
            return found
        if guess and self.has_rows:
            problem = "cannot tell which column holds the labels"
            raise self._ask(problem, "--label-column", self._may_lack_labels)
        return []

    def _have_one_name(self, columns: list[str]) -> bool:
        return find_columns(columns[0], columns) == columns

    def _distinct_columns(self, options: ReadOptions) -> list[str]:
        """List the columns but parents and features. Keys that differ only in case count once."""
        parents = find_columns(options.parent_column or "", self.columns)
        others = [*parents, *self.feature_columns.values()]
        columns = [column for column in self.columns if column not in others]
        if not self._is_keyed:
            return columns
        return list({name_key(column): column for column in reversed(columns)}.values())[::-1]

    def find(self, wanted: str, flag: str) -> list[str]:
        """Find the columns that a user has named as `wanted`. The error names the `flag`."""
        columns = find_columns(wanted, self.columns)
        if not columns and all(get_cell(row, wanted) is None for row in self._sample):
            raise self._ask(f"there is no column '{wanted}'", flag)
        return columns or [wanted]

    def _ask(self, problem: str, flag: str, may_ignore: bool = False) -> TMNError:
        remedy = f"Give {flag} a name or a number"
        if may_ignore:
            remedy += ", or use --ignore-labels"
        return self.error(f"{problem}. The columns are {quote(self.columns)}. {remedy}.")


class Folder:
    """The files of a folder, read as one `Table`. Each may have its own format and header.

    The attributes are those of the first file that has rows.
    """

    def __init__(self, name: str, tables: Iterator[Table]) -> None:
        self.name, self._tables = name, tables
        for first in tables:
            if first.has_rows:
                break
        self._first, self._wanted = first, dict[str, str]()
        self.columns, self.notes = first.columns, first.notes
        self.text_columns, self.label_columns = first.text_columns, first.label_columns
        self.feature_columns = first.feature_columns
        self._by_name: dict[str, Table] = {}

    def __iter__(self) -> Iterator[Record]:
        return self._read(Table.__iter__)

    def unchecked(self) -> Iterator[Record]:
        return self._read(Table.unchecked)

    def is_header(self, record: Record) -> bool:
        return self._by_name[record.file].is_header(record)

    def error(self, problem: str, line: int | str | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def find(self, wanted: str, flag: str) -> list[str]:
        """Find columns as `Table.find` does. Every further file must have them too."""
        columns = self._first.find(wanted, flag)
        self._wanted |= dict.fromkeys(columns, flag)
        return columns

    def _read(self, read: Callable[[Table], Iterator[Record]]) -> Iterator[Record]:
        numbers = count(1)
        for table in chain([self._first], self._tables):
            if not table.has_rows:
                continue
            for column, flag in self._wanted.items():
                table.find(column, flag)
            self.notes += [note for note in table.notes if note not in self.notes]
            self._by_name[table.name] = table
            for record in read(table):
                yield replace(record, number=next(numbers), file=table.name)
            table._sample.clear()


def list_files(source: str | Path) -> list[str]:
    """List the tables anywhere under a folder, in the order of their paths, or a file itself."""
    folder = Path(source)
    if str(source) == "-" or not folder.is_dir():
        return [os.fspath(source)]
    if is_corpus(folder):
        problem = f"this folder holds several splits. Name one, such as {folder / 'test.spacy'}."
        raise error_at(str(folder), problem)
    files: list[str] = []
    others: list[str] = []
    for path in sorted(folder.rglob("*")):
        # Spark and its kin keep their own records under names such as _SUCCESS.
        is_hidden = any(
            part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts
        )
        if not is_hidden and not path.is_dir():
            is_table = path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
            (files if is_table else others).append(str(path))
    endings = ", ".join(TABLE_SUFFIXES)
    if not files:
        raise TMNError(f"The folder {folder} has no file that ends in {endings}. Name a file.")
    if others:
        warn(f"Left out {len(others)} file(s), such as {others[0]}, that do not end in {endings}.")
    return files


def is_corpus(path: str | Path) -> bool:
    """Tell whether `convert` wrote a folder."""
    return (Path(path) / "corpus.json").is_file()


@contextmanager
def open_table(
    source: str | Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    labelled: bool,
    guess_labels: bool = True,
    may_lack_labels: bool = False,
) -> Iterator[Table | Folder]:
    """Open a file, a folder of files, or "-" for standard input.

    The table yields a record for every row, blank ones too, in order and in bounded memory.

    Args:
        labelled: Whether to look for a column of labels.
        guess_labels: Whether a column may be taken for labels by its values, whatever its name.
        may_lack_labels: Whether the command takes --ignore-labels, which messages then name.
    """
    settings = {"labelled": labelled, "guess_labels": guess_labels}
    settings["may_lack_labels"] = may_lack_labels

    def open_each(files: Sequence[str | Path]) -> Generator[Table, None, None]:
        first = None
        for file in files:
            with open_raw(file, options, labelled=labelled and guess_labels) as (name, raw, notes):
                table = Table(name, raw, notes, options, like=first, **settings)
                first = first or (table if table.has_rows else None)
                yield table

    is_folder = str(source) != "-" and Path(source).is_dir()
    with closing(open_each(list_files(source) if is_folder else [source])) as tables:
        yield Folder(str(source), tables) if is_folder else next(tables)


def _objects_in(cell: Any) -> list[dict[str, Any]]:
    if isinstance(cell, list):
        return [found for item in cell for found in _objects_in(item)]
    return [cell] if isinstance(cell, dict) and cell else []


def quote(columns: list[str], separator: str = ", ") -> str:
    shown = separator.join(f"'{column[:40]}'" for column in columns[:50])
    return shown + (", ..." if len(columns) > 50 else "")
