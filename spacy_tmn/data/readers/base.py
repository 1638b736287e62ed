"""What every format's reader returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

SAMPLE_ROWS = 500
Item = TypeVar("Item")
NumberedFields = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class RawTable:
    """A file's rows with their line numbers, before any column has a meaning.

    Attributes:
        columns: The columns' names, or None if each row brings its own keys.
    """

    rows: Iterator[NumberedFields]
    columns: list[str] | None = None


def peek(items: Iterable[Item], n: int = SAMPLE_ROWS) -> tuple[list[Item], Iterator[Item]]:
    """The first items of a stream, and the whole stream."""
    items = iter(items)
    first = list(islice(items, n))
    return first, chain(first, items)
