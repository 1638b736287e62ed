"""Dividing rows among train, dev and test, or among folds, with copies kept together."""

import random
import re
from collections import Counter
from collections.abc import Sequence

import numpy

from ..runtime.text import MAX_REPEATS, near_duplicate_hash, text_hash
from ..runtime.vectors import Ints

TRAIN, DEV, TEST = 0, 1, 2
_REPLY_MARKS = re.compile(r"^(?:\w{1,3}: *)+")
_LARGEST_GROUP = 1 / 3


def stratified_split(
    text_ids: Ints,
    set_ids: Ints,
    label_sets: Sequence[Sequence[str]],
    *,
    dev_size: float,
    test_size: float,
    seed: int,
) -> Ints:
    """Assign each row to TRAIN, DEV or TEST.

    Copies of a text stay together, every label keeps a row in train, and dev gets a row if
    any can be spared. scikit-learn's splitters promise none of the last two, and refuse a
    label with one row. A row with several labels is stratified by its rarest.

    The shares are of distinct texts. A text with far more copies than the others stays in
    train, since it would decide a score on its own.

    Args:
        text_ids: For each row, a number that its duplicates share.
        set_ids: For each row, the index of its true labels in `label_sets`.
    """
    _, first, group_of, sizes = numpy.unique(
        text_ids, return_index=True, return_inverse=True, return_counts=True
    )
    order = shuffled(numpy.arange(len(sizes)), seed)
    strata = _strata(set_ids, label_sets)[set_ids[first]]
    reserved = _one_group_per_label(order, group_of, set_ids, label_sets)
    if len(sizes):
        reserved |= sizes > MAX_REPEATS * numpy.median(sizes)
    order = order[numpy.argsort(strata[order], kind="stable")]

    sides = numpy.full(len(sizes), TRAIN)
    # What rounding leaves owed passes to the next label, so that small ones add up right.
    owed = {DEV: 0.0, TEST: 0.0}
    for groups in numpy.split(order, numpy.flatnonzero(numpy.diff(strata[order])) + 1):
        for side, share in ((DEV, dev_size), (TEST, test_size)):
            owed[side] = min(owed[side], 0.5) + share * len(groups)
            for group in groups[(sides[groups] == TRAIN) & ~reserved[groups]]:
                if owed[side] <= 0.5 or not share:
                    break
                sides[group] = side
                owed[side] -= 1
    spare = order[~reserved[order]]
    if dev_size and len(spare) and DEV not in sides:
        sides[spare[sizes[spare].argmin()]] = DEV
    return sides[group_of]


def title_hash(text: str) -> int:
    """Hash a text's title without any "Re:", so that the messages of a thread share a hash."""
    return near_duplicate_hash(_REPLY_MARKS.sub("", text.partition("\n")[0]))


def limit_groups(groups: Ints, text_ids: Ints, labels: Ints) -> Ints:
    """Break up the `groups` that are too large, leaving only copies of a text together.

    If a group that makes up much of a label were held out whole, the label could not be learned.
    """
    _, group_of, sizes = numpy.unique(groups, return_inverse=True, return_counts=True)
    limits = numpy.maximum(MAX_REPEATS, _LARGEST_GROUP * numpy.bincount(labels)[labels])
    is_large = numpy.bincount(group_of, sizes[group_of] > limits) > 0
    return numpy.where(is_large[group_of], text_ids, groups)


def assign_folds(
    texts: Sequence[str], true: numpy.ndarray, n_folds: int, seed: int, *, has_title: bool = False
) -> Ints:
    """Assign each text to a fold, dealing out the texts of each label evenly.

    Texts that differ only in numbers share a fold, and so do those with the same title.

    Args:
        true: (texts, labels). A text with several true labels goes by its rarest.
    """
    rarest = numpy.where(true, true.sum(0), len(true) + 1).argmin(1)
    hashes = numpy.array(list(map(text_hash, texts)), numpy.int64)
    for key in [near_duplicate_hash, title_hash][: 1 + has_title]:
        hashes = limit_groups(numpy.array(list(map(key, texts)), numpy.int64), hashes, rarest)
    _, first, group_of = numpy.unique(hashes, return_index=True, return_inverse=True)
    order = shuffled(numpy.arange(len(first)), seed)
    order = order[numpy.argsort(rarest[first][order], kind="stable")]
    return (numpy.argsort(order) % n_folds)[group_of]


def paper_split(n_rows: int) -> tuple[Ints, Ints, Ints]:
    """Split 64/16/20 as Zeng et al. (2018) do. The published scores here are tied to this."""
    order = list(range(n_rows))
    random.Random(0).shuffle(order)
    n_seen = int(n_rows * 0.8)
    train, dev, test = numpy.split(numpy.array(order), [int(n_seen * 0.8), n_seen])
    return train, dev, test


def shuffled(indices: Ints, seed: int) -> Ints:
    # Unlike `default_rng`, RandomState gives the same numbers in every NumPy release.
    return numpy.random.RandomState(seed % 2**32).permutation(indices)


def _strata(set_ids: Ints, label_sets: Sequence[Sequence[str]]) -> Ints:
    """Rank the labels from the rarest, and return the lowest rank in each set of labels."""
    counts: Counter[str] = Counter()
    for labels, n in zip(label_sets, numpy.bincount(set_ids).tolist(), strict=False):
        counts.update(dict.fromkeys(labels, n))
    ranked = sorted(counts, key=lambda label: (counts[label], label))
    ranks = {label: rank for rank, label in enumerate(ranked)}
    rarest = [min((ranks.get(label, -1) for label in labels), default=-1) for labels in label_sets]
    return numpy.array(rarest, dtype=numpy.int64)


def _one_group_per_label(
    order: Ints, group_of: Ints, set_ids: Ints, label_sets: Sequence[Sequence[str]]
) -> numpy.ndarray:
    """Mark, for each label, the first group in `order` that has it."""
    rows = numpy.argsort(numpy.argsort(order)[group_of], kind="stable")
    reserved = numpy.zeros(len(order), dtype=bool)
    reserved[order[:1]] = True
    seen: set[str] = set()
    for row in rows[numpy.sort(numpy.unique(set_ids[rows], return_index=True)[1])]:
        if not seen.issuperset(label_sets[set_ids[row]]):
            seen.update(label_sets[set_ids[row]])
            reserved[group_of[row]] = True
    return reserved
