"""Groups of like texts: those that are new in later periods, and what describes any group."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...evaluation.topics import varied
from ...runtime.decisions import Mask
from ...runtime.vectors import Floats, Ints, nearest, unit
from ...training.teacher.graph import cluster
from .steps import step_scores

_N_WORDS = 6
_N_TEXTS = 5
_SIZES = (15, 25, 40, 60, 100, 160)
"""The sizes of the neighbourhoods that are tested."""
_FALSE_ALARMS = 0.05
"""The chance of reporting a group where nothing has changed is below this."""
_LEAST_GROWTH = 3.0
"""A group's share of the later texts is at least this many times its share of the earlier ones."""
_NEW_GROWTH = 15.0
_FAMILIAR_BELOW = 0.5
"""A group that has grown less than this, and whose median novelty is below this, is no new kind."""
_N_ROUNDS = 4
_MAX_GROUPS = 10
_TEXTS_A_GROUP = 8


@dataclass(frozen=True)
class Emerging:
    """Texts that lie together, and are far commoner from the period `start` on.

    Attributes:
        rows: All its texts, also the few from before.
        p: The chance of its densest neighbourhood.
        limit: What that had to be below, to allow for all the neighbourhoods that were tried.
    """

    rows: Ints
    start: int
    p: float
    limit: float


def find_emerging(vectors: Floats, periods: Ints, starts: Ints) -> Iterator[Emerging]:
    """Find the groups that began at one of the periods `starts`, the strongest first."""
    # Bonferroni: any text could have been the seed of each size, for each start.
    limit = _FALSE_ALARMS / (len(vectors) * len(_SIZES) * len(starts))
    sizes, left = np.bincount(periods), np.arange(len(vectors))
    for _ in range(_MAX_GROUPS):
        if len(left) < _SIZES[0]:
            return
        core, start, p = _find_densest(vectors[left], periods[left], sizes, starts)
        if p >= limit:
            return
        members, start = _grow(vectors[left], periods[left], sizes, starts, core, start)
        yield Emerging(left[members], start, p, limit)
        left = np.delete(left, np.union1d(members, core))


def _find_densest(
    vectors: Floats, periods: Ints, period_sizes: Ints, starts: Ints
) -> tuple[Ints, int, float]:
    """Find the neighbourhood and the start with the least likely number of later texts."""
    from scipy.stats import binom

    # From a text to the middle of its neighbours, which is a steadier centre.
    seeds = unit(vectors[nearest(vectors, vectors, _SIZES[0])[0]].sum(1))
    around, cosines = nearest(seeds, vectors, _SIZES[-1])
    around = np.take_along_axis(around, np.argsort(-cosines), 1)
    sizes = np.unique(np.minimum(_SIZES, around.shape[1]))
    best = around[0, :0], int(starts[0]), 1.0
    for start in starts:
        later = period_sizes[start:].sum() / period_sizes.sum()
        counts = (periods[around] >= start).cumsum(1)[:, sizes - 1]
        seeds_by_size, most = counts.argmax(0), counts.max(0)
        has_grown = most * (1 - later) >= _LEAST_GROWTH * later * (sizes - most)
        chances = np.where(has_grown, binom.sf(most - 1, sizes, later), 1.0)
        size = chances.argmin()
        if chances[size] < best[2]:
            best = around[seeds_by_size[size], : sizes[size]], int(start), float(chances[size])
    return best


def _grow(
    vectors: Floats, periods: Ints, period_sizes: Ints, starts: Ints, core: Ints, start: int
) -> tuple[Ints, int]:
    """Fit a group's extent and its start in turn, beginning with its `core` of rows."""
    members = core
    for _ in range(_N_ROUNDS):
        is_later, later = periods >= start, period_sizes[start:].sum() / period_sizes.sum()
        order = np.argsort(-vectors @ vectors[members[is_later[members]]].mean(0))
        # It goes on as long as the added texts are later ones more often than by chance.
        odds = _LEAST_GROWTH * later / (1 - later)
        inside = odds / (1 + odds)
        for_it, against = np.log(inside / later), np.log((1 - inside) / (1 - later))
        evidence = np.where(is_later[order], for_it, against).cumsum()
        members = order[: evidence.argmax() + 1]

        counts = np.bincount(periods[members], minlength=len(period_sizes))
        start = int(starts[step_scores(counts[:, None], period_sizes[:, None], starts).argmax()])
    return members, start


def is_rise_of_label(group: Emerging, has_label: Mask, periods: Ints, novelty: Floats) -> bool:
    """Tell whether a group is just a label that has become commoner, or a chance part of one.

    Args:
        has_label: The texts that the model gives the group's commonest label.
    """
    from scipy.stats import binom, fisher_exact

    is_later, is_inside = periods >= group.start, np.isin(np.arange(len(periods)), group.rows)
    inside, others = is_later[is_inside], is_later[has_label & ~is_inside]
    if (has_label & is_inside & ~is_later).sum() > (~others).sum():
        return True  # Most of the label's earlier texts are in it.
    growth = inside.sum() / is_later.sum() / ((~inside).sum() / (~is_later).sum() + 1e-9)
    if growth < _NEW_GROWTH and np.median(novelty[is_inside & is_later]) < _FAMILIAR_BELOW:
        return True
    if binom.sf(others.sum() - 1, len(others), is_later.mean()) > _FALSE_ALARMS:
        return False
    table = [[part.sum(), (~part).sum()] for part in (inside, others)]
    return bool(fisher_exact(table, "greater").pvalue > group.limit)


def find_clusters(vectors: Floats) -> list[Ints]:
    """Divide the rows into a few clusters, the largest first."""
    centres = cluster(vectors, int(np.clip(len(vectors) // _TEXTS_A_GROUP, 1, _MAX_GROUPS)), seed=0)
    assigned = nearest(vectors, centres, 1)[0][:, 0]
    return sorted((np.flatnonzero(assigned == n) for n in np.unique(assigned)), key=len)[::-1]


def describe_group(
    rows: Ints, texts: Sequence[str], words: Sequence[set[str]], vectors: Floats
) -> dict[str, list[str]]:
    """Give a group's telling words and typical texts. `words` has each text's content words."""
    typical = [texts[row] for row in typical_rows(rows, texts, vectors)]
    return {"words": telling_words(rows, words), "texts": typical}


def telling_words(rows: Ints, words: Sequence[set[str]]) -> list[str]:
    """Find the words that are frequent in these `rows`, and rare in the others."""
    overall = Counter(word for text in words for word in text)
    inside = Counter(word for row in rows for word in sorted(words[row]))
    return sorted(inside, key=lambda word: -(inside[word] ** 2) / (overall[word] + 1))[:_N_WORDS]


def typical_rows(rows: Ints, texts: Sequence[str], vectors: Floats) -> list[int]:
    """Choose a few of the `rows` that lie near their middle, and differ from each other."""
    central = rows[np.argsort(-vectors[rows] @ vectors[rows].mean(0), kind="stable")]
    return varied(central[: max(_N_TEXTS, len(central) // 2)], texts, _N_TEXTS)
