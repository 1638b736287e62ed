"""The labels of training data: gold `cats` as an array, and their names as texts."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import regex

from ..errors import TMNError
from ..runtime.labels import Cats, is_labelled, label_key
from ..runtime.vectors import Floats

_MAX_TOTAL = 1.01
"""Single-label cats may add up to this, which allows for rounding."""
_WORD = regex.compile(r"[\p{Lo}\p{M}]+|\p{Lu}{2,}(?!\p{Ll})|\p{L}[\p{Ll}\p{M}]+")
"""Two letters or more, or one of a script without case. A capital starts a new word."""
_BREAK = regex.compile(r"[\s_./:-]+|(?<=\p{Ll})(?=\p{Lu})")


def true_labels(cats: Cats) -> tuple[str, ...]:
    return tuple(label for label, value in cats.items() if value)


class LabelColumns:
    """Checks the `cats` of one text after another, and collects them as an array.

    Args:
        first: Labels whose order and spelling are settled. Others follow them, sorted.
        multi_label: Whether a text can have any number of labels.
        others: Labels that need no row.
    """

    def __init__(
        self, first: Iterable[str], *, multi_label: bool, others: Iterable[str] = ()
    ) -> None:
        self.multi_label = multi_label
        self._labels = list(dict.fromkeys(first))
        self._n_first, self._others = len(self._labels), others
        self._columns = {label: column for column, label in enumerate(self._labels)}
        self._first_keys = {label_key(label): column for label, column in self._columns.items()}
        self._cells, self._values, self._n_cells = array("i"), array("f"), array("i")

    def add(self, text: str, cats: Cats) -> None:
        """Check a text's `cats`, and keep its known values."""
        if not all(isinstance(p, int | float | np.number) and 0 <= p <= 1 for p in cats.values()):
            raise TMNError(f"The cats of {text[:60]!r} must be numbers from 0 to 1: {cats}")
        total = 1.0 if self.multi_label else sum(cats.values())
        if total > _MAX_TOTAL:
            raise TMNError(
                f"The text {text[:60]!r} has several labels ({list(true_labels(cats))}), and "
                "textcat_tmn gives one label a text. Use the component textcat_tmn_multilabel "
                "(--multi-label)."
            )
        columns = list(map(self._column, cats))
        cells = []
        if is_labelled(cats, multi_label=self.multi_label):
            for column, value in zip(columns, cats.values(), strict=True):
                if value or self.multi_label:
                    cells.append((column, value / total))
        self._cells.extend(column for column, _ in cells)
        self._values.extend(value for _, value in cells)
        self._n_cells.append(len(cells))

    def finish(self) -> tuple[list[str], Floats]:
        """Return the labels, and the (texts, labels) values. An unknown value is NaN."""
        spelled = set(map(label_key, self._labels))
        for label in self._others:
            if label_key(label) not in spelled:
                self._column(label)
        labels = self._labels[: self._n_first] + sorted(self._labels[self._n_first :])
        places = np.argsort([self._columns[label] for label in labels])
        n_cells = np.asarray(self._n_cells)
        gold = np.full((len(n_cells), len(labels)), np.nan, np.float32)
        if not self.multi_label:
            gold[n_cells > 0] = 0
        rows = np.arange(len(gold)).repeat(n_cells)
        columns = places[np.asarray(self._cells)]
        gold[rows, columns] = self._values
        return labels, gold

    def _column(self, label: str) -> int:
        if label not in self._columns:
            self._columns[label] = self._first_keys.get(label_key(label), len(self._labels))
            if self._columns[label] == len(self._labels):
                self._labels.append(label)
        return self._columns[label]


def label_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[tuple[int, str]]:
    """Pair each label's number with its name in words, and again with any description.

    A code says nothing: "3" and "L17" have no word, and "class_1" has those of "class_2".
    Among labels that are mostly words, one such as "w2" is taken to be a word too. Where some
    labels have two texts, one that stands alone comes twice, so that its label is no rarer.
    """
    words = [" ".join(_WORD.findall(label)) for label in labels]
    counts = Counter(words)
    is_worded = [bool(text) and counts[text] == 1 for text in words]
    among_words = 2 * sum(is_worded) > len(labels)
    named = [
        (n, _BREAK.sub(" ", label).strip())
        for n, label in enumerate(labels)
        if is_worded[n] or (among_words and any(map(str.isalpha, label)))
    ]
    described = [(n, descriptions.get(label, "").strip()) for n, label in enumerate(labels)]
    texts = named + [(n, text) for n, text in described if text]
    n_texts = Counter(n for n, _ in texts)
    return [(n, text) for n, text in texts if n_texts[n] < max(n_texts.values())] + texts
