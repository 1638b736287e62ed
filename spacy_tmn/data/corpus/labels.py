"""From a cell to its labels, and from many spellings of a label to one."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ...runtime.labels import label_key
from ..options import ReadOptions
from ..readers.cells import cell_text

# What a row says: its true labels, or spaCy's `cats`, or nothing.
Annotation = list[str] | dict[str, float] | None
USUAL_MISSING_MARKS = {
    "nan",
    "none",
    "null",
    "nil",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "\\n",
    "-1",
    "-",
    "?",
}
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?+\d*+|[Tt]rue|[Ff]alse"""
# NumPy puts no commas between the items. "(1)" and "{}" are no lists.
_LIST = re.compile(rf"(?:\[|[({{](?=['\"]))\s*(?:(?:{_ITEM})[\s,]*+)*[])}}]")


def true_labels(annotation: Annotation) -> list[str]:
    if isinstance(annotation, dict):
        return [label for label, value in annotation.items() if value >= 0.5]
    return annotation or []


class LabelParser:
    """Interprets the label cells of one file.

    Args:
        options: For the separator, and the marks of a missing label.
        sample: The file's first cells. [0, 1] alone could be two labels or one of two.

    Attributes:
        by_position: Whether lists hold a value for each label, and not the labels' names.
    """

    def __init__(self, options: ReadOptions, sample: Iterable[Any]) -> None:
        self.separator = options.label_separator
        self.missing = set(map(label_key, options.missing_labels))
        lists = [cell for cell in map(_read_literal, sample) if isinstance(cell, list) and cell]
        self.by_position = len(set(map(len, lists))) == 1 and all(map(_are_scores, lists))

    def __call__(self, cell: Any) -> Annotation:
        """Raises ValueError, with the remedy, for a cell that holds no labels."""
        cell = _read_literal(cell)
        is_list = isinstance(cell, list)
        if is_list and _are_scores(cell) and (self.by_position or sorted(cell) != [0, 1]):
            cell = dict(enumerate(cell))
        if isinstance(cell, dict):
            # Parquet gives every row every key, with null where the row had none.
            known = {cell_text(label): value for label, value in cell.items() if value is not None}
            return {label: _parse_score(label, value) for label, value in known.items()} or None
        if is_list and any(isinstance(value, dict | list) for value in cell):
            raise ValueError(
                "a label must be a string or a number. Name another column with --label-column."
            )
        labels = list(map(cell_text, cell)) if is_list else self._split(cell_text(cell))
        labels = [label for label in labels if label.strip()]
        kept = [
            label for label in labels if not (self.missing and label_key(label) in self.missing)
        ]
        return kept if kept or (is_list and not labels) else None

    def _split(self, text: str) -> list[str]:
        if not self.separator:
            return [text]
        inside = re.sub(r"^\[([^][]*)\]$", r"\1", text.strip())
        return [part.strip() for part in inside.split(self.separator)]


def _read_literal(cell: Any) -> Any:
    """A list or a dict as Python, NumPy or JSON prints one. Any other cell stays as it is."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{", "(")):
        return cell
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if _LIST.fullmatch(cell.strip()):
            return list(map(_read_item, re.findall(_ITEM, cell)))
        if isinstance(value := ast.literal_eval(cell), dict):
            return value
    return cell


def _read_item(item: str) -> Any:
    return ast.literal_eval(item) if item[0] in "'TF" or item[-1] == "." else json.loads(item)


def _are_scores(values: list[Any]) -> bool:
    return len(values) > 1 and all(isinstance(v, int | float) and 0 <= v <= 1 for v in values)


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
