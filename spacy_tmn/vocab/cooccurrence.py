"""Word vectors fitted on the training text alone."""

from typing import Any

import numpy as np

from .vectors import Floats, Ints, starts_of, unit

_PASSAGE_LENGTH = 32
"""Longer texts count as several, or the number of word pairs would grow with the square."""


def fit_vectors(
    words: Ints, contexts: Ints, lengths: Ints, *, n_words: int, n_contexts: int, width: int
) -> Floats:
    """An SVD of the positive PMI of words and contexts that share a text.

    `words` and `contexts` give each token's id as either, or -1. Context counts are
    raised to the power 0.75 (Levy, Goldberg and Dagan, 2015).
    """
    from sklearn.utils.extmath import randomized_svd

    counts = incidence(words, lengths, n_words).T @ incidence(contexts, lengths, n_contexts)
    counts = counts.tocoo()
    word_totals = np.asarray(counts.sum(1)).ravel()
    context_shares = np.asarray(counts.sum(0)).ravel() ** 0.75
    context_shares /= context_shares.sum()
    pmi = np.log(counts.data / (word_totals[counts.row] * context_shares[counts.col]))
    counts.data = np.maximum(pmi, 0).astype(np.float32)
    left, values, _ = randomized_svd(
        counts.tocsr(), min(width, *counts.shape), n_iter=4, random_state=0
    )
    return unit(left * np.sqrt(values) * (word_totals > 0)[:, None])


def incidence(ids: Ints, lengths: Ints, n_ids: int, passage: int = _PASSAGE_LENGTH) -> Any:
    """A sparse (passages, ids) matrix of 0 and 1, given each token's id or -1."""
    from scipy.sparse import csr_matrix

    position = np.arange(len(ids)) - np.repeat(starts_of(lengths), lengths)
    passages = np.cumsum(position % passage == 0) - 1
    present = ids >= 0
    entries = (np.ones(present.sum(), dtype=np.float32), (passages[present], ids[present]))
    return csr_matrix(entries, shape=(passages[-1] + 1, n_ids)).sign()
