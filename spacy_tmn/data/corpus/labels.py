"""From a cell to its labels, and from many spellings of a label to one."""

import ast
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..readers.cells import cell_text

# What a row says: its true labels, or spaCy's `cats`, or nothing.
Annotation = list[str] | dict[str, float] | None


def label_key(label: str) -> str:
    """What two spellings of one label have in common."""
    return unicodedata.normalize("NFC", label.strip().casefold().replace("\xa0", " "))


def match_labels(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each label to its spelling in `known`, or to itself if it is not there."""
    known = list(known)
    spellings = {label_key(label): label for label in known}
    return {
        label: label if label in known else spellings.get(label_key(label), label)
        for label in labels
    }


def true_labels(annotation: Annotation) -> list[str]:
    if isinstance(annotation, dict):
        return [label for label, value in annotation.items() if value >= 0.5]
    return annotation or []


def parse_labels(cell: Any, separator: str | None) -> Annotation:
    """Interpret a label cell. Raises ValueError, with the remedy, if that is not possible."""
    if isinstance(cell, dict):
        # Parquet gives every row every key, with null where the row had none.
        known = {cell_text(label): value for label, value in cell.items() if value is not None}
        return {label: _parse_score(label, value) for label, value in known.items()} or None
    if separator and isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            cell, separator = list(ast.literal_eval(cell)), None  # As pandas saves a list.
    is_list = isinstance(cell, list | tuple)
    values = cell if is_list else [cell]
    if any(isinstance(value, dict | list) for value in values):
        raise ValueError(
            "a label must be a string or a number. Name another column with --label-column."
        )
    labels = [cell_text(value) for value in values]
    if separator:
        labels = [part.strip() for label in labels for part in label.split(separator)]
    labels = [label for label in labels if label.strip()]
    return labels if labels or is_list else None


def _parse_score(label: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if label.strip() and 0 <= float(value) <= 1:
            return float(value)
    raise ValueError(
        f"the label '{label}' has the value {value!r}. Give each label a name and a number "
        "from 0 to 1, or name another column with --label-column."
    )


class Spellings:
    """Counts how labels are spelled, so that the commonest spelling can stand for the rest."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = {}
        self._keys: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, label: str) -> str:
        """Count a spelling, and return its key."""
        if label not in self._keys:
            self._keys[label] = label_key(label)
            self._counts.setdefault(self._keys[label], Counter())
        self._counts[self._keys[label]][label] += 1
        return self._keys[label]

    def names(self) -> dict[str, str]:
        """The chosen spelling for each key."""
        return {key: counts.most_common(1)[0][0].strip() for key, counts in self._counts.items()}

    def merged(self) -> dict[str, str]:
        """The chosen spelling for each spelling that differs from it."""
        names = self.names()
        return {label: names[key] for label, key in self._keys.items() if label != names[key]}
