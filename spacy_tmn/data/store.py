"""Hold rows until all labels are known, and account for every row that was read.

A row's negatives, its labels' spelling and its split all depend on the rows after it.
"""

import marshal
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy
from numpy.typing import NDArray

from ..errors import abridge
from ..runtime.features import Features
from ..runtime.text import text_hash
from .labels import Annotation, Spellings, true_labels

BLANK = "blank"
"""The reason for skipping an empty row. Unlike the other reasons, it needs no warning."""
_SHOWN_LINES = 3

Indices = NDArray[numpy.int64]
UNLABELLED = -1
_BYTES_IN_MEMORY = 50_000_000
"""Further texts wait in a temporary file, and memory holds three integers for each."""


@dataclass
class Summary:
    """What became of a file's rows. Labelled, unlabelled and skipped add up to `n_rows`.

    Attributes:
        skipped: The number of rows left out, for each reason.
        merged: The spelling that was kept, for each that was not.
        n_duplicates: Rows whose text, apart from case and spacing, came before. They are kept.
        n_conflicts: Texts that have different labels in different rows.
        label_source: Which column the labels are from, and how to choose another or none.
    """

    name: str
    notes: list[str] = field(default_factory=list)
    n_labelled: int = 0
    n_unlabelled: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    label_counts: Counter[str] = field(default_factory=Counter)
    merged: dict[str, str] = field(default_factory=dict)
    n_duplicates: int = 0
    n_conflicts: int = 0
    label_source: str = ""
    _lines: dict[str, list[str]] = field(default_factory=dict, repr=False)

    @property
    def n_rows(self) -> int:
        return self.n_labelled + self.n_unlabelled + self.skipped.total()

    def skip(self, reason: str, line: str) -> None:
        self.skipped[reason] += 1
        if self.skipped[reason] <= _SHOWN_LINES + 1:
            self._lines.setdefault(reason, []).append(line)

    def account_for_rows(self) -> str:
        """Say how many rows there were of each kind, and why any were skipped."""
        lines = [
            f"{self.name}: {self.n_rows:,} rows, of which {self.n_labelled:,} labelled, "
            f"{self.n_unlabelled:,} unlabelled and {self.skipped.total():,} skipped"
        ]
        for reason, n in self.skipped.items():
            where = abridge(self._lines[reason], _SHOWN_LINES)
            lines.append(f"skipped, {reason}: {n:,} (line {where})")
        return "\n  ".join(lines)

    def __str__(self) -> str:
        lines = [self.account_for_rows(), *self.notes]
        if self.label_counts:
            counts = (f"'{label}' {n:,}" for label, n in self.label_counts.most_common())
            lines.append(f"{len(self.label_counts):,} label(s): {abridge(counts, 12)}")
        if self.merged:
            pairs = (f"'{old}' into '{new}'" for old, new in self.merged.items())
            lines.append(f"merged spellings: {abridge(pairs, 12)}")
        if self.n_duplicates:
            lines.append(f"rows that repeat an earlier text (kept): {self.n_duplicates:,}")
        if self.n_conflicts:
            lines.append(f"texts with conflicting labels (kept): {self.n_conflicts:,}")
        return "\n  ".join(lines)


@dataclass(frozen=True, slots=True)
class Row:
    """A text and what is known of its labels.

    Attributes:
        cats: As in `Doc.cats`: an absent label is unknown, so {} is an unlabelled row.
        is_synthetic: Whether `distill` has generated the text. The topic model skips it.
        features: Its values in the feature columns.
    """

    text: str
    cats: dict[str, float]
    is_synthetic: bool = False
    features: Features = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """The labels that are true of the text."""
        return true_labels(self.cats)


class RowStore:
    """The rows of one or more files that share their labels.

    Attributes:
        n_several: How many rows have several true labels.
        n_negative: How many rows give `cats` in which every label is false.
        has_negatives: Whether any row says or implies that some label is false.
        rejected: The keys of labels that are asked about one at a time, with a yes or a no. A row
            that lists other labels says nothing about these.
    """

    def __init__(self) -> None:
        self.spellings = Spellings()
        self.n_several = 0
        self.n_negative = 0
        self.has_negatives = False
        self.rejected: set[str] = set()
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])
        self._text_ids = array("q")
        self._set_ids = array("q")
        self._sets: dict[frozenset[str], int] = {}

    def __len__(self) -> int:
        return len(self._text_ids)

    @property
    def labels(self) -> list[str]:
        return sorted(self.spellings.names().values())

    @property
    def is_multi_label(self) -> bool:
        """Whether the rows show that each label is true or false on its own."""
        is_yes_or_no = self.n_negative and len(self.spellings) == 1
        return bool(self.n_several or self.rejected or is_yes_or_no)

    @property
    def label_sets(self) -> list[list[str]]:
        """The distinct sets of true labels, which `set_ids` indexes."""
        names = self.spellings.names()
        return [sorted(names[key] for key in keys) for keys in self._sets]

    @property
    def text_ids(self) -> Indices:
        """A number for each row, the same for texts that differ only in case and spacing."""
        return numpy.array(self._text_ids, dtype=numpy.int64)

    def set_ids(self, multi_label: bool) -> Indices:
        """Return, for each row, the index of its true labels in `label_sets`, or UNLABELLED.

        An empty list of labels says "none of them" only where labels are independent.
        """
        ids = numpy.array(self._set_ids, dtype=numpy.int64)
        listed_none = ids == UNLABELLED - 1
        if listed_none.any():
            ids[listed_none] = self._set_id([]) if multi_label else UNLABELLED
        return ids

    def add(
        self,
        text: str,
        annotation: Annotation,
        is_synthetic: bool = False,
        features: Features | None = None,
    ) -> None:
        if isinstance(annotation, dict):
            annotation = {self.spellings.add(name): value for name, value in annotation.items()}
            true = true_labels(annotation)
            # Two halves are one soft label, not two labels.
            self.n_several += len(true) > 1 and sum(annotation.values()) > 1.001
            self.n_negative += not any(annotation.values())
            self.has_negatives |= len(true) < len(annotation)
            set_id = self._set_id(true)
        elif annotation:
            annotation = list(dict.fromkeys(map(self.spellings.add, annotation)))
            self.n_several += len(annotation) > 1
            self.has_negatives |= len(self.spellings) > 1
            set_id = self._set_id(annotation)
        else:
            self.has_negatives |= annotation is not None
            set_id = UNLABELLED if annotation is None else UNLABELLED - 1
        self._text_ids.append(text_hash(text))
        self._set_ids.append(set_id)
        n_bytes = self._file.write(marshal.dumps((text, annotation, is_synthetic, features or {})))
        self._offsets.append(self._offsets[-1] + n_bytes)

    def rows(self, indices: Iterable[int], multi_label: bool) -> Iterator[Row]:
        """Build the rows at these positions. Call this after the last `add`."""
        names = self.spellings.names()
        implied = sorted(name for key, name in names.items() if key not in self.rejected)
        negatives = dict.fromkeys(implied, 0.0)
        # If no row has a false label, then `cats` list only the true ones.
        absent = negatives if multi_label and not self.has_negatives else {}
        for index in indices:
            start, end = self._offsets[index : index + 2]
            self._file.seek(start)
            text, annotation, is_synthetic, features = marshal.loads(self._file.read(end - start))
            cats = {}
            if isinstance(annotation, dict):
                cats = absent | {names[key]: value for key, value in annotation.items()}
            elif annotation or (annotation is not None and multi_label):
                cats = negatives | {names[key]: 1.0 for key in annotation}
            yield Row(text, cats, is_synthetic, features)

    def count_labels(self, indices: Indices) -> Counter[str]:
        ids, label_sets = self.set_ids(False)[indices], self.label_sets
        counts: Counter[str] = Counter()
        for set_id, n in enumerate(numpy.bincount(ids[ids != UNLABELLED]).tolist()):
            counts.update(dict.fromkeys(label_sets[set_id], n))
        return +counts

    def summarize(self, summary: Summary, indices: Indices, multi_label: bool) -> None:
        """Fill in the counts that are known only once every row is in."""
        set_ids, text_ids = self.set_ids(multi_label)[indices], self.text_ids[indices]
        labelled = set_ids != UNLABELLED
        summary.n_labelled = int(labelled.sum())
        summary.n_unlabelled = len(indices) - summary.n_labelled
        summary.label_counts = self.count_labels(indices)
        summary.n_duplicates = len(indices) - len(numpy.unique(text_ids))
        pairs = numpy.unique(numpy.stack([text_ids, set_ids], axis=1)[labelled], axis=0)
        summary.n_conflicts = int((numpy.unique(pairs[:, 0], return_counts=True)[1] > 1).sum())

    def _set_id(self, keys: list[str]) -> int:
        return self._sets.setdefault(frozenset(keys), len(self._sets))


@dataclass(frozen=True, eq=False)
class StoredRows(Sequence[Row]):
    """Some rows of a store, as a sequence. Each is built when it is asked for."""

    store: RowStore
    indices: Indices
    multi_label: bool

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Row]:
        return self.store.rows(self.indices, self.multi_label)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return list(self.store.rows(self.indices[at], self.multi_label))
        return next(self.store.rows([self.indices[at]], self.multi_label))
