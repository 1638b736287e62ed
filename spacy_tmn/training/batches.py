"""Batches of texts of like length, each with its share of labelled texts."""

from collections.abc import Iterator

import numpy as np

from ..runtime.decisions import Mask
from ..runtime.vectors import Ints

_LENGTH_NOISE = (0.8, 1.25)
"""Length often goes with the label. Sorting by a length this far off keeps batches mixed."""


def make_batches(
    lengths: Ints,
    labelled: Mask,
    rng: np.random.Generator,
    *,
    size: int,
    max_tokens: int,
    min_labelled: int,
) -> Iterator[Ints]:
    """Yield the indices of each batch of one epoch. `spacy_tmn.batcher.v1` has the settings."""
    share = min(min_labelled / size, 0.5)
    if not 0 < labelled.sum() < share * len(lengths):
        yield from _by_length(np.arange(len(lengths)), lengths, size, max_tokens, rng)
        return
    size, max_tokens = size - int(share * size), int((1 - share) * max_tokens)
    waiting = np.zeros(0, np.int64)
    for batch in _by_length(np.flatnonzero(~labelled), lengths, size, max_tokens, rng):
        n_added = max(1, round(len(batch) * share / (1 - share)))
        while len(waiting) < n_added:
            waiting = np.append(waiting, rng.permutation(np.flatnonzero(labelled)))
        added, waiting = np.split(waiting, [n_added])
        yield np.append(batch, added)


def _by_length(
    rows: Ints, lengths: Ints, size: int, max_tokens: int, rng: np.random.Generator
) -> list[Ints]:
    """Group rows of like length into batches that fit both limits, and shuffle the batches."""
    rows = rows[np.argsort(lengths[rows] * rng.uniform(*_LENGTH_NOISE, len(rows)))]
    batches, start = [], 0
    while start < len(rows):
        longest = np.maximum.accumulate(lengths[rows[start : start + size]])
        padded_sizes = longest * np.arange(1, len(longest) + 1)
        n_texts = max(1, int((padded_sizes <= max_tokens).sum()))
        batches.append(rows[start : start + n_texts])
        start += n_texts
    return [batches[place] for place in rng.permutation(len(batches))]
