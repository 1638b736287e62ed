"""Any supported file as a stream of records. Every command reads through here."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import TMNError
from ..options import DEFAULT_OPTIONS, ReadOptions
from . import columns as choose
from .cells import RawTable, cell_text, get_cell, peek
from .columns import FLAGS, STANDARD_LABELS, find_column, name_key
from .docbin import read_shards
from .formats import read_raw
from .source import Source, error_at

MAX_TEXT_CHARS = 1_000_000  # spaCy's own limit, `nlp.max_length`.


@dataclass(frozen=True, slots=True)
class Record:
    """One row of a file.

    Attributes:
        text: The text columns, joined. Empty for a blank row.
        fields: All of the row's columns, as the file has them.
        line: The line that the row starts on, or its number in a format without lines.
        label: The label's cell, not yet interpreted. None if there is none.
        number: The row's place among the data rows, from 1.
    """

    text: str
    fields: dict[str, Any]
    line: int
    label: Any = None
    number: int = 0


class Table:
    """An open file, to be iterated once.

    Attributes:
        name: What messages call the file.
        columns: The columns' names. In JSON, a late row may have more in its `fields`.
        text_columns: The columns that make up each record's text.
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
    ) -> None:
        self.name = name
        self.notes = notes
        first, self._rows = peek(raw.rows)
        self._sample = [fields for _, fields in first]
        self._is_keyed = raw.columns is None
        self.columns = raw.columns or list(dict.fromkeys(k for row in self._sample for k in row))
        self._is_one_hot = False
        self._unseen: str | None = None  # A label column that only a later row can show.
        # These stand if the first rows are all blank.
        self.text_columns = list(options.text_columns or ["text"])
        self._label_columns = [options.label_column or "label"] if labelled else []
        if self.columns:
            self.text_columns = self._choose_text(options)
            notes.append(f"text: {_quote(self.text_columns, ' + ')}")
        if self.columns and labelled:
            self._label_columns = self._choose_label(options, guess_labels)
            if found := [column for column in self._label_columns if column in self.columns]:
                notes.append(f"labels: {_quote(found)}")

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
            yield Record(text, fields, line, label, number)
        if self._unseen:
            raise self._ask(f"there is no column '{self._unseen}'", "--label-column")

    def unchecked(self) -> Iterator[Record]:
        """The records without labels, and with texts of any length, for a caller that cuts them."""
        return (Record(self._join_text(fields, line), fields, line) for line, fields in self._rows)

    def error(self, problem: str, line: int | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def _get_label(self, fields: dict[str, Any]) -> Any:
        cells = {column: get_cell(fields, column) for column in self._label_columns}
        if not self._is_one_hot:
            return next((cell for cell in cells.values() if cell not in (None, "", {})), None)
        marks = {column: cell_text(cell).strip().lower() for column, cell in cells.items()}
        return (
            {c: FLAGS.get(m or "0", m) for c, m in marks.items()} if any(marks.values()) else None
        )

    def _join_text(self, fields: dict[str, Any], line: int) -> str:
        cells = [get_cell(fields, column) for column in self.text_columns]
        if any(isinstance(cell, dict) for cell in cells):
            raise self.error("the text is an object. Name another column with --text-column.", line)
        text = " ".join(filter(None, (cell_text(cell).strip() for cell in cells)))
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _choose_text(self, options: ReadOptions) -> list[str]:
        if options.text_columns:
            return [self.find(name, "--text-column") for name in options.text_columns]
        label = find_column(options.label_column or "", self.columns)
        columns = [column for column in self._distinct_columns() if column != label]
        # Label Studio keeps a row's own columns in an object.
        inner = [row["data"] for row in self._sample if isinstance(row.get("data"), dict)]
        if inner and "annotations" in columns:
            keys = list(dict.fromkeys(key for row in inner for key in row))
            if chosen := choose.guess_text(keys, inner):
                return [f"data.{key}" for key in chosen]
        if chosen := choose.guess_text(columns, self._sample):
            return chosen
        raise self._ask("cannot tell which column holds the text", "--text-column")

    def _choose_label(self, options: ReadOptions, guess: bool) -> list[str]:
        if (wanted := options.label_column) is not None:
            self._is_one_hot = "," in wanted and not find_column(wanted, self.columns)
            if self._is_keyed and not (self._is_one_hot or find_column(wanted, self.columns)):
                self._unseen = wanted
                return [wanted]
            names = wanted.split(",") if self._is_one_hot else [wanted]
            return [self.find(name, "--label-column") for name in names]
        columns = [c for c in self._distinct_columns() if c not in self.text_columns]
        if flags := choose.one_hot_columns(columns, self._sample):
            self._is_one_hot = True
            return flags if guess else []
        found = choose.labels_by_name(columns)
        if guess and not found:
            found = choose.labels_by_content(columns, self._sample)
        if self._is_keyed and all(name_key(column) in STANDARD_LABELS for column in found):
            # The first labelled row may come after the sample, and rows may differ in style.
            spelled = {name_key(column): column for column in found}
            return [spelled.get(name, name) for name in STANDARD_LABELS]
        if len(found) > 1 and guess:
            raise self._ask("cannot tell which column holds the labels", "--label-column")
        return found if len(found) == 1 else []

    def _distinct_columns(self) -> list[str]:
        """The columns, with keys that differ only in case from row to row counted once."""
        if not self._is_keyed:
            return self.columns
        return list({name_key(column): column for column in reversed(self.columns)}.values())[::-1]

    def find(self, wanted: str, flag: str) -> str:
        """The column that a user has named with a `flag`."""
        column = find_column(wanted, self.columns)
        if column is None and all(get_cell(row, wanted) is None for row in self._sample):
            raise self._ask(f"there is no column '{wanted}'", flag)
        return column or wanted

    def _ask(self, problem: str, flag: str) -> TMNError:
        return self.error(
            f"{problem}. The columns are {_quote(self.columns)}. Give {flag} a name or a number."
        )


@contextmanager
def open_table(
    source: str | Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    labelled: bool,
    guess_labels: bool = True,
) -> Iterator[Table]:
    """Open a file, a folder of .spacy files, or "-" for standard input.

    The table yields a record for every row, blank ones too, in order and in bounded memory.
    With `labelled=False`, no label column is looked for. With `guess_labels=False`, for a
    file that may have none, only a column with a telling name is taken.
    """
    with ExitStack() as stack:
        if str(source) != "-" and Path(source).is_dir():
            name, notes = str(source), ["format: folder of spaCy DocBins"]
            raw = read_shards(Path(source))
        else:
            opened = Source(source, stack)
            name, notes = opened.name, opened.notes
            raw = read_raw(opened, options, labelled=labelled and guess_labels)
        yield Table(name, raw, notes, options, labelled=labelled, guess_labels=guess_labels)


def _quote(columns: list[str], separator: str = ", ") -> str:
    shown = separator.join(f"'{column[:40]}'" for column in columns[:50])
    return shown + (", ..." if len(columns) > 50 else "")
