"""The Topic Memory Network, put together from its four parts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Bags, Sequences
from .embed import WordEmbedding
from .encoders import CNN, LSTM
from .memory import Memory, Reading
from .topics import TopicModel


@dataclass(frozen=True)
class Recipe:
    """What the config decides: the parts, each still waiting for its sizes."""

    embed: Callable[..., WordEmbedding]
    topics: Callable[..., TopicModel]
    memory: Callable[..., Memory]
    encoder: Callable[..., CNN | LSTM]
    joint: bool = True
    """Whether the classification loss reaches the topic model."""


@dataclass(frozen=True)
class Sizes:
    """What the training data decides."""

    n_labels: int
    n_topics: int
    n_words: int
    n_topic_words: int
    vector_width: int
    topic_vector_width: int
    context_width: int = 0


class TopicMemoryNetwork(nn.Module):
    """Zeng et al. (2018): words and topics meet in a memory, which an encoder classifies."""

    def __init__(self, recipe: Recipe, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.joint = recipe.joint
        self.embed = recipe.embed(
            n_words=sizes.n_words,
            vector_width=sizes.vector_width,
            context_width=sizes.context_width,
        )
        self.topics = recipe.topics(
            n_topics=sizes.n_topics,
            n_words=sizes.n_topic_words,
            vector_width=sizes.topic_vector_width,
        )
        self.memory = recipe.memory(
            width=self.embed.width, n_topics=sizes.n_topics, basis_width=self.topics.basis_width
        )
        self.encoder = recipe.encoder(input_width=self.memory.sequence_width)
        n_features = self.encoder.output_width + self.memory.summary_width
        self.output = nn.Linear(n_features, sizes.n_labels)

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    @torch.no_grad()
    def expect_odds(self, prior: list[float]) -> None:
        """Start sigmoid outputs at each label's share.

        From 0.5, the first steps would spend the filters on pushing every label down.
        """
        self.output.bias.copy_(torch.tensor(prior).logit(eps=1e-3))

    def basis(self, topic_word_weights: Tensor | None = None) -> Tensor:
        """The topics as the memory sees them. Pass the weights if they are at hand."""
        if not self.memory.uses_topics:
            return self.output.weight.new_zeros(0)
        if topic_word_weights is None:
            topic_word_weights = self.topics.topic_word_weights()
        return self.topics.basis(topic_word_weights)

    def read(
        self, sequences: Sequences, mixture: Tensor, basis: Tensor, *, trace: bool = False
    ) -> Reading:
        """Embed the words and take them through the memory."""
        if not self.joint:
            mixture, basis = mixture.detach(), basis.detach()
        words = self.embed(sequences.vectors, sequences.word_ids, sequences.context)
        return self.memory(words, self.embed.drop_words(sequences.tokens), mixture, basis, trace)

    def classify(self, reading: Reading, tokens: Tensor, dropout: float = 0.0) -> Tensor:
        """The (B, labels) logits."""
        n_extra_rows = reading.sequence.shape[1] - tokens.shape[1]
        lengths = (tokens > 0).sum(1).clamp(min=1) + n_extra_rows
        features = torch.cat([self.encoder(reading.sequence, lengths), reading.summary], -1)
        return self.output(F.dropout(features, dropout, self.training)).float()

    def forward(
        self, sequences: Sequences, bags: Bags, basis: Tensor, dropout: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The (B, labels) logits and the (B, K) mixtures."""
        mixture = self.topics.mixture(bags)
        reading = self.read(sequences, mixture, basis)
        return self.classify(reading, sequences.tokens, dropout), mixture
