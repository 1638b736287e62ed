"""The lexicon that training starts from, and word vectors fitted on the training texts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..runtime.lexicon import N_WEIGHED_WORDS, Lexicon, characters_of, raw_vectors
from ..runtime.vectors import Floats, Ints, Vectors, WordVectors, starts_of, unit
from .vocabulary import (
    TokenizedCorpus,
    VocabularyRules,
    choose_vocabulary,
    count_name_phrases,
    is_read_by_character,
    topic_tokens,
)

N_COMMON_WORDS = 20_000
_MAX_TRAINING_WORDS = 10_000
_FITTED_WIDTH = 200
_TOPIC_VECTOR_WIDTH = 256
_PASSAGE_LENGTH = 32
"""Longer texts count as several, or the number of word pairs would grow with the square."""


def fit_lexicon(
    corpus: TokenizedCorpus, rules: VocabularyRules, pretrained: Vectors | None
) -> Lexicon:
    """Choose the vocabulary. Without `pretrained` vectors, fit some on the texts."""
    words, topic_words = choose_vocabulary(corpus, rules)
    if pretrained is None:
        ids = {word: index for index, word in enumerate(words)}
        table = fit_vectors(
            np.array([ids.get(word, -1) for word in corpus.words])[corpus.tokens],
            topic_tokens(corpus, topic_words),
            corpus.lengths,
            n_words=len(words),
            n_contexts=len(topic_words),
            width=_FITTED_WIDTH,
        )
        vectors: Vectors = WordVectors.from_words(words, table)
    else:
        vectors = pretrained
    vectors = vectors.in_8_bits()
    characters = []
    if is_read_by_character(words):
        characters = sorted({character for word in words for character in characters_of(word)})
    table = raw_vectors(vectors, words, by_character=bool(characters))
    return Lexicon(
        words=words,
        characters=characters,
        topic_words=topic_words,
        vectors=vectors,
        reader=corpus.reader,
        common_words=vectors.common_words(N_WEIGHED_WORDS) if pretrained else (),
        name_phrases=count_name_phrases(corpus, topic_words, rules),
        centre=(table.sum(0) / max(1, table.any(1).sum())).astype(np.float32),
    )


def enrich_vectors(
    vectors: Vectors, encode: Callable[[Sequence[str]], Floats], words: Sequence[str]
) -> Vectors:
    """Add a sentence encoder's output for each common word, and each of the training `words`.

    The outputs are first turned to lie as near to the common words' rows as they can (orthogonal
    Procrustes), so that all other rows still fit in, and the table keeps its size.
    """
    chosen = {vectors.rows(word)[0]: word for word in vectors.common_words(N_COMMON_WORDS)}
    n_common = len(chosen)
    if n_common <= vectors.width:  # So few would fit any rotation.
        return vectors
    whole = [word for word in words if word.isalpha() and len(vectors.rows(word)) == 1]
    for word in whole[:_MAX_TRAINING_WORDS]:
        chosen.setdefault(vectors.rows(word)[0], word)
    rows, outputs = list(chosen), encode(list(chosen.values()))
    table = vectors.table * vectors.scales[:, None]
    table = unit(table - table[rows[:n_common]].mean(0))
    outputs = unit(outputs - outputs[:n_common].mean(0))
    covariance = outputs[:n_common].T @ table[rows[:n_common]]
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    table[rows] = unit(table[rows] + outputs @ (left @ right))
    return type(vectors)(table, vectors.index, vectors.source)


def fit_topic_vectors(corpus: TokenizedCorpus, lexicon: Lexicon, ids: Ints) -> Floats:
    """Fit the topic words' vectors X: the main directions of two kinds side by side.

    Pretrained vectors know which words mean the same, and vectors fitted on the
    texts know which come together here. Topics need both.
    """
    n_words = len(lexicon.topic_words)
    fitted = fit_vectors(
        ids,
        ids,
        corpus.lengths,
        n_words=n_words,
        n_contexts=n_words,
        width=_FITTED_WIDTH,
    )
    firsts = lexicon.embed([word.partition(" ")[0] for word in lexicon.topic_words])
    lasts = lexicon.embed([word.rpartition(" ")[2] for word in lexicon.topic_words])
    both = np.hstack([unit(firsts + lasts), unit(fitted - fitted.mean(0))])
    _, directions = np.linalg.eigh(both.T @ both)
    return unit(both @ directions[:, -_TOPIC_VECTOR_WIDTH:])


def log_frequencies(corpus: TokenizedCorpus, ids: Ints, n_ids: int) -> Floats:
    """Compute each id's log document frequency, normalised over the ids."""
    counts = corpus.count_texts(ids, n_ids).clip(min=1)
    return np.log(counts / counts.sum()).astype(np.float32)


def fit_vectors(
    words: Ints, contexts: Ints, lengths: Ints, *, n_words: int, n_contexts: int, width: int
) -> Floats:
    """Fit word vectors by an SVD of the positive PMI of words and contexts that share a text.

    `words` and `contexts` give each token's id as either, or -1. Context counts are
    raised to the power 0.75 (Levy, Goldberg and Dagan, 2015). The singular values are kept
    whole, since the broad directions are those that a few labels can be learned along.
    """
    from sklearn.utils.extmath import randomized_svd

    counts = incidence(words, lengths, n_words).T @ incidence(contexts, lengths, n_contexts)
    counts = counts.tocoo()
    word_totals = np.asarray(counts.sum(1)).ravel()
    context_shares = np.asarray(counts.sum(0)).ravel() ** 0.75
    context_shares /= context_shares.sum()
    pmi = np.log(counts.data / (word_totals[counts.row] * context_shares[counts.col]))
    counts.data = np.maximum(pmi, 0).astype(np.float32)
    width = min(width, *counts.shape)
    left, values, _ = randomized_svd(counts.tocsr(), width, n_iter=4, random_state=0)
    return unit(left * values * (word_totals > 0)[:, None])


def incidence(ids: Ints, lengths: Ints, n_ids: int, passage: int = _PASSAGE_LENGTH) -> Any:
    """Build a sparse (passages, ids) matrix of 0 and 1, given each token's id or -1."""
    from scipy.sparse import csr_matrix

    position = np.arange(len(ids)) - np.repeat(starts_of(lengths), lengths)
    passages = np.cumsum(position % passage == 0) - 1
    present = ids >= 0
    entries = (np.ones(present.sum(), dtype=np.float32), (passages[present], ids[present]))
    return csr_matrix(entries, shape=(passages[-1] + 1, n_ids)).sign()
