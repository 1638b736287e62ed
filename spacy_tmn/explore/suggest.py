"""The rows worth labelling: the centres of clusters, of the unsure texts if there is a model."""

import numpy as np

from ..teacher.graph import nearest
from ..teacher.topics import cluster
from ..vocab.vectors import Floats, Ints

UNSURE_FOR_EACH = 10
"""With a model, the choice is among this many unsure texts for each one that is wanted."""
_NEAR_DUPLICATE = 0.92
"""The cosine from which two texts say the same."""


def margins(probs: Floats, *, multi_label: bool) -> Floats:
    """How far each text is from getting other labels."""
    if multi_label:
        return np.abs(probs - 0.5).min(1)
    second, first = np.sort(probs)[:, -2:].T
    return first - second


def choose_rows(vectors: Floats, labelled: Floats, n: int, seed: int) -> Ints:
    """Up to `n` of the `vectors`, none near another or near one of the `labelled` vectors.

    Those that stand for the most texts come first, so half a sheet is still worth having.
    """
    rows = np.arange(len(vectors))
    if len(labelled) and len(rows):
        rows = rows[nearest(vectors, labelled, 1)[1][:, 0] < _NEAR_DUPLICATE]
    chosen: list[int] = []
    while len(chosen) < n and len(rows):
        pool = vectors[rows]
        centres = cluster(pool, n - len(chosen), seed=seed)
        sizes = np.bincount(nearest(pool, centres, 1)[0][:, 0], minlength=len(centres))
        is_free = np.ones(len(rows), bool)
        for centre in centres[np.argsort(-sizes, kind="stable")]:
            if is_free.any():
                place = np.where(is_free, pool @ centre, -np.inf).argmax()
                chosen.append(rows[place])
                is_free &= pool @ pool[place] < _NEAR_DUPLICATE
                is_free[place] = False
        rows = rows[is_free]
    return np.array(chosen, dtype=np.int64)
