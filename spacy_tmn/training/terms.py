"""The TF-IDF of the training texts, and ridge regression on it. None of it needs a download."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.terms import END, MAX_CHARS, TermIndex, split_words
from ..runtime.vectors import Floats, Ints, unit
from .privacy import Whitelist

_MIN_TEXTS = 2
"""A term of one text alone says nothing about others."""
_MAX_TERMS = 100_000
_MAX_WEIGHTS = 3_000_000
"""With many labels there are fewer terms, so that their weights take at most 6 MB."""
_MAX_INDEXED_CHARS = 20_000_000
"""The terms are chosen on a sample of this size."""
_GROUP_TEXTS = 1000
_N_ITERATIONS = 25
_N_FOLDS, _MOST_CROSS_VALIDATED = 10, 1000
TERMS_SCALE = 8.0
"""How much the ridge regression counts beside a probe on sentence vectors."""
_LSA_WEIGHT = 0.5
"""The length of a text's vector from `fit_lsa`, beside its sentence vector."""
_LSA_TERMS = 30_000
_LSA_WIDTH = 300


def choose_terms(
    texts: Sequence[str],
    *,
    has_title: bool,
    n_labels: int = 1,
    min_texts: int = _MIN_TEXTS,
    whitelist: Whitelist | None = None,
) -> TermIndex:
    """Choose the commonest terms of cleaned texts, each of which is in `min_texts` distinct ones.

    Args:
        whitelist: What may be stored. Without it, the index must never be saved.
    """
    n_chars = sum(min(len(text), MAX_CHARS) for text in texts)
    stride = 1 + n_chars // _MAX_INDEXED_CHARS
    sample = list(dict.fromkeys(texts))[::stride]
    seen = Counter(word for text in sample for word in set(split_words([text[:MAX_CHARS]])))
    words = sorted(word for word, n in seen.items() if n >= min_texts and word != END)
    words = [word for word in words if whitelist is None or word.decode() in whitelist]
    # No term has the key 0, which keeps an index from being empty.
    index = TermIndex(words, np.zeros(1, np.int64), np.ones(1, np.float32), has_title)
    found = [index.keys]
    for group in _groups(sample):
        keys, owners, _ = index.find_keys(group)
        pairs = np.unique(keys * len(group) + owners % len(group))  # Each term once a text.
        found.append(pairs // len(group))
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    usable = np.flatnonzero(counts >= min_texts)
    if whitelist is not None:
        usable = usable[[term in whitelist for term in index.spell(keys[usable])]]
    limit = min(_MAX_TERMS, _MAX_WEIGHTS // max(1, n_labels))
    commonest = np.argsort(-counts[usable], kind="stable")[:limit]
    kept = np.sort(usable[commonest])
    if not len(kept):
        return index
    idf = 1 + np.log((1 + len(sample)) / (1 + counts[kept]))
    return replace(index, keys=keys[kept], idf=idf.astype(np.float32))


def count_terms(index: TermIndex, texts: Sequence[str]) -> Any:
    """Compute the sparse (texts, terms) TF-IDF of cleaned texts."""
    from scipy.sparse import csr_array, vstack

    parts = [csr_array((0, len(index.keys)), dtype=np.float32)]
    for group in _groups(texts):
        keys, owners, _ = index.find_keys(group)
        owners, terms, values = index.weigh(keys, owners, len(group))
        parts.append(csr_array((values, (owners, terms)), (len(group), len(index.keys))))
    return csr_array(vstack(parts, "csr"))


def fit_ridge(rows: Any, targets: Floats, row_weights: Floats) -> Floats:
    """Fit (terms, labels) weights W that minimise the weighted |rows W - targets|² + |W|².

    It is as accurate on text as a linear SVM, and takes soft labels. Each label's mean is taken
    off its targets, and an unknown target counts as that mean.
    """
    roots = np.sqrt(row_weights, dtype=np.float32)[:, None]
    rows = rows.multiply(roots).tocsr()
    # Conjugate gradients on the dual problem, for all labels at once. scikit-learn's `Ridge`
    # solves for one label after another.
    residual = (roots * _centre(targets, row_weights)).astype(np.float32)
    dual, direction = np.zeros_like(residual), residual.copy()
    size = (residual**2).sum(0)
    for _ in range(_N_ITERATIONS):
        image = rows @ (rows.T @ direction) + direction
        step = size / (direction * image).sum(0).clip(min=1e-20)
        dual += step * direction
        residual -= step * image
        size, before = (residual**2).sum(0), size
        direction = residual + size / before.clip(min=1e-20) * direction
    return rows.T @ dual


def fit_shrinkage(rows: Any, targets: Floats, row_weights: Floats) -> float:
    """Find the factor, from 0 to 1, with which `fit_ridge` best predicts held-out targets.

    A few dozen short texts share little but stop words, whose weights are then mostly noise.
    """
    if len(targets) > _MOST_CROSS_VALIDATED:
        return 1.0
    folds = np.random.default_rng(0).permutation(len(targets)) % _N_FOLDS
    predicted = np.zeros_like(targets)
    for fold in np.unique(folds):
        held_out = folds == fold
        predicted[held_out] = rows[held_out] @ fit_ridge(rows, targets, row_weights * ~held_out)
    weighted = row_weights[:, None] * predicted
    covariance = (weighted * _centre(targets, row_weights)).sum()
    return float(np.clip(covariance / max((weighted * predicted).sum(), 1e-9), 0, 1))


def _centre(targets: Floats, row_weights: Floats) -> Floats:
    """Take each label's weighted mean off its targets. An unknown target becomes 0."""
    known = row_weights[:, None] * ~np.isnan(targets)
    means = (known * np.nan_to_num(targets)).sum(0) / known.sum(0).clip(min=1e-9)
    return np.nan_to_num(targets - means)


def fit_lsa(rows: Any) -> Callable[[Any], Floats]:
    """Fit latent semantic analysis on these `rows` of TF-IDF, and return its projection."""
    from sklearn.utils.extmath import randomized_svd

    counts: Ints = np.bincount(rows.indices, minlength=rows.shape[1])
    columns = np.sort(np.argsort(-counts, kind="stable")[:_LSA_TERMS])
    rows = rows[:, columns]
    width = min(_LSA_WIDTH, *rows.shape)
    left, values, right = randomized_svd(rows, width, n_iter=2, random_state=0)
    centre = unit(left * values).mean(0)
    return lambda other: _LSA_WEIGHT * unit(unit(other[:, columns] @ right.T) - centre)


def _groups(texts: Sequence[str]) -> list[Sequence[str]]:
    return [texts[start : start + _GROUP_TEXTS] for start in range(0, len(texts), _GROUP_TEXTS)]
