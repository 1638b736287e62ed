"""An account of every row that was read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

BLANK = "blank"
"""The reason for skipping an empty row. Unlike the other reasons, it needs no warning."""
_SHOWN_LINES = 3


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
        """How many rows there were of each kind, and why any were skipped."""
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


def abridge(items: Iterable[str], limit: int = 5) -> str:
    items = list(items)
    return ", ".join(items[:limit] + ["..."] * (len(items) > limit))
