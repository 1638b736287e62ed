"""Nearest neighbours among unit vectors, and smoothing over them."""

from typing import Any

import numpy as np

from ...runtime.vectors import Floats, Ints

_BLOCK_CELLS = 1 << 24
"""How many cosines are held at a time."""
_N_NEIGHBOURS = 10
_N_STEPS = 6


def nearest(queries: Floats, vectors: Floats, k: int) -> tuple[Ints, Floats]:
    """The rows of the `k` vectors nearest to each query, in no order, and their cosines."""
    k = min(k, len(vectors))
    rows, cosines = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    size = max(1, _BLOCK_CELLS // len(vectors))
    for block in (slice(start, start + size) for start in range(0, len(queries), size)):
        products = queries[block] @ vectors.T
        rows[block] = np.argpartition(products, -k)[:, -k:]
        cosines[block] = np.take_along_axis(products, rows[block], 1)
    return rows, cosines


def neighbour_graph(vectors: Floats) -> Any:
    """A sparse matrix that averages each row's neighbours, and the rows that have it as one."""
    from scipy.sparse import csr_array

    rows, _ = nearest(vectors, vectors, _N_NEIGHBOURS + 1)
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    links = csr_array((np.ones(rows.size, np.float32), rows.ravel(), starts), (len(rows),) * 2)
    links = links + links.T
    return csr_array(links.multiply(1 / links.sum(1)[:, None]), dtype=np.float32)


def smooth(values: Floats, graph: Any, share: float) -> Floats:
    """Label spreading (Zhou et al., 2004): a few steps of Q = (1 - share) P + share W Q."""
    smoothed = values
    for _ in range(_N_STEPS):
        smoothed = (1 - share) * values + share * (graph @ smoothed)
    return smoothed
