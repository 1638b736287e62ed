"""Keeping a text that comes hundreds of times, such as "N/A", from swamping the others."""

from collections import Counter
from collections.abc import Iterable, Iterator

from spacy.attrs import LOWER
from spacy.training import Example

from ..runtime.text import MAX_REPEATS


def limit_repeats(examples: Iterable[Example]) -> Iterator[Example]:
    """The examples, with at most `MAX_REPEATS` of any one text."""
    seen: Counter[int] = Counter()
    for example in examples:
        key = hash(example.predicted.to_array(LOWER).tobytes())
        seen[key] += 1
        if seen[key] <= MAX_REPEATS:
            yield example
