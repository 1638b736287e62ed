"""A new model from the training data: its labels, its lexicon and its first weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import resolve_dot_names

from ..errors import TMNError, warn
from ..model.features import make_bags
from ..model.forward import TMNModel, get_shim
from ..model.tokens import Tokenizer, read_words
from ..nn.network import NetworkSpec, Sizes, TopicMemoryNetwork
from ..nn.topics import EmbeddedTopics
from ..runtime.state import State
from ..vocab.corpus import TokenizedCorpus
from ..vocab.fitting import fit_lexicon, fit_topic_vectors, log_frequencies
from ..vocab.lexicon import Lexicon
from ..vocab.normalize import Normalizer
from ..vocab.vectors import Floats, Ints, LoadVectors, unit
from ..vocab.vocabulary import VocabularyRules, topic_tokens
from .objective import SYNTHETIC
from .repeats import limit_repeats
from .targets import LabelCounts

MAX_STREAMED_TEXTS = 1_000_000
"""How much of a streamed corpus, which may have no end, the vocabulary is built from."""
_SPACY_STREAM_SAMPLE = 100
_MOST_TEXTS_TO_CLUSTER = 30_000
_USUAL_N_TOPICS = 50
_TOPICS_PER_ROOT_TEXT = 0.7
_WORDS_PER_TOPIC = 10


@dataclass(frozen=True)
class TrainingData:
    """What one pass over the training examples has found."""

    corpus: TokenizedCorpus
    counts: LabelCounts


def scan_examples(
    get_examples: Callable[[], Iterable[Example]],
    nlp: Language | None,
    normalizer: Normalizer,
    tokenizer: Tokenizer | None,
    *,
    multi_label: bool,
) -> TrainingData:
    """Take the words and the labels in one pass, since each pass reads the corpus anew."""

    def read(examples: Iterable[Example]) -> TrainingData:
        counts = LabelCounts(multi_label)

        def docs() -> Iterator[Doc]:
            for example in limit_repeats(map(_check_example, examples)):
                counts.add(example.reference)
                if SYNTHETIC not in example.reference.user_data:
                    yield example.predicted

        texts = read_words(docs(), normalizer, tokenizer)
        return TrainingData(TokenizedCorpus.from_texts(texts, normalizer), counts)

    # Of a streamed corpus, spaCy hands over only a sample, which is no vocabulary.
    streamed = nlp is not None and nlp.config["training"]["max_epochs"] == -1
    if nlp is not None and streamed and _is_spacys_sample(get_examples()):
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
        return read(islice(corpus(nlp), MAX_STREAMED_TEXTS))
    return read(get_examples())


def _is_spacys_sample(examples: Iterable[Example]) -> bool:
    return len(list(islice(examples, _SPACY_STREAM_SAMPLE + 1))) == _SPACY_STREAM_SAMPLE


def _check_example(example: Example) -> Example:
    if not isinstance(example, Example):
        raise TypeError(f"get_examples must give Examples, not {type(example)}.")
    return example


def init_model(
    model: TMNModel,
    data: TrainingData,
    rules: VocabularyRules,
    labels: Sequence[str],
    vectors: LoadVectors | None,
) -> State:
    """Give the `model` a lexicon and an untrained network, and return its state.

    Args:
        rules: Which words to keep.
        labels: The labels known beforehand, which come first.
        vectors: Loads the frozen vectors. Without it, they are fitted on the texts.
    """
    labels, shim = settle_labels(labels, data.counts), get_shim(model)
    lexicon = fit_lexicon(data.corpus, rules, vectors)
    network = init_network(
        shim.spec,
        data.corpus,
        lexicon,
        n_labels=len(labels),
        n_topics=model.attrs["n_topics"],
        context_width=model.layers[0].get_dim("nO") if model.layers else 0,
    )
    prior = data.counts.prior(labels)
    if data.counts.multi_label:
        network.init_bias_from_prior(prior)
    shim.install(network, lexicon)
    return State(data.counts.multi_label, labels, prior)


def settle_labels(first: Sequence[str], counts: LabelCounts) -> list[str]:
    """The labels known beforehand, then the other ones in the data."""
    labels = list(dict.fromkeys([*first, *sorted(counts.true)]))
    if not labels:
        raise TMNError(
            "The TMN component found no labels. Pass examples whose reference Docs have cats to "
            "nlp.initialize(), or make a corpus with `spacy-tmn convert`."
        )
    if len(labels) < 2 and not counts.multi_label:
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
        if isinstance(topics, EmbeddedTopics):
            topics.vectors.copy_(vectors)
            texts = torch.nn.functional.embedding_bag(bags.ids, vectors, bags.offsets)
            centres = _cluster(unit(texts[bags.lengths > 0].numpy()), n_topics)
            topics.centres[: len(centres)] = torch.from_numpy(centres)
        topics.mean_mixture.copy_(topics.mixture(bags).mean(0))
    return network


def _count_topics(n_texts: int, n_topic_words: int, n_labels: int) -> int:
    """The usual number, or as many as a small corpus has texts and words for."""
    for_texts = max(round(_TOPICS_PER_ROOT_TEXT * n_texts**0.5), n_labels)
    return max(2, min(_USUAL_N_TOPICS, for_texts, n_topic_words // _WORDS_PER_TOPIC))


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
