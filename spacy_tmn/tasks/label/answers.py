"""The labelling page's answers. The sheet is their only store, and is read after every change."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...data.corpus.labels import LabelParser, true_labels
from ...data.corpus.rows import PICKED, Dataset, is_random
from ...data.options import ReadOptions
from ...data.readers.cells import cell_text
from ...data.readers.table import Record
from ...data.sheet import GUESS, Picked, find_rows, new_row, read_sheet, start_sheet, update_sheet
from ...data.writers import choose_format, to_json
from ...errors import TMNError
from ...evaluation.intervals import share_interval
from ...runtime.labels import label_key, match_labels

_LEAST_CHECKED = 10
"""No accuracy is shown for fewer random rows than this."""
_LEAST_FOR_TREND = 36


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


class AnswerSheet:
    """A sheet with rows of `data`. Threads may share it.

    Args:
        options: Those of the input.
        names: The labels that the user has named.

    Attributes:
        texts: The texts of `data`, and after them those that only the sheet has.
        entries: The sheet's rows by the numbers of their texts. It is replaced, and never changed.
    """

    def __init__(
        self, path: Path, data: Dataset, options: ReadOptions, names: Sequence[str]
    ) -> None:
        self.path, self.texts = path, [row.text for row in data.rows]
        self.entries: dict[int, Entry] = {}
        self._data, self._options, self._names = data, options, names
        self._kind, self._parse = choose_format(path), LabelParser(options, [], "label")
        self._lock = threading.Lock()
        self._read()

    def save(self, answers: Sequence[Answer]) -> None:
        """Write all the `answers` or none. When this returns, they are on disk."""
        with self._changing():
            rows, edits = [], {}
            known = [*(k for e in self.entries.values() for k in e.labels or ()), *self._names]
            for answer in {answer.text: answer for answer in answers}.values():
                entry, labels = self.entries.get(answer.text), answer.labels
                labels = labels and list(dict.fromkeys(match_labels(labels, known).values()))
                now = entry.labels if entry else None
                if _keys(now) not in (_keys(answer.previous), _keys(labels)):
                    raise TMNError(
                        f"This text has been labelled {' and '.join(now or ['anew'])} elsewhere, "
                        "and that was kept. To change it, find it under Review."
                    )
                if entry is None:
                    cell = self._cell(labels)
                    rows.append(new_row(self._data, answer.text, answer.picked, answer.guess, cell))
                else:
                    edits[entry.record.line] = {"label": self._cell(labels)}
                    if answer.guess and now is None and not entry.guess:
                        edits[entry.record.line][GUESS] = answer.guess
            if self._content:
                update_sheet(self.path, self._kind, rows, edits)
            elif rows:
                start_sheet(rows, self.path, self._kind, self._names, self._data)

    def rename(self, old: str, new: str) -> None:
        """Give the label `old` the name `new`. If a label has that name, the two are merged."""

        def renamed(labels: Sequence[str]) -> list[str]:
            return list(dict.fromkeys(new if label_key(k) == label_key(old) else k for k in labels))

        with self._changing():
            edits: dict[int, dict[str, str]] = {}
            for entry in self.entries.values():
                line, guesses = entry.record.line, entry.guess.split("|")
                if entry.labels and renamed(entry.labels) != entry.labels:
                    edits[line] = {"label": self._cell(renamed(entry.labels))}
                if renamed(guesses) != guesses:
                    edits.setdefault(line, {})[GUESS] = "|".join(renamed(guesses))
            if edits:
                update_sheet(self.path, self._kind, [], edits)

    def picked(self, text: int, default: Picked) -> str:
        entry = self.entries.get(text)
        return (entry and cell_text(entry.record.fields.get(PICKED))) or default

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            if self._read_bytes() != self._content:
                self._read()
                raise TMNError(
                    f"{self.path} was changed by another program, so nothing was written. It has "
                    "been read again, and you can try again."
                )
            yield
            self._read()

    def _read_bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self) -> None:
        content, sheet = self._read_bytes(), read_sheet(self.path, self._options)
        records, numbers = (sheet.records, find_rows(sheet, self._data)) if sheet else ([], [])
        spare: dict[str, list[int]] = {}
        for number in range(len(self._data.rows), len(self.texts)):
            spare.setdefault(self.texts[number], []).append(number)
        entries, known = {}, sheet.labels if sheet else []
        cells = [self._parse(record.label) for record in records]
        spelled = match_labels((k for cell in cells for k in true_labels(cell)), known)
        for record, cell, found in zip(records, cells, numbers, strict=True):
            if found is None and not spare.get(record.text):
                spare[record.text] = [len(self.texts)]
                self.texts.append(record.text)
            labels = None if cell is None else [spelled[label] for label in true_labels(cell)]
            entry = Entry(record, labels, cell_text(record.fields.get(GUESS)))
            entries[spare[record.text].pop(0) if found is None else found] = entry
        self._content, self.entries = content, entries

    def _cell(self, labels: list[str] | None) -> str:
        """A cell that is read back as these labels: plain if that will do, and else a JSON list."""
        plain = (self._options.label_separator or "|").join(labels or [])
        try:
            return plain if self._parse(plain) == labels else to_json(labels)
        except ValueError:
            return to_json(labels)


def _keys(labels: Sequence[str] | None) -> set[str] | None:
    return None if labels is None else set(map(label_key, labels))


def estimate_accuracy(entries: Mapping[int, Entry]) -> dict[str, Any] | None:
    """How often the guess was right for the later half of the random rows, if they are enough.

    It is `rising` if the last third is better than the middle third by a standard error.
    With few rows that is None, unless the rise is plain already.
    """
    right = [
        _keys(entry.labels) in (_keys([entry.guess]), _keys(entry.guess.split("|")))
        for entry in entries.values()
        if entry.labels is not None and entry.guess and is_random(entry.record)
    ]
    if len(right) < _LEAST_CHECKED:
        return None
    later, third = right[-max(_LEAST_CHECKED, len(right) // 2) :], len(right) // 3
    share, gain = sum(later) / len(later), sum(right[-third:]) - sum(right[-2 * third : -third])
    is_rising = gain > (2 * third * share * (1 - share)) ** 0.5
    return {
        "accuracy": share,
        "interval": share_interval(sum(later), len(later)),
        "n_texts": len(later),
        "rising": is_rising if is_rising or len(right) >= _LEAST_FOR_TREND else None,
    }
