"""Groups of like texts: the most novel ones of a file, and those that a baseline lacks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...evaluation.topics import varied
from ...runtime.decisions import Mask
from ...runtime.vectors import Floats, Ints, nearest, unit
from ...training.teacher.graph import cluster

_UNFAMILIAR_FROM = 0.5
"""The novelty above which a text may belong to an emerging group."""
_N_WORDS = 6
_N_TEXTS = 5
_SIZES = (15, 25, 40, 60, 100, 160)
"""The sizes of the neighbourhoods that are tested."""
_FALSE_ALARMS = 0.05
"""The chance of reporting a group where nothing has changed is below this."""
_LEAST_GROWTH = 3.0
"""A group's share of the new texts is at least this many times its share of the baseline."""
_LEAST_LIKENESS = 0.5
"""A text joins a group only if its cosine with it is this share of a typical member's."""
_MAX_GROUPS = 10
_TEXTS_A_GROUP = 8


@dataclass(frozen=True)
class Emerging:
    """Rows of new texts that lie together, with the number of baseline texts among them.

    Its chance `p` is below the `limit` that allows for all the groups that were tried.
    """

    rows: Ints
    n_baseline: int
    p: float
    limit: float


def choose_unfamiliar(novelty: Floats, familiarity: Floats, periods: Ints) -> Mask:
    """The texts among which to look for groups: all, if the model has no novelty.

    A period that the model was trained on has hardly any novel texts, so every group of another
    period would seem new. Therefore each period also gives its least familiar texts.
    """
    chosen = ~(novelty <= _UNFAMILIAR_FROM)
    for period in np.unique(periods):
        rows = np.flatnonzero(periods == period)
        n_usual = round((1 - _UNFAMILIAR_FROM) * len(rows))
        chosen[rows[np.argsort(familiarity[rows], kind="stable")[:n_usual]]] = True
    return chosen


def find_emerging(vectors: Floats, is_new: Mask, new_share: float, n_tests: int) -> list[Emerging]:
    """The neighbourhoods that hold more new texts than chance allows, the strongest first.

    Args:
        new_share: The share of new texts that a neighbourhood has if nothing has changed.
        n_tests: How many such searches the caller makes, to share the false alarms among.
    """
    from scipy.stats import binom

    groups: list[Emerging] = []
    rows = np.arange(len(vectors))
    # Bonferroni: any text could have been a new one, and so the seed of each size.
    limit = _FALSE_ALARMS / n_tests / max(1, len(vectors) * len(_SIZES))
    odds = _LEAST_GROWTH * new_share / (1 - new_share)
    while len(groups) < _MAX_GROUPS and is_new[rows].sum() >= _SIZES[0] / 2:
        pool, new = vectors[rows], is_new[rows]
        # From a text to the middle of its neighbours, which is a steadier centre.
        seeds = unit(pool[nearest(pool[new], pool, _SIZES[0])[0]].sum(1))
        around, cosines = nearest(seeds, pool, _SIZES[-1])
        around = np.take_along_axis(around, np.argsort(-cosines), 1)
        sizes = np.unique(np.minimum(_SIZES, around.shape[1]))
        counts = new[around].cumsum(1)[:, sizes - 1]
        chances = np.where(
            counts >= odds * (sizes - counts), binom.logsf(counts - 1, sizes, new_share), 0.0
        )
        seed, size = np.unravel_index(chances.argmin(), chances.shape)
        if (p := float(np.exp(chances[seed, size]))) >= limit:
            break
        members = _grow(pool, new, around[seed, : sizes[size]], new_share, odds)
        groups.append(Emerging(rows[members[new[members]]], int((~new[members]).sum()), p, limit))
        rows = np.delete(rows, members)
    return groups


def _grow(vectors: Floats, is_new: Mask, core: Ints, new_share: float, odds: float) -> Ints:
    """Widen a `core` of rows for as long as the added texts are more often new than by chance."""
    order = np.argsort(-vectors @ vectors[core[is_new[core]]].mean(0))
    inside = odds / (1 + odds)
    evidence: Any = np.where(
        is_new[order], np.log(inside / new_share), np.log((1 - inside) / (1 - new_share))
    )
    return order[: max(evidence.cumsum().argmax() + 1, len(core))]


def widen(vectors: Floats, is_core: Mask, is_new: Mask, labels: Ints) -> Mask:
    """A group's core, and the texts that are nearer to it than to their label's earlier texts."""
    inside, to_core = is_core.copy(), vectors @ unit(vectors[is_core].sum(0))
    least = _LEAST_LIKENESS * np.median(to_core[is_core]) if is_core.any() else np.inf
    for label in np.unique(labels):
        own = labels == label
        to_earlier = vectors[own] @ unit(vectors[own & ~is_new].sum(0))
        inside[own] |= to_core[own] > np.maximum(to_earlier, least)
    return inside


def is_part_of_rise(group: Emerging, is_new: Mask, new_share: float) -> bool:
    """Whether the other texts of a group's label, marked by `is_new`, have risen about as much."""
    from scipy.stats import binom

    if binom.sf(is_new.sum() - 1, len(is_new), new_share) > _FALSE_ALARMS:
        return False
    share = (is_new.sum() + 1) / (len(is_new) + 2)
    n_new = len(group.rows)
    return bool(binom.sf(n_new - 1, n_new + group.n_baseline, share) > group.limit)


def find_clusters(vectors: Floats) -> list[Ints]:
    """The rows in a few clusters, the largest first."""
    centres = cluster(vectors, int(np.clip(len(vectors) // _TEXTS_A_GROUP, 1, _MAX_GROUPS)), seed=0)
    assigned = nearest(vectors, centres, 1)[0][:, 0]
    return sorted((np.flatnonzero(assigned == n) for n in np.unique(assigned)), key=len)[::-1]


def describe_group(
    rows: Ints, texts: Sequence[str], words: Sequence[set[str]], vectors: Floats
) -> dict[str, list[str]]:
    """A group's telling words and its typical texts. `words` has each text's content words."""
    typical = [texts[row] for row in typical_rows(rows, texts, vectors)]
    return {"words": telling_words(rows, words), "texts": typical}


def telling_words(rows: Ints, words: Sequence[set[str]]) -> list[str]:
    """The words that are frequent in these `rows`, and rare in the others."""
    overall = Counter(word for text in words for word in text)
    inside = Counter(word for row in rows for word in sorted(words[row]))
    return sorted(inside, key=lambda word: -(inside[word] ** 2) / (overall[word] + 1))[:_N_WORDS]


def typical_rows(rows: Ints, texts: Sequence[str], vectors: Floats) -> list[int]:
    """A few of the `rows` that lie near their middle, and differ from each other."""
    central = rows[np.argsort(-vectors[rows] @ vectors[rows].mean(0), kind="stable")]
    return varied(central[: max(_N_TEXTS, len(central) // 2)], texts, _N_TEXTS)
