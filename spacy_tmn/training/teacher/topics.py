"""Clusters of sentence vectors, which group texts better than their words alone do."""

import numpy as np

from ...runtime.decisions import probabilities
from ...runtime.vectors import Floats, unit
from .graph import neighbour_graph

_N_SMOOTHINGS = 6
_SHARPNESS = 20.0


def cluster(
    vectors: Floats, n_clusters: int, *, n_init: int = 1, seed: int | None = None
) -> Floats:
    """The unit k-means centres, which are fewer if the vectors are not distinct enough.

    Without a `seed`, one is drawn from NumPy's global generator, which spaCy seeds.
    """
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_clusters = min(n_clusters, len(np.unique(vectors.round(4), axis=0)))
    # With several threads, k-means adds in no fixed order, and a seed would not repeat.
    with threadpool_limits(1):
        seed = np.random.randint(2**31) if seed is None else seed
        kmeans = KMeans(n_clusters, n_init=n_init, max_iter=50, random_state=seed)
        return unit(kmeans.fit(vectors).cluster_centers_)


def soft_topics(vectors: Floats, n_topics: int) -> Floats:
    """Each text's (texts, topics) weights in clusters of the smoothed vectors."""
    smoothed = unit(vectors - vectors.mean(0))
    graph = neighbour_graph(smoothed)
    for _ in range(_N_SMOOTHINGS):
        smoothed = unit(graph @ smoothed)
    cosines = smoothed @ cluster(smoothed, n_topics, n_init=3).T
    weights = probabilities(_SHARPNESS * cosines, multi_label=False).astype(np.float32)
    return np.pad(weights, [(0, 0), (0, n_topics - weights.shape[1])])
