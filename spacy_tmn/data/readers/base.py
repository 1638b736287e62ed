"""What every format's reader returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

SAMPLE_ROWS = 500
_SAMPLE_CHARS = 5_000_000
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
    """The first `n` items of a stream, or fewer if they are large, and the whole stream."""
    items, first, size = iter(items), [], 0
    for item in islice(items, n):
        first.append(item)
        if (size := size + len(repr(item))) > _SAMPLE_CHARS:
            break
    return first, chain(first, items)
