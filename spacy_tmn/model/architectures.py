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
from ..nn.network import NetworkSpec
from .forward import TMNModel, forward
from .shim import NetworkShim, RunOptions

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
def build_tmn(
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
) -> TMNModel:
    """A Topic Memory Network. See docs/api.md for the settings."""
    _require_positive(table_size=table_size)
    shim = NetworkShim(
        NetworkSpec(embed, topics.build, memory, encoder, joint, topic_head),
        RunOptions(mixed_precision, learn_rate_scale, use_table, table_size),
    )
    return Model(
        "spacy_tmn",
        forward,
        layers=[] if tok2vec is None else [tok2vec],
        refs={} if tok2vec is None else {"tok2vec": tok2vec},
        shims=[shim],
        attrs={"dropout_rate": 0.0, "n_topics": topics.n_topics},
    )


@registry.architectures("spacy_tmn.WordEmbedding.v1")
def build_word_embedding(
    width: int = 128,
    residual: bool = True,
    residual_rate: float = 3.0,
    vector_dropout: float = 0.2,
    residual_dropout: float = 0.3,
    word_dropout: float = 0.1,
) -> Part:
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
def build_embedded_topics(
    n_topics: int | None = None,
    hidden_width: int = 256,
    temperature: float = 0.1,
    held_out: float = 0.4,
    kl_weight: float = 0.01,
    word_dropout: float = 0.3,
) -> TopicPart:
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
def build_paper_topics(n_topics: int | None = 50, hidden_width: int = 500) -> TopicPart:
    _require_positive(hidden_width=hidden_width)
    return TopicPart(partial(topics.PaperTopics, hidden_width=hidden_width), n_topics)


@registry.architectures("spacy_tmn.DotMemory.v1")
def build_dot_memory(n_hops: int = 3, gamma: float = 0.1) -> Part:
    return _hops(memory.DotMemory, n_hops, gamma)


@registry.architectures("spacy_tmn.PaperMemory.v1")
def build_paper_memory(n_hops: int = 5, gamma: float = 0.8) -> Part:
    return _hops(memory.PaperMemory, n_hops, gamma)


@registry.architectures("spacy_tmn.NoMemory.v1")
def build_no_memory() -> Part:
    return partial(memory.NoMemory)


@registry.architectures("spacy_tmn.TopicFeatures.v1")
def build_topic_features() -> Part:
    return partial(memory.TopicFeatures)


@registry.architectures("spacy_tmn.TopicEnrichedWords.v1")
def build_topic_enriched_words() -> Part:
    return partial(memory.TopicEnrichedWords)


@registry.architectures("spacy_tmn.CNN.v1")
def build_cnn(
    windows: list[int] = [1, 2, 3],  # noqa: B006 (a default that spaCy can write to a config)
    n_filters: int = 128,
    depth: int = 1,
    sum_words: bool = True,
    dense_width: int = 0,
) -> Part:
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
def build_lstm(hidden_width: int = 100, bidirectional: bool = True, attention: bool = True) -> Part:
    _require_positive(hidden_width=hidden_width)
    return partial(
        encoders.LSTM, hidden_width=hidden_width, bidirectional=bidirectional, attention=attention
    )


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
