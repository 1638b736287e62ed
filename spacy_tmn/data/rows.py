"""Turn a table's records into labelled rows, and check their labels."""

import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy

from ..errors import TMNError, abridge, warn
from ..runtime.labels import label_key, match_labels
from .columns import STANDARD_LABELS, find_columns, name_key
from .labels import Annotation, LabelParser, MissingMarks, Parents, find_similar
from .options import DEFAULT_OPTIONS, HashtagRecipe, ReadOptions
from .source import cell_text, get_cell, peek
from .store import BLANK, Indices, Row, RowStore, Summary
from .table import Folder, Record, Table, open_table, quote

PICKED = "picked"
"""The column in which a sheet says how each row was chosen."""
MAX_LABELS = 10_000
_MAX_RARE_LABELS = 2000
"""A file with more labels than this, and few rows for each, is taken to have ids as labels."""
_SIGNS = re.compile(r"[^\w\s]+|[\n\t]")
Entry = tuple[Record, Annotation]


@dataclass(frozen=True)
class Dataset:
    """A file's rows that have text, in order."""

    rows: list[Row]
    labels: list[str]
    multi_label: bool
    summary: Summary
    records: list[Record]
    """For each row, what the file has in it."""
    text_columns: list[str]

    @property
    def has_title(self) -> bool:
        """Whether each text's first line is its title."""
        return len(self.text_columns) > 1

    def column(self, wanted: str, flag: str) -> list[str]:
        """Return each row's cell in a column that a user has named. The error names the `flag`."""
        names = list(dict.fromkeys(name for record in self.records for name in record.fields))
        column = [*find_columns(wanted, names), wanted][0]
        cells = [get_cell(record.fields, column) for record in self.records]
        if column not in names and all(cell is None for cell in cells):
            raise TMNError(
                f"{self.summary.name}: there is no column '{wanted}'. The columns are "
                f"{quote(names)}. Give {flag} a name or a number."
            )
        return [cell_text(cell).strip() for cell in cells]

    def respelled(self, known: Iterable[str]) -> "Dataset":
        """Copy the rows, with labels spelled as a model's are where only case or spaces differ."""
        names = match_labels(self.labels, known)
        rows = [
            replace(r, cats={names[label]: p for label, p in r.cats.items()}) for r in self.rows
        ]
        return replace(self, rows=rows, labels=sorted(names.values()))


@dataclass(frozen=True)
class Part:
    """Where one file's rows lie in a store."""

    indices: Indices
    summary: Summary
    columns: list[str]
    text_columns: list[str]
    feature_columns: tuple[str, ...] = ()

    def no_labels(self) -> TMNError:
        if self.columns and not self.summary.skipped.keys() - {BLANK} and not len(self.indices):
            return TMNError(f"{self.summary.name}: there are no rows below the header.")
        if not len(self.indices):
            return TMNError(
                f"{self.summary.name}: there is no row with text. Check the file, or name the "
                "column that holds the text with --text-column."
            )
        columns = ", ".join(f"'{column}'" for column in self.columns)
        return TMNError(
            f"{self.summary.name}: no row has a label. The columns are {columns}. Add a column "
            "'label', name another with --label-column, or take labels from --hashtags."
        )


class RowReader:
    """Reads files into one store, so that they agree on their labels.

    Args:
        hashtags: The tags that are a model's labels. By default, the first file's commonest.
        several_hashtags: Whether to keep a text that has several of them.

    Attributes:
        records: If set to a list, it gets the record of each row that is stored.
        parents: Those of the labels so far, if the options name their column.
        random_rows: The stored rows that a sheet marks as drawn at random.
    """

    def __init__(self, *, hashtags: set[str] | None = None, several_hashtags: bool = False) -> None:
        self.store = RowStore()
        self._several_hashtags = several_hashtags
        self._hashtags = hashtags
        self.records: list[Record] | None = None
        self.parents = Parents()
        self.random_rows: list[int] = []

    def read(
        self,
        source: str | Path,
        options: ReadOptions,
        *,
        labelled: bool = True,
        guess_labels: bool = True,
        may_lack_labels: bool = False,
    ) -> Part:
        """Add a file's rows to the store. `open_table` explains the keywords."""
        labelled = labelled and not options.ignore_labels
        with open_table(
            source,
            options,
            labelled=labelled and options.hashtags is None,
            guess_labels=guess_labels,
            may_lack_labels=may_lack_labels,
        ) as table:
            summary = Summary(table.name, table.notes)
            column = _note_label_column(table, options, summary, may_lack_labels)
            marks = MissingMarks(options)
            entries = _entries(table, options, summary, labelled, column)
            entries = self._note_answers(entries, marks)
            if options.hashtags is not None:
                entries = self._from_hashtags(entries, options.hashtags, summary, labelled)
            if labelled and options.parent_column:
                column = table.find(options.parent_column, "--parent-column")[0]
                entries = self._note_parents(entries, column, marks)
            part = self.add(entries, summary, table.columns)
            marks.ask(table.name, self.store.labels)
            return replace(
                part, text_columns=table.text_columns, feature_columns=tuple(table.feature_columns)
            )

    def _note_answers(self, entries: Iterable[Entry], marks: MissingMarks) -> Iterator[Entry]:
        """Count the cells that may be missing, and make a rejected label a negative example."""
        for record, annotation in entries:
            if isinstance(annotation, list):
                for cell in record.label if isinstance(record.label, tuple) else [record.label]:
                    if not isinstance(cell, list):
                        marks.read(cell, record.place)
                if _answer(record) == "reject":
                    self.store.rejected.update(map(label_key, annotation))
                    annotation = dict.fromkeys(annotation, 0.0)
            yield record, annotation

    def _note_parents(
        self, entries: Iterable[Entry], column: str, marks: MissingMarks
    ) -> Iterator[Entry]:
        for record, annotation in entries:
            if annotation:
                parent = marks.read(get_cell(record.fields, column), record.place)
                self.parents.add(annotation, parent, f"line {record.place}")
            yield record, annotation

    def add(self, entries: Iterable[Entry], summary: Summary, columns: list[str]) -> Part:
        start, merged_before = len(self.store), self.store.spellings.merged()
        for record, annotation in entries:
            if is_random(record):
                self.random_rows.append(len(self.store))
            self.store.add(record.text, annotation, features=record.features)
            if self.records is not None:
                self.records.append(record)
            if len(self.store.spellings) > MAX_LABELS:
                raise TMNError(
                    f"{summary.name}, line {record.place}: there are over {MAX_LABELS:,} different "
                    f"labels. {summary.label_source} If cells hold several labels, split them "
                    "with --label-separator."
                )
        merged = self.store.spellings.merged()
        summary.merged = {old: new for old, new in merged.items() if old not in merged_before}
        return Part(numpy.arange(start, len(self.store)), summary, columns, [])

    def _from_hashtags(
        self, entries: Iterable[Entry], recipe: HashtagRecipe, summary: Summary, labelled: bool
    ) -> Iterator[Entry]:
        """Label rows by their hashtags. Choosing the tags takes a pass, so the rows are spooled."""
        with tempfile.TemporaryFile() as spool:
            n_rows = 0
            for record, _ in entries:
                pickle.dump(record, spool)
                n_rows += 1

            def records() -> Iterator[Record]:
                spool.seek(0)
                return (pickle.load(spool) for _ in range(n_rows))

            if self._hashtags is None:
                self._hashtags = recipe.choose(record.text for record in records())
                summary.notes.append(f"labels: the {len(self._hashtags)} most frequent hashtags")
            for record in records():
                text, tags = recipe.extract(record.text, self._hashtags)
                if not text:
                    summary.skip("nothing but hashtags", record.place)
                elif labelled and len(tags) > 1 and not self._several_hashtags:
                    summary.skip("several of the hashtags", record.place)
                else:
                    yield replace(record, text=text), tags if labelled and tags else None


def is_random(record: Record) -> bool:
    """Tell whether a sheet's row was drawn at random, and so stands for the file it is from."""
    return cell_text(record.fields.get(PICKED)).strip().lower() == "random"


def read_rows(
    source: str | Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    require_labels: bool = True,
    guess_labels: bool = False,
    hashtags: set[str] | None = None,
    several_hashtags: bool = False,
) -> Dataset:
    """Read a whole file into memory. `open_table` streams one.

    A file that lists only true labels gets 0.0 for the others; `cats` stay as they are.

    Args:
        require_labels: Whether a file without labels is an error.
        guess_labels: Whether a column may be taken for labels by its values, and not only by its
            name, although labels are not required.
        hashtags: As for `RowReader`, and so is `several_hashtags`.
    """
    reader = RowReader(hashtags=hashtags, several_hashtags=several_hashtags)
    reader.records = []
    part = reader.read(
        source,
        options,
        guess_labels=require_labels or guess_labels,
        may_lack_labels=not require_labels,
    )
    store, summary = reader.store, part.summary
    multi_label = store.is_multi_label
    store.summarize(summary, part.indices, multi_label)
    if require_labels and not summary.n_labelled:
        raise part.no_labels()
    warn_of_odd_labels(store.labels, options, summary)
    refuse_ids(store.labels, summary, _MAX_RARE_LABELS)
    rows = list(store.rows(part.indices, multi_label))
    return Dataset(rows, store.labels, multi_label, summary, reader.records, part.text_columns)


def _note_label_column(
    table: Table | Folder, options: ReadOptions, summary: Summary, may_lack_labels: bool
) -> str:
    """Tell the user which columns were taken for labels, and return the first of them."""
    found = [column for column in table.label_columns if column in table.columns]
    if options.label_column and not found:  # It is nested, or first occurs late.
        found = table.label_columns[:1]
    if not found:
        return "labels"
    remedy = "name another with --label-column"
    if may_lack_labels:
        remedy += ", or use --ignore-labels"
    summary.label_source = f"The labels are from the column {quote(found)}: if wrong, {remedy}."
    is_certain = options.label_column or name_key(found[0]) in STANDARD_LABELS
    summary.notes.append(
        f"labels: {quote(found)}" + ("" if is_certain else f" (if wrong, {remedy})")
    )
    return found[0]


def refuse_ids(labels: list[str], summary: Summary, limit: int) -> None:
    """Refuse over `limit` labels if they have under two rows each, as a column of ids would."""
    if len(labels) > max(limit, summary.n_labelled / 2):
        raise TMNError(
            f"{summary.name}: there are {len(labels):,} labels for {summary.n_labelled:,} rows. "
            f"{summary.label_source}"
        )


def warn_of_odd_labels(labels: list[str], options: ReadOptions, summary: Summary) -> None:
    """Warn of labels that may stand for several, or for another label."""
    name, counts = summary.name, summary.label_counts
    if pairs := list(find_similar(labels)):
        shown = (" and ".join(f"'{x}' ({counts[x]:,} rows)" for x in pair) for pair in pairs)
        warn(
            f"{name}: these were read as different labels: {abridge(shown)}. If they are the "
            "same, spell them alike."
        )
    if options.label_separator is None:
        _warn_of_unsplit_labels(labels, name)


def _warn_of_unsplit_labels(labels: list[str], name: str) -> None:
    """Warn if a label is made of other labels, as "a;b" is of "a" and "b"."""
    keys = set(map(label_key, labels))
    for label in labels:
        for separator in dict.fromkeys(_SIGNS.findall(label.strip("[]"))):
            parts = [label_key(part) for part in label.split(separator)]
            is_list = label[0] + label[-1] == "[]" and separator in ",;|"
            if is_list or (keys.issuperset(filter(None, parts)) and sum(map(bool, parts)) > 1):
                warn(
                    f"{name}: '{label}' was read as one label. If it is several, "
                    f"use --label-separator '{separator}'."
                )
                return


def _entries(
    table: Table | Folder, options: ReadOptions, summary: Summary, labelled: bool, column: str
) -> Iterator[Entry]:
    sample, records = peek(table)
    parser = LabelParser(options, [record.label for record in sample], column)
    if parser.by_position:
        summary.notes.append("labels: lists of 0 and 1, named by their position from 0")
    for record in records:
        if reason := _reason_to_skip(table, record, labelled):
            summary.skip(reason, record.place)
            continue
        try:
            annotation = parser(record.label)
        except ValueError as error:
            raise table.error(str(error), record.place) from None
        yield record, annotation


def _reason_to_skip(table: Table | Folder, record: Record, labelled: bool) -> str | None:
    fields = record.fields
    if not record.text:
        return "no text" if any(cell_text(cell).strip() for cell in fields.values()) else BLANK
    if table.is_header(record):
        return "repeated header"
    answer = _answer(record)
    # A rejected list of choices does not say which of them was wrong.
    is_wrong_list = answer == "reject" and not isinstance(record.label, str | int)
    if labelled and (answer == "ignore" or is_wrong_list):
        return f"answered '{answer}' in Prodigy"
    return None


def _answer(record: Record) -> Any:
    """Return a person's verdict on a row's label, such as "accept" or "reject", if it has one."""
    fields = record.fields
    return fields.get("answer") if "accept" in fields or "label" in fields else None


def decide_multi_label(store: RowStore, summary: Summary, asked: bool | None) -> bool:
    if store.n_several and asked is False:
        raise TMNError(
            f"{summary.name}: {store.n_several:,} row(s) have several labels. Keep one label in "
            "each row, or train a new model, without --init-from, with --multi-label."
        )
    if store.n_several and asked is None:
        summary.notes.append(f"multi-label, since {store.n_several:,} row(s) have several labels")
    if store.rejected and asked is None:
        summary.notes.append("multi-label, since labels are accepted or rejected one at a time")
    return store.is_multi_label if asked is None else asked


def check_labels(
    store: RowStore, main: Part, dev: Part | None, *, multi_label: bool, min_labels: int
) -> None:
    name, labels = main.summary.name, store.labels
    if not len(main.indices) or (min_labels > 0 and not (labels and main.summary.n_labelled)):
        raise main.no_labels()
    if dev and not dev.summary.n_labelled:
        raise dev.no_labels()
    # In multi-label data, one label is enough if some rows say that it is false.
    if len(labels) < min_labels and not (multi_label and store.has_negatives):
        other_way = "use --multi-label" if store.n_negative else "add rows with another label"
        raise TMNError(
            f"{name}: there is only the label {abridge(map(repr, labels))}, and a classifier "
            f"needs {min_labels}. {main.summary.label_source} Otherwise {other_way}."
        )
    true_sets = store.label_sets
    if multi_label and labels and not store.has_negatives and true_sets == [labels]:
        warn(
            f"{name}: no row has a false label, so the model will learn to say yes to all. Add "
            "rows to which a label does not apply."
        )
    if store.n_negative and not multi_label:
        warn(
            f"{name}: in {store.n_negative:,} row(s) every label is false. If a text can have "
            "no label, use --multi-label."
        )
    if len(labels) > max(20, main.summary.n_labelled / 2):
        warn(f"{name}: most labels have only one row. {main.summary.label_source}")
    elif dev is None and (lone := [k for k, n in main.summary.label_counts.items() if n == 1]):
        warn(
            f"{name}: there is only one row for {abridge(map(repr, lone))}. It goes to training, "
            "so such a label cannot be scored. Add rows, or check the spelling. "
            f"{main.summary.label_source}"
        )
    if multi_label and len(labels) > 1 and all(len(true) == 1 for true in true_sets):
        warn(
            f"{name}: every labelled row has exactly one label, and a multi-label model will "
            "give many texts none. Unless that is meant, leave out --multi-label."
        )


def warn_of_untrained_labels(store: RowStore, train: Indices, dev: Indices) -> None:
    if missing := sorted(store.count_labels(dev).keys() - store.count_labels(train).keys()):
        warn(
            f"Dev has labels that no training row has: {abridge(map(repr, missing))}. "
            "Check their spelling, or add training rows."
        )
