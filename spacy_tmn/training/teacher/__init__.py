"""Teachers: what gives soft labels to the texts that have no gold ones."""

from typing import Protocol

from ...runtime.decisions import Mask
from ...runtime.vectors import Floats
from ..dataset import Dataset


class Teacher(Protocol):
    def soft_labels(self, data: Dataset, rows: Mask) -> Floats:
        """A (texts, labels) target for each row that it can judge, and NaN for the others.

        It may learn from the `rows` only, since the others may be held out to score on.
        """
