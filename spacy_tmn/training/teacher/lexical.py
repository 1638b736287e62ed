"""Vectors from the words of the texts alone, which need no download."""

from collections.abc import Sequence

import numpy as np

from ...runtime.vectors import Floats, unit

LEXICAL_WEIGHT = 0.5
"""Their length beside a sentence vector. They let a code or a rare keyword decide a label."""
_TOKEN = r"[\u2e80-\U0003ffff]|[^\W\u2e80-\U0003ffff]+|^\W*$"
"""A Chinese character or an emoji, a word, or a whole text that has neither."""
_MAX_GRAMS = 30_000
_MAX_CHARS = 1000
_WIDTH = 300


def lexical_vectors(texts: Sequence[str]) -> Floats:
    """Latent semantic analysis: the main directions of the TF-IDF of words and their pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    counter = TfidfVectorizer(
        token_pattern=_TOKEN,
        ngram_range=(1, 2),
        max_features=_MAX_GRAMS,
        sublinear_tf=True,
        dtype=np.float32,
    )
    counts = counter.fit_transform(text[:_MAX_CHARS] for text in texts)
    left, values, _ = randomized_svd(counts, min(_WIDTH, *counts.shape), n_iter=2, random_state=0)
    vectors = unit(left * values)
    return unit(vectors - vectors.mean(0))
