"""Word vectors that also hold what a sentence encoder makes of each word alone."""

from collections.abc import Callable, Sequence

import numpy as np

from ...runtime.vectors import Floats, Vectors, unit

N_COMMON_WORDS = 20_000
_MAX_TRAINING_WORDS = 10_000


def enrich_vectors(
    vectors: Vectors, encode: Callable[[Sequence[str]], Floats], words: Sequence[str]
) -> Vectors:
    """Add the encoder's output to the rows of the common words and of the training `words`.

    The outputs are first turned to lie as near to those rows as they can (orthogonal
    Procrustes), so that all other rows still fit in, and the table keeps its size.
    """
    whole = [word for word in words if word.isalpha() and len(vectors.rows(word)) == 1]
    chosen = {vectors.rows(word)[0]: word for word in vectors.common_words(N_COMMON_WORDS)}
    chosen |= {vectors.rows(word)[0]: word for word in whole[:_MAX_TRAINING_WORDS]}
    rows = list(chosen)
    if len(rows) <= vectors.width:  # So few would fit any rotation.
        return vectors
    table = vectors.table * vectors.scales[:, None]
    table = unit(table - table[rows].mean(0))
    outputs = encode(list(chosen.values()))
    outputs = unit(outputs - outputs.mean(0))
    left, _, right = np.linalg.svd(outputs.T @ table[rows], full_matrices=False)
    table[rows] = unit(table[rows] + outputs @ left @ right)
    return type(vectors)(table, vectors.index, vectors.source)
