"""The weights that training starts from: new ones, or a trained model's with room for more."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch.nn import functional as F

from ..errors import TMNError
from ..nn.batch import make_bags
from ..nn.device import CPU
from ..nn.inference import TorchNetwork, torch_network
from ..nn.network import ModelSpec, Sizes, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from ..runtime.decisions import Calibration
from ..runtime.labels import match_labels
from ..runtime.lexicon import Lexicon
from ..runtime.model import Model
from ..runtime.vectors import Floats, unit
from .dataset import Dataset
from .settings import Recipe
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


def retire_labels(data: Dataset, settings: Recipe) -> tuple[Dataset, Recipe]:
    """Drop the saved model's labels that are gone, from the dataset and from that model."""
    saved = settings.start
    if saved is None:
        return data, settings
    retired = [*settings.drop_labels, *_find_relabelled(data, settings, saved)]
    retired = [label for label in saved.labels if label in retired]
    if not retired:
        return data, settings
    is_kept = ~np.isin(data.labels, retired)
    labels = list(compress(data.labels, is_kept))
    data = replace(data, labels=labels, gold=data.gold[:, is_kept])
    return data, replace(settings, saved=_drop_labels(saved, retired), drop_labels=retired)


def _find_relabelled(data: Dataset, settings: Recipe, saved: Model) -> list[str]:
    """Find the saved labels that no row has, although most of their old rows are here.

    A model does not store which label a row had, but it knows its training texts by heart.
    """
    wanted = match_labels([*(settings.labels or ()), *(settings.label_names or ())], saved.labels)
    has_rows = np.nansum(data.gold[:, : len(saved.labels)], 0) > 0
    is_absent = ~has_rows & ~np.isin(saved.labels, list(wanted.values()))
    labelled = {data.hashes[row]: data.texts[row] for row in np.flatnonzero(data.labelled)}
    texts = list(labelled.values()) if is_absent.any() else []
    old_texts = list(compress(texts, saved.has_seen(texts)))
    if not old_texts:
        return []
    n_found = (saved.predict(old_texts).probabilities > 0.5).sum(0)
    n_trained = np.array(saved.prior) * len(saved.trained_on)
    return list(compress(saved.labels, is_absent & (n_found > n_trained / 2)))


@torch.no_grad()
def _drop_labels(saved: Model, retired: list[str]) -> Model:
    """Copy a model to go on from, without some labels. Training fits any sentence head anew."""
    is_kept, old = ~np.isin(saved.labels, retired), torch_network(saved)
    module = TopicMemoryNetwork(old.spec, replace(old.module.sizes, n_labels=int(is_kept.sum())))
    weights = {name: value.cpu() for name, value in old.module.state_dict().items()}
    for name in weights:
        if name.startswith(("output.", "topic_head.")):
            weights[name] = weights[name][torch.from_numpy(is_kept)]
    module.cpu().load_state_dict(weights)
    return replace(
        saved,
        network=TorchNetwork(old.spec, module, saved.lexicon, saved.multi_label),
        labels=list(compress(saved.labels, is_kept)),
        prior=list(compress(saved.prior, is_kept)),
        terms=saved.terms and replace(saved.terms, weights=saved.terms.weights[:, is_kept]),
        head=None,
        calibration=_keep_targets(saved.calibration, retired),
        parents={label: name for label, name in saved.parents.items() if label not in retired},
    )


def _keep_targets(old: Calibration, retired: list[str]) -> Calibration:
    recall, label_precision = (
        {label: share for label, share in shares.items() if label not in retired}
        for shares in (old.recall, old.label_precision)
    )
    return replace(old, recall=recall, label_precision=label_precision)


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
