"""What `--rename` and `--drop-label` mean for an older model's labels, and for a file's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import TMNError, abridge
from ..runtime.decisions import Array
from ..runtime.labels import match_labels


@dataclass(frozen=True)
class Renaming:
    """The new names of some labels. A dropped label's is None, and any other keeps its name."""

    names: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, rename: Any, drop_labels: Any, labels: Sequence[str]) -> "Renaming":
        """Check a user's keywords against the `labels` that there are, and spell them alike."""

        def find(name: Any, flag: str) -> str:
            if (label := match_labels([str(name)], labels)[str(name)]) not in labels:
                raise TMNError(
                    f"{flag} names {name!r}, which is not a label. The labels are: "
                    f"{abridge(map(repr, labels), 30)}."
                )
            return label

        renamed = {
            find(old, "--rename"): str(new).strip() for old, new in dict(rename or {}).items()
        }
        drop_labels = [drop_labels] if isinstance(drop_labels, str) else drop_labels or ()
        dropped = [find(name, "--drop-label") for name in drop_labels]
        for old, new in renamed.items():
            if old in dropped or not new:
                raise TMNError(f"Either give {old!r} a new name with --rename, or --drop-label it.")
        spelled = match_labels(renamed.values(), (x for x in labels if x not in renamed))
        return cls({old: spelled[new] for old, new in renamed.items()} | dict.fromkeys(dropped))

    def __call__(self, label: str) -> str | None:
        return self.names.get(label, label)

    def for_rows(self, used: Collection[str]) -> "Renaming":
        """Adapt to a file, whose rows have these labels and may have been renamed already.

        A name that is both old and new is the new one, unless the rows have other old names.
        """
        only_old = {old: new for old, new in self.names.items() if old not in self.names.values()}
        return self if any(map(only_old.get, used)) else Renaming(only_old)

    def apply(self, labels: Iterable[str]) -> list[str]:
        """List the labels that these become, each once."""
        return [label for label in dict.fromkeys(map(self, labels)) if label is not None]

    def rekey(self, by_label: Mapping[str, Any] | None) -> dict[str, Any]:
        """Rename a dict's keys. A merged label gets the highest of its values."""
        merged: dict[str, Any] = {}
        for old, value in (by_label or {}).items():
            if (new := self(old)) is not None:
                merged[new] = max(merged.get(new, value), value)
        return merged

    def matrix(self, old: Sequence[str], new: Sequence[str]) -> Array:
        """Make an (old, new) matrix, with a 1 where a label becomes another."""
        becomes = np.array(list(map(self, old)), object)
        return (becomes[:, None] == np.array(new, object)).astype(np.float32)
