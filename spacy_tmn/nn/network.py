"""The Topic Memory Network, put together from its four parts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Bags, Sequences
from .embed import VECTOR_SCALE, WordEmbedding, dropout
from .encoders import CNN, LSTM
from .memory import DotMemory, Memory, MemoryInput, MemoryOutput
from .topics import TopicModel, Topics


@dataclass(frozen=True)
class SentenceSpec:
    """Holds the config's block for `spacy_tmn.SentenceEncoder.v1`, which explains it."""

    name: str
    n_neighbours: int
    prompt: str = ""
    cascade: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Holds the config's block for `spacy_tmn.TMN.v1`. Its parts are built once sizes are known."""

    embed: Callable[..., WordEmbedding]
    topics: Callable[..., TopicModel]
    memory: Callable[..., Memory]
    encoder: Callable[..., CNN | LSTM]
    n_topics: int | None
    sentence: SentenceSpec | None
    has_tok2vec: bool
    joint: bool
    topic_head: bool
    mixed_precision: bool
    learn_rate_scale: float
    use_table: bool
    table_size: int


@dataclass(frozen=True)
class Sizes:
    """Holds the network's sizes that the training data decides."""

    n_labels: int
    n_topics: int
    n_words: int
    n_topic_words: int
    vector_width: int
    topic_vector_width: int
    n_characters: int = 0
    context_width: int = 0


class TopicMemoryNetwork(nn.Module):
    """Classifies texts from their words and topics, which meet in a memory (Zeng et al., 2018)."""

    def __init__(self, spec: ModelSpec, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.joint = spec.joint
        self.embed = spec.embed(
            n_words=sizes.n_words,
            n_characters=sizes.n_characters,
            vector_width=sizes.vector_width,
            context_width=sizes.context_width,
        )
        self.topics = spec.topics(
            n_topics=sizes.n_topics,
            n_words=sizes.n_topic_words,
            vector_width=sizes.topic_vector_width,
        )
        self.memory = spec.memory(
            width=self.embed.width, n_topics=sizes.n_topics, basis_width=self.topics.basis_width
        )
        for weight in self.memory.basis_weights():
            weight.detach().mul_(self.topics.basis_gain)
        self.encoder = spec.encoder(input_width=self.memory.sequence_width)
        n_features = self.encoder.output_width + self.memory.summary_width
        has_head = spec.topic_head and spec.joint
        with warnings.catch_warnings():  # A model of topics alone has no labels.
            warnings.filterwarnings("ignore", "Initializing zero-element tensors")
            self.output = nn.Linear(n_features, sizes.n_labels)
            self.topic_head = nn.Linear(sizes.n_topics, sizes.n_labels) if has_head else None

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def rate_factors(self) -> dict[Tensor, float]:
        """Map the dense weights that learn at a multiple of the optimizer's rate to that factor."""
        of_memory = dict.fromkeys(self.memory.basis_weights(), self.topics.basis_gain)
        return self.topics.rate_factors() | of_memory

    @torch.no_grad()
    def init_bias_from_prior(self, prior: list[float]) -> None:
        """Start sigmoid outputs at each label's share.

        From 0.5, the first steps would spend the filters on pushing every label down.
        """
        odds = torch.tensor(prior).logit(eps=1e-3)
        self.output.bias.copy_(odds)
        if self.topic_head is not None:
            self.topic_head.bias.copy_(odds)

    def read(
        self, sequences: Sequences, mixture: Tensor, topics: Topics, *, trace: bool = False
    ) -> MemoryOutput:
        """Embed the words and take them through the memory."""
        return self.memory(self._embed(sequences, mixture, topics), trace)

    def classify(self, recalled: MemoryOutput, tokens: Tensor, rate: float = 0.0) -> Tensor:
        """Compute the (B, labels) logits, with dropout at this `rate` before the last layer."""
        n_extra_rows = recalled.sequence.shape[1] - tokens.shape[1]
        lengths = (tokens > 0).sum(1).clamp(min=1) + n_extra_rows
        return self._score(self.encoder(recalled.sequence, lengths), recalled.summary, rate)

    @property
    def reads_words_once(self) -> bool:
        """Tell whether all the work before the pooling is done once for each distinct word."""
        is_shallow = isinstance(self.encoder, CNN) and self.encoder.depth == 1
        return is_shallow and isinstance(self.memory, DotMemory) and not self.sizes.context_width

    def forward(
        self, sequences: Sequences, bags: Bags, topics: Topics, rate: float = 0.0
    ) -> Tensor:
        """Compute the (heads, B, labels) logits to train: the classifier's and the topic head's.

        The classifier can do without θ, so it does little to line topics up with labels.
        The topic head cannot. It has no part in predictions.
        """
        mixture = self.topics.mixture(bags)
        inputs = self._embed(sequences, mixture, topics)
        if self.reads_words_once:
            assert isinstance(self.memory, DotMemory) and isinstance(self.encoder, CNN)
            words, _, _, summary = self.memory.recall(inputs)
            lengths = (sequences.tokens > 0).sum(1).clamp(min=1)
            pooled = self.encoder.pool_words(words, inputs.tokens, lengths)
            logits = [self._score(pooled, summary, rate)]
        else:
            logits = [self.classify(self.memory(inputs), sequences.tokens, rate)]
        if self.topic_head is not None:
            logits.append(self.topic_head(VECTOR_SCALE * mixture).float())
        return torch.stack(logits)

    def _embed(self, sequences: Sequences, mixture: Tensor, topics: Topics) -> MemoryInput:
        return MemoryInput(
            words=self.embed(sequences.vectors, sequences.word_ids, sequences.context),
            affinity=topics.affinity(sequences.topic_ids),
            tokens=self.embed.drop_words(sequences.tokens),
            mixture=mixture if self.joint else mixture.detach(),
            basis=topics.basis if self.joint else topics.basis.detach(),
        )

    def _score(self, pooled: Tensor, summary: Tensor, rate: float) -> Tensor:
        features = torch.cat([pooled, summary], -1)
        return self.output(dropout(features, rate, self.training)).float()


def classification_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, *, multi_label: bool, smoothing: float
) -> Tensor:
    """Compute each head's cross entropy, summed over the texts: (heads,).

    Args:
        logits: (heads, B, labels).
        targets: (B, labels), hard or soft labels.
        weights: (B, labels) if `multi_label`, where 0 leaves out an unknown label. Else (B, 1).
        smoothing: The share of each target that is spread evenly over the labels.
    """
    targets = (1 - smoothing) * targets + smoothing / max(2, targets.shape[1])
    targets = targets.expand_as(logits)
    if multi_label:
        losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    else:
        losses = F.cross_entropy(logits.mT, targets.mT, reduction="none")[..., None]
    return (weights * losses).sum((1, 2))
