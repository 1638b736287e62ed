"""The weights that training starts from: new ones, or a trained model's with room for more."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional as F

from ..errors import TMNError
from ..nn.batch import make_bags
from ..nn.device import CPU
from ..nn.inference import torch_network
from ..nn.network import ModelSpec, Sizes, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from ..runtime.lexicon import Lexicon
from ..runtime.model import Model
from ..runtime.vectors import Floats, unit
from .teacher.graph import cluster
from .vocabulary import (
    TokenizedCorpus,
    VocabularyRules,
    choose_vocabulary,
    count_name_phrases,
    topic_tokens,
)
from .word_vectors import fit_topic_vectors, log_frequencies

_MOST_TEXTS_TO_CLUSTER = 30_000
_NEW_WORD_DISCOUNT = 1.0
"""New topic words start e times rarer than they are, and so do not flood the old topics."""
_BROAD_DATA = 0.8
"""New texts with less than this share of the old topic words may not move the topics,
which would all bend to what little those texts are about."""
OTHER_ARCHITECTURE = (
    "The model that init_from names has another architecture than this config. Copy the "
    "model block from its config.cfg, or use `spacy-tmn train --init-from`, which does."
)


@torch.no_grad()
def new_network(
    spec: ModelSpec,
    corpus: TokenizedCorpus,
    lexicon: Lexicon,
    rng: np.random.Generator,
    **sizes: int,
) -> TopicMemoryNetwork:
    """A network on the CPU, with its topics at the k-means centres of the texts.

    Args:
        sizes: The `Sizes` that the lexicon does not decide.
    """
    ids = topic_tokens(corpus, lexicon.topic_words)
    vectors = torch.from_numpy(fit_topic_vectors(corpus, lexicon, ids))
    sizes |= {"n_words": len(lexicon.words), "n_characters": len(lexicon.characters)}
    sizes |= {"n_topic_words": len(vectors), "topic_vector_width": vectors.shape[1]}
    network = TopicMemoryNetwork(spec, Sizes(vector_width=lexicon.width, **sizes)).cpu()
    topics, chosen = network.topics, rng.permutation(len(corpus.lengths)) < _MOST_TEXTS_TO_CLUSTER
    topics.log_frequency.copy_(torch.from_numpy(log_frequencies(corpus, ids, len(vectors))))
    bags = make_bags(ids[chosen.repeat(corpus.lengths)], corpus.lengths[chosen], CPU)
    texts = unit(F.embedding_bag(bags.ids, vectors, bags.offsets)[bags.lengths > 0].numpy())
    centres = cluster(texts, topics.n_topics, seed=int(rng.integers(2**31)))
    topics.start_at(torch.from_numpy(centres), vectors, bags)
    topics.mean_mixture.copy_(topics.mixture(bags).mean(0))
    return network


@torch.no_grad()
def move_topics(
    network: TopicMemoryNetwork, lexicon: Lexicon, corpus: TokenizedCorpus, weights: Floats
) -> None:
    """Put each topic at the mean of its texts, by the (texts, topics) `weights` of a corpus."""
    if isinstance(topics := network.topics, EmbeddedTopics):
        bags = make_bags(topic_tokens(corpus, lexicon.topic_words), corpus.lengths, CPU)
        texts = F.normalize(F.embedding_bag(bags.ids, topics.vectors, bags.offsets))
        centres = F.normalize(torch.from_numpy(weights).T @ texts)
        topics.centres.copy_(torch.where(centres.any(1, keepdim=True), centres, topics.centres))
        topics.mean_mixture.copy_(topics.mixture(bags).mean(0))


def grow_network(
    spec: ModelSpec,
    start: Model,
    corpus: TokenizedCorpus,
    rules: VocabularyRules,
    n_labels: int,
) -> tuple[TopicMemoryNetwork, Lexicon]:
    """A trained network's copy on the CPU, with room for new words and labels."""
    old, lexicon = torch_network(start).module, start.lexicon
    if not corpus.reader.keep_case:
        corpus = replace(corpus, words=list(map(lexicon.spell, corpus.words)))
    words, topic_words = choose_vocabulary(corpus, rules, extending=True)
    embedded = isinstance(old.topics, EmbeddedTopics)
    phrases = lexicon.name_phrases
    grown = Lexicon(
        words=sorted(_extend(lexicon.words, words, rules.max_words)),
        topic_words=_extend(lexicon.topic_words, topic_words * embedded, rules.max_topic_words),
        characters=lexicon.characters,
        vectors=lexicon.vectors,
        centre=lexicon.centre,
        reader=lexicon.reader,
        common_words=lexicon.common_words,
        name_phrases=None
        if phrases is None
        else phrases | count_name_phrases(corpus, topic_words, rules),
    )
    sizes = replace(
        old.sizes, n_labels=n_labels, n_words=len(grown.words), n_topic_words=len(grown.topic_words)
    )
    network = TopicMemoryNetwork(spec, sizes).cpu()
    weights = {name: value.cpu() for name, value in old.state_dict().items()}
    if _shapes(TopicMemoryNetwork(spec, old.sizes)) != _shapes(old):
        raise TMNError(OTHER_ARCHITECTURE)
    for name, value in network.state_dict().items():
        value.zero_()[tuple(map(slice, weights[name].shape))] = weights[name]
    if network.embed.residual is not None:  # The old words have other rows among the new ones.
        rows = torch.from_numpy(grown.word_ids(lexicon.words)[:, 0])
        network.embed.residual.data.zero_()[rows] = weights["embed.residual"][1:]
    n_old = old.sizes.n_topic_words
    if isinstance(network.topics, EmbeddedTopics) and sizes.n_topic_words > n_old:
        vectors, log_frequency = _place_topic_words(
            corpus, grown, weights["topics.vectors"].numpy()
        )
        network.topics.vectors[n_old:] = torch.from_numpy(vectors)
        network.topics.log_frequency[n_old:] = torch.from_numpy(log_frequency)
    covered = len(set(lexicon.topic_words).intersection(corpus.words)) / n_old
    if isinstance(network.topics, EmbeddedTopics) and covered < _BROAD_DATA:
        network.topics.centres.requires_grad_(False)
        network.topics.word_residual.requires_grad_(False)
    return network, grown


def _extend(old: list[str], new: list[str], limit: int) -> list[str]:
    return list(dict.fromkeys(old + new))[: max(limit, len(old))]


def _shapes(network: TopicMemoryNetwork) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in network.state_dict().items()}


def _place_topic_words(
    corpus: TokenizedCorpus, lexicon: Lexicon, old: Floats
) -> tuple[Floats, Floats]:
    """The new topic words' vectors and log frequencies.

    Vectors fitted on the new texts have other axes, so they are turned until the old
    words lie as near to their old places as they can (orthogonal Procrustes).
    """
    ids = topic_tokens(corpus, lexicon.topic_words)
    fitted = fit_topic_vectors(corpus, lexicon, ids)
    left, _, right = np.linalg.svd(fitted[: len(old)].T @ old, full_matrices=False)
    log_frequency = log_frequencies(corpus, ids, len(fitted))[len(old) :]
    return unit(fitted[len(old) :] @ left @ right), log_frequency - _NEW_WORD_DISCOUNT
