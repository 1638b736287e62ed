"""The registered architectures. Their arguments are the keys of the config's model block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from spacy.util import registry
from thinc.api import Model

from ..errors import TMNError
from ..nn import embed as embeds
from ..nn import encoders, memory, topics
from ..nn.network import ModelSpec, SentenceSpec
from .shim import NetworkShim, forward

Part = Callable[..., Any]
"""A PyTorch module's constructor, waiting for the sizes that the data decides."""


@dataclass(frozen=True)
class TopicPart:
    build: Part
    n_topics: int | None

    def __post_init__(self) -> None:
        if self.n_topics is not None and self.n_topics < 2:
            raise TMNError(f"n_topics must be 2 or more, or null, not {self.n_topics}.")


@registry.architectures("spacy_tmn.TMN.v1")
def build_tmn_v1(
    embed: Part,
    topics: TopicPart,
    memory: Part,
    encoder: Part,
    tok2vec: Model | None = None,
    joint: bool = True,
    topic_head: bool = True,
    mixed_precision: bool = False,
    learn_rate_scale: float = 1.0,
    use_table: bool = True,
    table_size: int = 50_000,
    sentence_encoder: SentenceSpec | None = None,
) -> Model:
    """A Topic Memory Network (Zeng et al., 2018), as a Thinc model that takes Docs.

    Args:
        embed: Turns frozen word vectors into the words that the classifier reads.
        topics: The neural topic model.
        memory: Joins the words to the topics.
        encoder: Pools a text's words into one vector.
        tok2vec: A transformer or tok2vec layer, whose output is added to the words.
        joint: Whether the labels' loss reaches the topic model.
        topic_head: Whether, in joint training, θ must also predict the labels on its own.
        mixed_precision: Train in bfloat16 on a GPU.
        learn_rate_scale: Multiplies the optimizer's rate for this network.
        use_table: Predict from a table with one row a word, if the network allows it.
        table_size: How many words that table keeps.
        sentence_encoder: A frozen encoder, whose scores are added to the network's.
    """
    _require_positive(table_size=table_size)
    spec = ModelSpec(
        embed=embed,
        topics=topics.build,
        memory=memory,
        encoder=encoder,
        n_topics=topics.n_topics,
        sentence=sentence_encoder,
        has_tok2vec=tok2vec is not None,
        joint=joint,
        topic_head=topic_head,
        mixed_precision=mixed_precision,
        learn_rate_scale=learn_rate_scale,
        use_table=use_table,
        table_size=table_size,
    )
    return Model(
        "spacy_tmn",
        forward,
        layers=[] if tok2vec is None else [tok2vec],
        refs={} if tok2vec is None else {"tok2vec": tok2vec},
        shims=[NetworkShim(spec)],
    )


@registry.architectures("spacy_tmn.WordEmbedding.v1")
def build_word_embedding_v1(
    width: int = 128,
    residual: bool = True,
    residual_rate: float = 3.0,
    vector_dropout: float = 0.2,
    residual_dropout: float = 0.3,
    word_dropout: float = 0.1,
) -> Part:
    """A projection of each word's frozen vector, plus a learned residual.

    Args:
        width: The width of the result.
        residual: Whether each training word has a residual.
        residual_rate: How many times the optimizer's rate the residuals learn at.
        vector_dropout: Dropout on the entries of the frozen vectors.
        residual_dropout: How often a word goes without its residual in training.
        word_dropout: How often a token is left out in training.
    """
    _require_positive(width=width)
    return partial(
        embeds.WordEmbedding,
        width=width,
        residual=residual,
        residual_rate=residual_rate,
        vector_dropout=vector_dropout,
        residual_dropout=residual_dropout,
        word_dropout=word_dropout,
    )


@registry.architectures("spacy_tmn.EmbeddedTopics.v1")
def build_embedded_topics_v1(
    n_topics: int | None = None,
    hidden_width: int = 256,
    temperature: float = 0.1,
    held_out: float = 0.4,
    kl_weight: float = 0.01,
    word_dropout: float = 0.3,
) -> TopicPart:
    """Topics as directions among word vectors: the default, which suits short texts.

    Args:
        n_topics: K. By default 50, or as many as a small corpus can fill.
        hidden_width: The width of the encoder's hidden layer.
        temperature: Divides the match of topics and words. Lower gives narrower topics.
        held_out: The share of a text's words that is predicted from the others.
        kl_weight: The weight of the KL term.
        word_dropout: The share of words left out of the θ that the classifier trains on.
    """
    _require_positive(hidden_width=hidden_width, temperature=temperature, held_out=held_out)
    build = partial(
        topics.EmbeddedTopics,
        hidden_width=hidden_width,
        temperature=temperature,
        held_out=held_out,
        kl_weight=kl_weight,
        word_dropout=word_dropout,
    )
    return TopicPart(build, n_topics)


@registry.architectures("spacy_tmn.PaperTopics.v1")
def build_paper_topics_v1(n_topics: int | None = 50, hidden_width: int = 500) -> TopicPart:
    """The paper's topic model, with `n_topics` topics and a hidden layer of `hidden_width`."""
    _require_positive(hidden_width=hidden_width)
    return TopicPart(partial(topics.PaperTopics, hidden_width=hidden_width), n_topics)


@registry.architectures("spacy_tmn.DotMemory.v1")
def build_dot_memory_v1(n_hops: int = 3, gamma: float = 0.1) -> Part:
    """The default memory, of `n_hops` hops. `gamma` weighs the words' matches against θ."""
    return _hops(memory.DotMemory, n_hops, gamma)


@registry.architectures("spacy_tmn.PaperMemory.v1")
def build_paper_memory_v1(n_hops: int = 5, gamma: float = 0.8) -> Part:
    """The paper's memory, of `n_hops` hops. `gamma` weighs the words' matches against θ."""
    return _hops(memory.PaperMemory, n_hops, gamma)


@registry.architectures("spacy_tmn.NoMemory.v1")
def build_no_memory_v1() -> Part:
    """The classifier ignores the topics."""
    return partial(memory.NoMemory)


@registry.architectures("spacy_tmn.TopicFeatures.v1")
def build_topic_features_v1() -> Part:
    """θ goes to the last layer, as in the paper's CNN+NTM."""
    return partial(memory.TopicFeatures)


@registry.architectures("spacy_tmn.TopicEnrichedWords.v1")
def build_topic_enriched_words_v1() -> Part:
    """An embedding of θ is joined to each word, as in the paper's CNN+TEWE."""
    return partial(memory.TopicEnrichedWords)


@registry.architectures("spacy_tmn.CNN.v1")
def build_cnn_v1(
    windows: list[int] = [1, 2, 3],  # noqa: B006 (a default that spaCy can write to a config)
    n_filters: int = 128,
    depth: int = 1,
    sum_words: bool = True,
    dense_width: int = 0,
) -> Part:
    """Max-pooled convolutions (Kim, 2014).

    Args:
        windows: How many words each group of filters spans.
        n_filters: The number of filters for each window.
        depth: The number of convolutions before the pooling.
        sum_words: Whether the sum of the words joins the pooled filters.
        dense_width: The width of a layer after the pooling, or 0 for none.
    """
    _require_positive(windows=min(windows, default=0), n_filters=n_filters, depth=depth)
    return partial(
        encoders.CNN,
        windows=tuple(windows),
        n_filters=n_filters,
        depth=depth,
        sum_words=sum_words,
        dense_width=dense_width,
    )


@registry.architectures("spacy_tmn.LSTM.v1")
def build_lstm_v1(
    hidden_width: int = 100, bidirectional: bool = True, attention: bool = True
) -> Part:
    """An LSTM of one layer.

    Args:
        hidden_width: The number of cells in each direction.
        bidirectional: Whether a second LSTM reads the text backwards.
        attention: Pool the states by attention, in place of taking the last.
    """
    _require_positive(hidden_width=hidden_width)
    return partial(
        encoders.LSTM, hidden_width=hidden_width, bidirectional=bidirectional, attention=attention
    )


@registry.architectures("spacy_tmn.SentenceEncoder.v1")
def build_sentence_encoder_v1(
    *, name: str = "auto", n_neighbours: int = 0, prompt: str = "", cascade: bool = False
) -> SentenceSpec:
    """A frozen sentence encoder with a linear layer, and a vote of the nearest training texts.

    Args:
        name: A sentence-transformers model or its folder. "auto" is the language's MiniLM.
        n_neighbours: How many labelled texts vote. Above 0, the model keeps their vectors, from
            which their content can partly be recovered.
        prompt: Goes before each text, as "query: " must for E5. By default, the model's.
        cascade: Run the encoder only for texts of which the calibrated network is unsure.
    """
    _require_positive(n_neighbours=n_neighbours + 1)
    return SentenceSpec(name, n_neighbours, prompt, cascade)


def _hops(kind: type[memory.HopMemory], n_hops: int, gamma: float) -> Part:
    if not 1 <= n_hops <= 6:
        raise TMNError(
            f"n_hops must be from 1 to 6, not {n_hops}. For no memory, use spacy_tmn.NoMemory.v1."
        )
    return partial(kind, n_hops=n_hops, gamma=gamma)


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if value <= 0:
            raise TMNError(f"The model setting {name} must be above 0, not {value}.")
