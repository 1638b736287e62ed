"""Parse label cells and `--label-names` files, and merge the spellings of a label."""

import ast
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import TMNError, abridge
from ..runtime.labels import label_key
from .columns import MAX_TITLE_ROWS, name_key
from .formats import open_raw
from .options import ReadOptions
from .source import cell_text, get_cell, is_missing_mark, parse_objects

# What a row says about its labels: a list of the true ones, spaCy's `cats`, or nothing.
Annotation = list[str] | dict[str, float] | None
_WORDS_FOR_MISSING = {"na", "none", "nil"}
_SCALES = ({"-1", "1"}, {"-1", "0", "1"}, {"-2", "-1", "0", "1", "2"})
"""Sets of labels in which -1 is a grade."""
_WORD_GAP = re.compile(r"(?<=[^\W\d_])[\s_./&-]+(?=[^\W\d_])|(?<=\w)[.,;:!]$")
_LONG_WORD = re.compile(r"[^\W\d_]{5,}")
_MAX_COMPARED_CHARS = 100
_N_PLACES = 3
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?+\d*+|[Tt]rue|[Ff]alse"""
# NumPy puts no commas between the items. "(1)" and "{}" are no lists.
_LIST = re.compile(rf"(?:\[|[({{](?=['\"]))\s*(?:(?:{_ITEM})[\s,]*+)*[])}}]")

_LABEL_COLUMNS = (
    *("label", "labels", "label_name", "label name", "name", "names", "category", "categories"),
    *("class", "classes", "intent", "topic", "tag", "text"),
)
_DESCRIPTION_COLUMNS = ("description", "descriptions", "definition", "meaning")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")


def true_labels(annotation: Annotation) -> list[str]:
    if isinstance(annotation, dict):
        return [label for label, value in annotation.items() if value >= 0.5]
    return annotation or []


class LabelParser:
    """Interprets the label cells of one file.

    Args:
        options: For the separator, and the marks of a missing label.
        sample: The file's first cells. They show whether [0, 1] lists the labels "0" and "1",
            or says that the second of two labels is true.
        column: The labels' column, for messages.

    Attributes:
        by_position: Whether lists hold a value for each label, and not the labels' names.
    """

    def __init__(self, options: ReadOptions, sample: Iterable[Any], column: str) -> None:
        self.column = column
        self.separator = options.label_separator
        self.missing = set(map(label_key, options.missing_labels))
        lists = [cell for cell in map(_read_literal, sample) if isinstance(cell, list) and cell]
        self.by_position = len(set(map(len, lists))) == 1 and all(map(_are_scores, lists))

    def __call__(self, cell: Any) -> Annotation:
        """Parse a cell's labels. Raises ValueError, with the remedy, if it cannot hold labels."""
        if isinstance(cell, tuple):
            return [label for part in cell for label in true_labels(self(part))] or None
        cell = _read_literal(cell)
        if isinstance(cell, dict) and len(cell) == 1 and _are_names(*cell.values()):
            (cell,) = cell.values()  # Such as {"choices": ["a", "b"]}.
        is_list = isinstance(cell, list)
        if is_list and _are_scores(cell) and (self.by_position or sorted(cell) != [0, 1]):
            cell = dict(enumerate(cell))
        if isinstance(cell, dict):
            # Parquet gives every row every key, with null where the row had none.
            known = {cell_text(label): value for label, value in cell.items() if value is not None}
            if bad := [label for label in known if not _is_score(label, known[label])]:
                raise ValueError(
                    f"'{bad[0]}' has the value {known[bad[0]]!r:.40}, and no number from 0 to 1. "
                    + self._advise(known)
                )
            return {label: float(value) for label, value in known.items()} or None
        if is_list and (nested := [value for value in cell if isinstance(value, dict | list)]):
            raise ValueError(f"a label must be a string or a number. {self._advise(nested[0])}")
        labels = list(map(cell_text, cell)) if is_list else self._split(cell_text(cell))
        labels = [label for label in labels if label.strip()]
        kept = [
            label for label in labels if not (self.missing and label_key(label) in self.missing)
        ]
        return kept if kept or (is_list and not labels) else None

    def _advise(self, value: Any) -> str:
        """Advise the user, whose label is an object, to name the key that holds its name."""
        keys = [k for k in value if isinstance(value[k], str)] if isinstance(value, dict) else []
        if not keys:
            return "Mend it, or name another column with --label-column."
        key = next((key for key in keys if key in ("name", "label")), keys[0])
        return (
            f"If the label is its '{key}', use --label-column {self.column}.{key}. "
            "If this row is part of the header, use --header-rows."
        )

    def _split(self, text: str) -> list[str]:
        if not self.separator:
            return [text]
        inside = re.sub(r"^\[([^][]*)\]$", r"\1", text.strip())
        return [part.strip() for part in inside.split(self.separator)]


def _read_literal(cell: Any) -> Any:
    """Parse a list or a dict as Python, NumPy or JSON prints one. Any other cell stays as it is."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{", "(")):
        return cell
    if _LIST.fullmatch(cell.strip()):
        with suppress(ValueError, SyntaxError):
            return list(map(_read_item, re.findall(_ITEM, cell)))
    return parse_objects(cell)


def _read_item(item: str) -> Any:
    return ast.literal_eval(item) if item[0] in "'TF" or item[-1] == "." else json.loads(item)


def _are_scores(values: list[Any]) -> bool:
    return len(values) > 1 and all(isinstance(v, int | float) and 0 <= v <= 1 for v in values)


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_score(label: str, value: Any) -> bool:
    with suppress(TypeError, ValueError, OverflowError):
        return bool(label.strip()) and 0 <= float(value) <= 1
    return False


class MissingMarks:
    """Finds cells such as "NaN" of which the user has not said whether they are labels."""

    def __init__(self, options: ReadOptions) -> None:
        self._missing = set(map(label_key, options.missing_labels))
        self._settled = self._missing | set(map(label_key, options.real_labels))
        self._counts: Counter[str] = Counter()
        self._places: dict[str, str] = {}

    def read(self, cell: Any, place: str) -> str:
        """Return a cell's text, or "" if it is known to be missing. Count it if it may be."""
        text = cell_text(cell).strip()
        if is_missing_mark(text) and label_key(text) not in self._settled:
            self._counts[text] += 1
            self._places.setdefault(text, place)
        return "" if label_key(text) in self._missing else text

    def ask(self, name: str, labels: Iterable[str]) -> None:
        """Stop if any cell was in doubt, given all `labels` of the file called `name`."""
        keys = set(map(label_key, labels))
        is_scale = keys in _SCALES
        marks = [
            mark
            for mark, n_cells in self._counts.most_common()
            if not (is_scale and label_key(mark) == "-1")
            # A program that writes "NA" for a gap would do so more than once.
            and (n_cells > 1 or label_key(mark) not in _WORDS_FOR_MISSING)
        ]
        if marks:
            found = abridge(
                f"'{mark}' ({self._counts[mark]:,} times from line {self._places[mark]})"
                for mark in marks
            )
            missing = " ".join(f"--missing-label='{mark}'" for mark in marks)
            real = missing.replace("--missing-label", "--real-label")
            raise TMNError(
                f"{name}: is {found} a label, or does it stand for an empty cell? "
                f"Use {missing} if it is empty, or {real} if it is a label."
            )


def find_similar(labels: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Find pairs of labels that differ only by a typo in a long word, or in their separators."""
    seen: dict[str, str] = {}
    for label in labels:
        key = label_key(label)
        # Two spellings that are one slip apart become the same when a letter is left out.
        words = _LONG_WORD.finditer(key) if len(key) <= _MAX_COMPARED_CHARS else ()
        forms = [key, *(key[:n] + key[n + 1 :] for word in words for n in range(*word.span()))]
        forms = [_WORD_GAP.sub("", form) for form in forms]
        if other := next((seen[form] for form in forms if form in seen), None):
            yield other, label
        seen |= dict.fromkeys(forms, label)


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
        """Map each key to its commonest spelling."""
        return {key: counts.most_common(1)[0][0].strip() for key, counts in self._counts.items()}

    def merged(self) -> dict[str, str]:
        """Map each rarer spelling to the commonest."""
        names = self.names()
        return {label: names[key] for label, key in self._keys.items() if label != names[key]}


class Parents:
    """Collects the parent of each label, row by row."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}
        self._places: dict[str, dict[str, list[str]]] = {}

    def add(self, annotation: Annotation, parent: str, place: str) -> None:
        """Note a row's `parent`, which may be empty. Messages call the row by its `place`."""
        for label in true_labels(annotation) if parent else ():
            spelled = self._spellings.setdefault(label_key(parent), parent)
            places = self._places.setdefault(label_key(label), {}).setdefault(spelled, [])
            if len(places) <= _N_PLACES:
                places.append(place)

    def settle(self, labels: list[str]) -> dict[str, str]:
        """Return the parent of each label that has one. Raises TMNError if a label has several."""
        found = {label: self._places.get(label_key(label), {}) for label in labels}
        for label, parents in found.items():
            if len(parents) > 1:
                where = (f"'{p}' ({abridge(places, _N_PLACES)})" for p, places in parents.items())
                raise TMNError(
                    f"The label '{label}' has {len(parents)} parents: {abridge(where)}. Give it "
                    "one, or give the labels under different parents different names."
                )
        return {label: next(iter(parents)) for label, parents in found.items() if parents}


def read_label_names(path: str | Path) -> dict[str, str]:
    """Read each label with its description, if any. Those of a repeated label are joined."""
    found: dict[str, tuple[str, list[str]]] = {}
    for label, description, _ in _read_rows(path):
        if label:
            found.setdefault(label_key(label), (label, []))[1].append(description)
        elif description:
            raise TMNError(f"{path}: the description '{description[:60]}' has no label. Add one.")
    if not found:
        raise TMNError(f"{path} names no label. Write one label a line.")
    return {label: " ".join(filter(None, texts)) for label, texts in found.values()}


def read_label_shares(path: str | Path) -> dict[str, float]:
    """Read how common the labels are thought to be, from the filled cells of the column `share`.

    They may be fractions, percentages or counts. If some are left out, they must not be counts.
    """
    rows, shares = _read_rows(path), {}
    for label, _, cell in (row for row in rows if row[2]):
        number = re.fullmatch(r"(\d*[.,]?\d+(?:[eE]-?\d+)?) ?(%?)", cell)
        if not number:
            raise TMNError(f"{path}: the share of '{label}' is '{cell}'. Write it as 0.25 or 25%.")
        shares[label] = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    total, n_left_out = sum(shares.values()), len({row[0] for row in rows} - set(shares))
    if shares and not total:
        raise TMNError(f"{path}: all shares are 0. Fill them in, or delete the column.")
    if n_left_out and total >= 1:
        raise TMNError(
            f"{path}: the shares add up to {total:g}, which leaves nothing for the labels that "
            "have none. Give every label a share, or write the shares as 0.25 or 25%."
        )
    return {label: share / (1 if n_left_out else total) for label, share in shares.items()}


def read_word_list(path: str | Path) -> list[str]:
    """Read the words of a file such as that of `--stop-words`, in lower case."""
    cells = (cell for row in _read_cells(path) for cell in row)
    return sorted({word for cell in cells for word in re.split(r"[\s,;]+", cell.lower()) if word})


def _read_rows(path: str | Path) -> list[tuple[str, str, str]]:
    """Read each row's label, description and share. Without a header, there is no share."""
    rows, label, description, share = _read_cells(path), 0, 1, None
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        names = list(map(name_key, row))
        labels = [names.index(name) for name in _LABEL_COLUMNS if name in names]
        described = [names.index(name) for name in _DESCRIPTION_COLUMNS if name in names]
        is_first = not any(sum(map(bool, above)) >= sum(map(bool, row)) for above in rows[:at])
        if is_first and (labels or (described and described[0] > 0)):
            rows, label = rows[at + 1 :], [*labels, 0][0]
            others = [n for n in range(label + 1, len(names)) if names[n] not in ("id", "share")]
            description = [*described, *others, len(names)][0]
            share = names.index("share") if "share" in names else None
            break
    return [
        (
            row[label],
            "".join(row[description : description + 1]),
            "" if share is None else row[share],
        )
        for row in rows
    ]


def _read_cells(path: str | Path) -> list[list[str]]:
    """Read all rows, the header too. A text file is a table only if it has tabs or a header."""

    def read(options: ReadOptions) -> list[list[str]]:
        with open_raw(path, options) as (_, raw, _):
            rows = [fields for _, fields in raw.rows]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[cell_text(get_cell(row, c)).strip() for c in columns] for row in rows]
        return [row for row in [columns] * (raw.columns is None) + cells if any(row)]

    if Path(os.fspath(path).lower().removesuffix(".gz")).suffix not in _TABLE_SUFFIXES:
        lines = read(ReadOptions(format="lines"))
        first = (
            [name_key(cell.strip(' "')) for cell in re.split("[,;|]", lines[0][0])] if lines else []
        )
        if any("\t" in line for (line,) in lines):
            return read(ReadOptions(format="tsv", header=False))
        if len(first) < 2 or set(first).isdisjoint(_LABEL_COLUMNS + _DESCRIPTION_COLUMNS):
            return lines
    return read(ReadOptions(header=False))
