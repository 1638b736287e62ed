"""The lexicon and the network that training starts from."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..nn.network import Recipe, Sizes, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from .census import Census
from .cooccurrence import fit_vectors
from .lexicon import Lexicon, characters_of, raw_vectors
from .texts import make_bags
from .vectors import Floats, Ints, Vectors, WordVectors, unit
from .vocabulary import VocabularyRules, choose_vocabulary, topic_tokens

_FITTED_WIDTH = 200
_TOPIC_VECTOR_WIDTH = 256
_MOST_TEXTS_TO_CLUSTER = 30_000


def fit_lexicon(
    census: Census, rules: VocabularyRules, load: Callable[[Sequence[str]], Vectors] | None
) -> Lexicon:
    """Choose the vocabulary, and `load` its vectors or else fit them on the texts."""
    words, topic_words = choose_vocabulary(census, rules)
    if load is None:
        ids = {word: index for index, word in enumerate(words)}
        table = fit_vectors(
            np.array([ids.get(word, -1) for word in census.words])[census.tokens],
            topic_tokens(census, topic_words),
            census.lengths,
            n_words=len(words),
            n_contexts=len(topic_words),
            width=_FITTED_WIDTH,
        )
        vectors: Vectors = WordVectors.from_words(words, table)
    else:
        vectors = load(words)
    spelled = [word for word in words if characters_of(word)]
    characters = sorted(set("".join(spelled))) if 5 * len(spelled) > len(words) else []
    table = raw_vectors(vectors, words, by_character=bool(characters))
    return Lexicon(
        words=words,
        characters=characters,
        topic_words=topic_words,
        vectors=vectors,
        centre=(table.sum(0) / max(1, table.any(1).sum())).astype(np.float32),
    )


def fit_topic_vectors(census: Census, lexicon: Lexicon, ids: Ints) -> Floats:
    """The topic words' vectors X: the main directions of two kinds side by side.

    Pretrained vectors know which words mean the same, and vectors fitted on the
    texts know which come together here. Topics need both.
    """
    n_words = len(lexicon.topic_words)
    fitted = fit_vectors(
        ids,
        ids,
        census.lengths,
        n_words=n_words,
        n_contexts=n_words,
        width=_FITTED_WIDTH,
    )
    firsts = lexicon.embed([word.partition(" ")[0] for word in lexicon.topic_words])
    lasts = lexicon.embed([word.rpartition(" ")[2] for word in lexicon.topic_words])
    both = np.hstack([unit(firsts + lasts), unit(fitted - fitted.mean(0))])
    _, directions = np.linalg.eigh(both.T @ both)
    return unit(both @ directions[:, -_TOPIC_VECTOR_WIDTH:])


def log_frequencies(census: Census, ids: Ints, n_ids: int) -> Floats:
    counts = census.count_texts(ids, n_ids).clip(min=1)
    return np.log(counts / counts.sum()).astype(np.float32)


def start_network(
    recipe: Recipe,
    census: Census,
    lexicon: Lexicon,
    *,
    n_labels: int,
    n_topics: int | None,
    context_width: int,
) -> TopicMemoryNetwork:
    """A new network, with its topics at the k-means centres of the texts."""
    ids = topic_tokens(census, lexicon.topic_words)
    vectors = torch.from_numpy(fit_topic_vectors(census, lexicon, ids))
    if n_topics is None:
        n_topics = _count_topics(len(census.lengths), len(vectors), n_labels)
    sizes = Sizes(
        n_labels=n_labels,
        n_topics=n_topics,
        n_words=len(lexicon.words),
        n_topic_words=len(vectors),
        n_characters=len(lexicon.characters),
        vector_width=lexicon.width,
        topic_vector_width=vectors.shape[1],
        context_width=context_width,
    )
    network = TopicMemoryNetwork(recipe, sizes).cpu()
    topics = network.topics
    with torch.no_grad():
        topics.log_frequency.copy_(torch.from_numpy(log_frequencies(census, ids, len(vectors))))
        bags = make_bags(*_sample_texts(ids, census.lengths), torch.device("cpu"))
        if isinstance(topics, EmbeddedTopics):
            topics.vectors.copy_(vectors)
            texts = torch.nn.functional.embedding_bag(bags.ids, vectors, bags.offsets)
            centres = _cluster(unit(texts[bags.lengths > 0].numpy()), n_topics)
            topics.centres[: len(centres)] = torch.from_numpy(centres)
        topics.mean_mixture.copy_(topics.mixture(bags).mean(0))
    return network


def _count_topics(n_texts: int, n_topic_words: int, n_labels: int) -> int:
    """50, or as many as a small corpus has texts and words for."""
    return max(2, min(50, max(round(0.7 * n_texts**0.5), n_labels), n_topic_words // 10))


def _sample_texts(ids: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    chosen = np.random.permutation(len(lengths)) < _MOST_TEXTS_TO_CLUSTER
    return ids[np.repeat(chosen, lengths)], lengths[chosen]


def _cluster(texts: Floats, n_clusters: int) -> Floats:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_clusters = min(n_clusters, len(np.unique(texts.round(4), axis=0)))
    # With several threads, k-means adds in no fixed order, and a seed would not repeat.
    with threadpool_limits(1):
        kmeans = KMeans(n_clusters, n_init=1, max_iter=50, random_state=np.random.randint(2**31))
        return unit(kmeans.fit(texts).cluster_centers_)
