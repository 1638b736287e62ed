"""Neighbours and clusters among sentence vectors."""

from typing import Any

import numpy as np

from ...runtime.decisions import probabilities
from ...runtime.vectors import Floats, nearest, unit

_N_NEIGHBOURS = 10
_N_STEPS = 6
_N_SMOOTHINGS = 6
_SHARPNESS = 20.0


def neighbour_graph(vectors: Floats) -> Any:
    """Build the symmetric k-nearest-neighbour graph, as a sparse matrix whose rows sum to 1."""
    from scipy.sparse import csr_array

    rows, _ = nearest(vectors, vectors, _N_NEIGHBOURS + 1)
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    links = csr_array((np.ones(rows.size, np.float32), rows.ravel(), starts), (len(rows),) * 2)
    links = links + links.T
    return csr_array(links.multiply(1 / links.sum(1)[:, None]), dtype=np.float32)


def smooth(values: Floats, graph: Any, share: float) -> Floats:
    """Spread labels (Zhou et al., 2004), by a few steps of Q = (1 - share) P + share W Q."""
    smoothed = values
    for _ in range(_N_STEPS):
        smoothed = (1 - share) * values + share * (graph @ smoothed)
    return smoothed


def cluster(vectors: Floats, n_clusters: int, *, seed: int, n_init: int = 1) -> Floats:
    """Find unit k-means centres. There are fewer if the vectors are not distinct enough."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_clusters = min(n_clusters, len(np.unique(vectors.round(4), axis=0)))
    # With several threads, k-means adds in no fixed order, and a seed would not repeat.
    with threadpool_limits(1):
        kmeans = KMeans(n_clusters, n_init=n_init, max_iter=50, random_state=seed)
        return unit(kmeans.fit(vectors).cluster_centers_)


def soft_topics(vectors: Floats, n_topics: int, seed: int) -> Floats:
    """Cluster the smoothed vectors, and return each text's (texts, topics) weights."""
    smoothed = unit(vectors - vectors.mean(0))
    graph = neighbour_graph(smoothed)
    for _ in range(_N_SMOOTHINGS):
        smoothed = unit(graph @ smoothed)
    cosines = smoothed @ cluster(smoothed, n_topics, seed=seed, n_init=3).T
    weights = probabilities(_SHARPNESS * cosines, multi_label=False).astype(np.float32)
    return np.pad(weights, [(0, 0), (0, n_topics - weights.shape[1])])
