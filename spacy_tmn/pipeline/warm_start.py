"""Going on from a trained model, with room for the words and labels of new training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from spacy.vocab import Vocab
from thinc.api import Model

from ..errors import TMNError
from ..model.forward import TMNModel, get_shim
from ..nn.network import NetworkSpec, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from ..runtime.lexicon import Lexicon
from ..runtime.state import State
from ..runtime.vectors import Floats, unit
from ..training.vocabulary import TokenizedCorpus, VocabularyRules, choose_vocabulary, topic_tokens
from ..training.word_vectors import fit_topic_vectors, log_frequencies
from .replay import NO_REPLAY, ReplayBuffer, make_replay_buffer
from .scan import TrainingData
from .targets import LabelCounts

_NEW_WORD_DISCOUNT = 1.0
"""New topic words start e times rarer than they are, and so do not flood the old topics."""
_BROAD_DATA = 0.8
"""New texts with less than this share of the old topic words may not move the topics,
which would all bend to what little those texts are about."""
_OTHER_ARCHITECTURE = (
    "The model that init_from names has another architecture than this config. Copy the "
    "model block from its config.cfg, or use `spacy-tmn train --init-from`, which does."
)
_FEW_EXAMPLES = 10
_RARE_SHARE = 0.25
"""An old label is replayed if it has under `_FEW_EXAMPLES` and this share of a typical label's."""


@dataclass(frozen=True)
class SavedModel:
    """The parts of the component that `init_from` names."""

    model: TMNModel
    state: State
    vocab: Vocab


def warm_start(
    model: TMNModel,
    saved: SavedModel,
    data: TrainingData,
    rules: VocabularyRules,
    labels: Sequence[str],
) -> ReplayBuffer:
    """Copy the `saved` weights into the `model`, and return examples to replay.

    Args:
        rules: Which new words to add.
        labels: The saved labels, and then any new ones.
    """
    counts, old = data.counts, saved.state
    if old.labels and old.multi_label != counts.multi_label:
        raise TMNError(
            "init_from cannot turn a single-label model into a multi-label one, or back. "
            "Use the saved model's kind of component, or train from the start."
        )
    shim, source = get_shim(model), get_shim(saved.model)
    corpus = data.corpus
    if not corpus.normalizer.keep_case:
        corpus = replace(corpus, words=list(map(source.lexicon.spell, corpus.words)))
    for tok2vec, trained in zip(model.layers, saved.model.layers, strict=False):
        _copy_weights(trained, tok2vec)
    shim.install(
        *resize_network(
            shim.spec, source.network, source.lexicon, corpus, rules, n_labels=len(labels)
        )
    )
    rare_labels = _find_rare_labels(old, counts)
    # A listener's batch is fixed by the component upstream, so nothing can be added to it.
    if not rare_labels or model.layers or not len(corpus.lengths):
        return NO_REPLAY
    return make_replay_buffer(
        saved.model, old, saved.vocab, corpus, rules, rare_labels=rare_labels, labels=labels
    )


def _find_rare_labels(old: State, counts: LabelCounts) -> list[str]:
    """The old labels of which the new data has few examples, for its size."""
    sizes = [size for size in counts.true.values() if size]
    enough = min(_FEW_EXAMPLES, _RARE_SHARE * np.median(sizes or [1]))
    return [label for label in old.labels if counts.true.get(label, 0) < enough]


def resize_network(
    spec: NetworkSpec,
    old: TopicMemoryNetwork,
    lexicon: Lexicon,
    corpus: TokenizedCorpus,
    rules: VocabularyRules,
    *,
    n_labels: int,
) -> tuple[TopicMemoryNetwork, Lexicon]:
    """Copy the network, with new words and labels after the old. Topics keep their ids."""
    words, topic_words = choose_vocabulary(corpus, rules, extending=True)
    embedded = isinstance(old.topics, EmbeddedTopics)
    grown = Lexicon(
        words=_extend(lexicon.words, words, rules.max_words),
        topic_words=_extend(lexicon.topic_words, topic_words * embedded, rules.max_topic_words),
        characters=lexicon.characters,
        vectors=lexicon.vectors,
        centre=lexicon.centre,
        normalizer=lexicon.normalizer,
        common_words=lexicon.common_words,
        name_phrases=lexicon.name_phrases,
    )
    sizes = replace(
        old.sizes, n_labels=n_labels, n_words=len(grown.words), n_topic_words=len(grown.topic_words)
    )
    network = TopicMemoryNetwork(spec, sizes).cpu()
    weights = {name: value.cpu() for name, value in old.state_dict().items()}
    if _shapes(TopicMemoryNetwork(spec, old.sizes)) != _shapes(old):
        raise TMNError(_OTHER_ARCHITECTURE)
    for name, value in network.state_dict().items():
        value.zero_()[tuple(map(slice, weights[name].shape))] = weights[name]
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


def _copy_weights(trained: Model, layer: Model) -> None:
    """Keep a tok2vec layer of the component's own. A listener has no weights."""
    try:
        if any(node.param_names or node.shims for node in trained.walk()):
            layer.from_bytes(trained.to_bytes())
    except ValueError as error:
        raise TMNError(_OTHER_ARCHITECTURE) from error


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
