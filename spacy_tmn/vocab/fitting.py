"""The lexicon and the topic words' vectors that training starts from."""

import numpy as np

from .cooccurrence import fit_vectors
from .corpus import TokenizedCorpus
from .lexicon import N_WEIGHED_WORDS, Lexicon, characters_of, raw_vectors
from .vectors import Floats, Ints, LoadVectors, Vectors, WordVectors, unit
from .vocabulary import VocabularyRules, choose_vocabulary, count_name_phrases, topic_tokens

_FITTED_WIDTH = 200
_TOPIC_VECTOR_WIDTH = 256


def fit_lexicon(
    corpus: TokenizedCorpus, rules: VocabularyRules, load: LoadVectors | None
) -> Lexicon:
    """Choose the vocabulary, and `load` its vectors or else fit them on the texts."""
    words, topic_words = choose_vocabulary(corpus, rules)
    if load is None:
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
        vectors = load(words)
    vectors = vectors.in_8_bits()
    spelled = [word for word in words if characters_of(word)]
    characters = sorted(set("".join(spelled))) if 5 * len(spelled) > len(words) else []
    table = raw_vectors(vectors, words, by_character=bool(characters))
    return Lexicon(
        words=words,
        characters=characters,
        topic_words=topic_words,
        vectors=vectors,
        normalizer=corpus.normalizer,
        common_words=vectors.common_words(N_WEIGHED_WORDS) if load else (),
        name_phrases=count_name_phrases(corpus, topic_words),
        centre=(table.sum(0) / max(1, table.any(1).sum())).astype(np.float32),
    )


def fit_topic_vectors(corpus: TokenizedCorpus, lexicon: Lexicon, ids: Ints) -> Floats:
    """The topic words' vectors X: the main directions of two kinds side by side.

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
    counts = corpus.count_texts(ids, n_ids).clip(min=1)
    return np.log(counts / counts.sum()).astype(np.float32)
