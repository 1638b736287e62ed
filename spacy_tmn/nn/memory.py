"""The topic memory, and the simpler ways of joining topics to words that it is compared with."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import add_up, gather
from .embed import dropout

MATCH_BIAS = -2.0
"""Starts `DotMemory` with a word matching few topics."""
HOP_SCALE = 0.1
"""How much of what it recalls a hop of `DotMemory` adds to a word."""
_HOP_DROPOUT = 0.1


@dataclass(frozen=True)
class MemoryInput:
    """Holds a batch as it enters the memory."""

    words: Tensor
    """(N, E)"""
    affinity: Tensor
    """(N, K): how much each word belongs to each topic, by the topic model."""
    tokens: Tensor
    """(B, L), as in `Sequences`."""
    mixture: Tensor
    """(B, K): θ."""
    basis: Tensor
    """(K, basis width): the topics."""


@dataclass(frozen=True)
class MemoryOutput:
    """Holds a batch after the memory. All that follows depends on `words` and `topics` alone."""

    words: Tensor
    """(B, L, E): the tokens, with zeros as padding."""
    topics: Tensor
    """(B, K): how much each topic weighs in each text."""
    sequence: Tensor
    """(B, S, `sequence_width`), for the encoder. Any rows beyond L come first."""
    summary: Tensor
    """(B, `summary_width`), for the last layer."""
    matches: list[Tensor] = field(default_factory=list)
    """The matrix P of each hop, (B, L, K), if asked for."""


class Memory(nn.Module, ABC):
    """Joins a batch's words, (N, E), to its topics.

    Args:
        width: E, the width of a word.
        n_topics: K.
        basis_width: The width of a topic in `MemoryInput.basis`.

    Attributes:
        sequence_width: The width of the rows that the encoder reads.
        summary_width: The width of what goes straight to the last layer.
    """

    def __init__(self, *, width: int, n_topics: int, basis_width: int) -> None:
        super().__init__()
        self.sequence_width = width
        self.summary_width = 0

    def basis_weights(self) -> list[Tensor]:
        """List the weights that read `MemoryInput.basis`."""
        return []

    @abstractmethod
    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        """Read a batch. With `trace`, the output keeps each hop's matrix P."""


class NoMemory(Memory):
    """Passes the words on, and ignores the topics."""

    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        sequence = gather(inputs.words, inputs.tokens)
        return MemoryOutput(sequence, inputs.mixture, sequence, inputs.mixture[:, :0])


class TopicFeatures(Memory):
    """Passes θ to the last layer, beside the encoder's output: the paper's CNN+NTM."""

    def __init__(self, *, width: int, n_topics: int, basis_width: int) -> None:
        super().__init__(width=width, n_topics=n_topics, basis_width=basis_width)
        self.summary_width = n_topics

    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        sequence = gather(inputs.words, inputs.tokens)
        return MemoryOutput(sequence, inputs.mixture, sequence, inputs.mixture)


class TopicEnrichedWords(Memory):
    """Joins each word to an embedding of its text's topics: the paper's CNN+TEWE."""

    def __init__(self, *, width: int, n_topics: int, basis_width: int) -> None:
        super().__init__(width=width, n_topics=n_topics, basis_width=basis_width)
        self.sequence_width = 2 * width
        self.embed_topics = nn.Linear(basis_width, width)

    def basis_weights(self) -> list[Tensor]:
        return [self.embed_topics.weight]

    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        sequence = gather(inputs.words, inputs.tokens)
        real = (inputs.tokens > 0)[..., None]
        topics = inputs.mixture @ self.embed_topics(inputs.basis)
        enriched = torch.cat([sequence, topics[:, None] * real], -1)
        return MemoryOutput(sequence, inputs.mixture, enriched, inputs.mixture[:, :0])


class HopMemory(Memory):
    """Makes the matrices M_0 to M_H of H hops, each ReLU(W basis + b) of shape (K, E).

    Hop h has the source M_h and the target M_(h+1), after Sukhbaatar et al. (2015).

    Args:
        n_hops: H.
        gamma: γ, the weight of the words' matches against θ.
    """

    def __init__(
        self, *, width: int, n_topics: int, basis_width: int, n_hops: int, gamma: float
    ) -> None:
        super().__init__(width=width, n_topics=n_topics, basis_width=basis_width)
        self.n_hops = n_hops
        self.gamma = gamma
        self.to_matrices = nn.Linear(basis_width, (n_hops + 1) * width)

    def basis_weights(self) -> list[Tensor]:
        return [self.to_matrices.weight]

    def matrices(self, basis: Tensor) -> tuple[Tensor, ...]:
        return self.to_matrices(basis).relu().chunk(self.n_hops + 1, -1)


class PaperMemory(HopMemory):
    """Computes equations 3 to 5 of Zeng et al. (2018). The encoder reads R's K rows, then U.

    P_kl = sigmoid(w [S_k; U_l] + b), ξ_k = θ_k + γ Σ_l P_kl, R_k = ξ_k T_k.
    Between hops, the mean of R's rows is added to the query U.
    """

    def __init__(
        self, *, width: int, n_topics: int, basis_width: int, n_hops: int, gamma: float
    ) -> None:
        super().__init__(
            width=width, n_topics=n_topics, basis_width=basis_width, n_hops=n_hops, gamma=gamma
        )
        self.match = nn.Linear(2 * width, 1)

    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        query = sequence = gather(inputs.words, inputs.tokens)
        real = (inputs.tokens > 0)[..., None]
        of_topic, of_word = self.match.weight[0].chunk(2)
        matrices = self.matrices(inputs.basis)
        matches = []
        for hop in range(self.n_hops):
            source, target = matrices[hop : hop + 2]
            scores = source @ of_topic + (query @ of_word)[..., None] + self.match.bias
            matches.append(scores.sigmoid() * real)
            weights = inputs.mixture + self.gamma * matches[-1].sum(1)
            query = query + (weights @ target / weights.shape[1])[:, None]
        joined = torch.cat([weights[..., None] * matrices[-1], sequence], 1)
        return MemoryOutput(
            sequence, weights, joined, inputs.mixture[:, :0], matches if trace else []
        )


class DotMemory(HopMemory):
    """Matches words with topics by a dot product, and adds what they recall to the words.

    Each hop computes P = sigmoid(U M_hᵀ / √E + A - 2), and then U += 0.1 P M_(h+1).

    A is the word's affinity to each topic. Without it, P is whatever serves the labels,
    and says little about which topics a word belongs to.

    After the hops, ξ = θ + γ (the mean over words of the last P), and the summary is ξ M_H.
    Equation 3 is additive, so it makes every word rank the topics alike; a dot
    product does not. θ stays out of the hops, so that a word's output depends on
    the word alone and can be looked up in a table.
    """

    def __init__(
        self, *, width: int, n_topics: int, basis_width: int, n_hops: int, gamma: float
    ) -> None:
        super().__init__(
            width=width, n_topics=n_topics, basis_width=basis_width, n_hops=n_hops, gamma=gamma
        )
        self.summary_width = width

    def hop(
        self, words: Tensor, affinity: Tensor, matrices: tuple[Tensor, ...]
    ) -> tuple[Tensor, list[Tensor]]:
        """Take (N, E) words through the hops. Returns them, and each hop's (N, K) matrix P."""
        scale = words.shape[-1] ** -0.5
        matches = []
        for hop in range(self.n_hops):
            source, target = matrices[hop : hop + 2]
            scores = F.linear(words, scale * source) + affinity + MATCH_BIAS
            matches.append(scores.sigmoid())
            recalled = matches[-1] @ (HOP_SCALE * target)
            words = words + dropout(recalled, _HOP_DROPOUT, self.training)
        return words, matches

    def recall(self, inputs: MemoryInput) -> tuple[Tensor, list[Tensor], Tensor, Tensor]:
        """Return the (N, E) words after the hops, each hop's P, and each text's ξ and summary."""
        matrices = self.matrices(inputs.basis)
        words, matches = self.hop(inputs.words, inputs.affinity, matrices)
        lengths = (inputs.tokens > 0).sum(1, keepdim=True).clamp(min=1)
        weights = inputs.mixture + self.gamma * add_up(matches[-1], inputs.tokens) / lengths
        return words, matches, weights, weights @ matrices[-1]

    def forward(self, inputs: MemoryInput, trace: bool = False) -> MemoryOutput:
        words, matches, weights, summary = self.recall(inputs)
        sequence = gather(words, inputs.tokens)
        traced = [gather(match, inputs.tokens) for match in matches] if trace else []
        return MemoryOutput(sequence, weights, sequence, summary, traced)
