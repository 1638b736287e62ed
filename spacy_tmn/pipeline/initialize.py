"""A new model from the training data: its labels, its lexicon and its first weights."""

from collections.abc import Sequence

import numpy as np
import torch
from spacy.tokens import Doc
from torch.nn import functional as F

from ..errors import TMNError, warn
from ..model.device import to_device
from ..model.features import make_bags
from ..model.forward import TMNModel, get_shim
from ..nn.network import NetworkSpec, Sizes, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from ..runtime.lexicon import Lexicon
from ..runtime.vectors import Floats, Ints, LoadVectors, unit
from ..training.teacher.topics import cluster
from ..training.vocabulary import TokenizedCorpus, VocabularyRules, topic_tokens
from ..training.word_vectors import fit_lexicon, fit_topic_vectors, log_frequencies
from .scan import TrainingData
from .targets import LabelCounts

_MOST_TEXTS_TO_CLUSTER = 30_000
_USUAL_N_TOPICS = 50
_TOPICS_PER_ROOT_TEXT = 0.7
_WORDS_PER_TOPIC = 10


def init_model(
    model: TMNModel,
    data: TrainingData,
    rules: VocabularyRules,
    labels: Sequence[str],
    vectors: LoadVectors | None,
) -> None:
    """Give the `model` a lexicon and an untrained network.

    Args:
        rules: Which words to keep.
        vectors: Loads the frozen vectors. Without it, they are fitted on the texts.
    """
    shim, lexicon = get_shim(model), fit_lexicon(data.corpus, rules, vectors)
    network = init_network(
        shim.spec,
        data.corpus,
        lexicon,
        n_labels=len(labels),
        n_topics=model.attrs["n_topics"],
        context_width=model.layers[0].get_dim("nO") if model.layers else 0,
    )
    shim.install(network, lexicon)


@torch.no_grad()
def start_topics_at(model: TMNModel, docs: Sequence[Doc], weights: Floats) -> None:
    """Put each topic at the mean of the Docs that it has, by (Docs, topics) `weights`."""
    shim = get_shim(model)
    topics, device = shim.network.topics, shim.network.device
    if isinstance(topics, EmbeddedTopics):
        bags = shim.featurizer(docs).bags(device)
        texts = F.normalize(F.embedding_bag(bags.ids, topics.vectors, bags.offsets))
        centres = F.normalize(to_device(weights, device).T @ texts)
        topics.centres.copy_(torch.where(centres.any(1, keepdim=True), centres, topics.centres))
        topics.mean_mixture.copy_(topics.mixture(bags).mean(0))


def settle_labels(first: Sequence[str], counts: LabelCounts, named: Sequence[str]) -> list[str]:
    """The labels known beforehand, then the other ones in the data. None make a topic model."""
    labels = list(dict.fromkeys([*first, *sorted({*counts.true, *named})]))
    if len(labels) == 1 and not counts.multi_label:
        raise TMNError(
            f"textcat_tmn needs two labels or more, and found only {labels[0]!r}. Add examples of "
            "another label, or use textcat_tmn_multilabel for a yes-or-no question."
        )
    if counts.multi_label and counts.n_labelled and not counts.has_negatives:
        warn(
            "The training data has no negatives: a label that is absent from cats is unknown, so "
            "the model will learn to give every label to every text. Set the labels that do not "
            "apply to 0.0, or let `spacy-tmn convert` fill them in from a list of true labels."
        )
    return labels


def init_network(
    spec: NetworkSpec,
    corpus: TokenizedCorpus,
    lexicon: Lexicon,
    *,
    n_labels: int,
    n_topics: int | None,
    context_width: int,
) -> TopicMemoryNetwork:
    """A new network, with its topics at the k-means centres of the texts."""
    ids = topic_tokens(corpus, lexicon.topic_words)
    vectors = torch.from_numpy(fit_topic_vectors(corpus, lexicon, ids))
    if n_topics is None:
        n_topics = _count_topics(len(corpus.lengths), len(vectors), n_labels)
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
    network = TopicMemoryNetwork(spec, sizes).cpu()
    topics = network.topics
    with torch.no_grad():
        topics.log_frequency.copy_(torch.from_numpy(log_frequencies(corpus, ids, len(vectors))))
        bags = make_bags(*_sample_texts(ids, corpus.lengths), torch.device("cpu"))
        texts = F.embedding_bag(bags.ids, vectors, bags.offsets)
        centres = cluster(unit(texts[bags.lengths > 0].numpy()), n_topics)
        topics.start_at(torch.from_numpy(centres), vectors, bags)
        topics.mean_mixture.copy_(topics.mixture(bags).mean(0))
    return network


def _count_topics(n_texts: int, n_topic_words: int, n_labels: int) -> int:
    """The usual number, or as many as a small corpus has texts and words for."""
    for_texts = max(round(_TOPICS_PER_ROOT_TEXT * n_texts**0.5), n_labels)
    return max(2, min(_USUAL_N_TOPICS, for_texts, n_topic_words // _WORDS_PER_TOPIC))


def _sample_texts(ids: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    chosen = np.random.permutation(len(lengths)) < _MOST_TEXTS_TO_CLUSTER
    return ids[np.repeat(chosen, lengths)], lengths[chosen]
