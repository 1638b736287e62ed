"""The neural topic models: the paper's, and the default that stays alive on titles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Bags
from .embed import VECTOR_SCALE

INPUT_SCALE = 4.0
"""Multiplies a text's unit vector before the hidden layer."""
NO_AFFINITY = -2.0
"""The lift, in every topic, of a word that is no topic word."""
_RECONSTRUCTION_WEIGHT = 2.0
"""Makes up for predicting only the held-out words."""
_FULL_WEIGHT_LENGTH = 12
"""A text with more topic words than this weighs no more, or its words would drown its label."""
_START_SHARPNESS = 10.0
_START_LOG_VARIANCE = -2.0
_TOPIC_WORD_RATE = 15.0
"""How many times the optimizer's rate the weights of each topic's own words learn at."""
_START_MIXTURE_GAIN = 2.0
"""The paper's θ starts as the softmax of this times z."""
_START_LENGTH = 5.0
"""The paper's μ starts as this many times the mean match of a usual text's words."""
_PAPER_BASIS_WORDS = 100
"""The paper's basis has an entry for every word, and weighs as much as this many of them."""


def gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Compute KL(N(mean, variance)

    N(0, I)) of each row: (B, K) to (B,).
    """
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1)


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + torch.randn_like(mean) * (0.5 * log_variance).exp()


@dataclass(frozen=True)
class Topics:
    """Holds the topics as the memory sees them."""

    basis: Tensor
    """(K, basis width): what the memory's matrices are made from."""
    lift: Tensor
    """(K, V): log φ - log f, how much likelier a word is in a topic than overall."""

    def affinity(self, topic_ids: Tensor) -> Tensor:
        """Look up N words' lift, (N, K). One that is no topic word (-1) is unlikely in all."""
        lift = self.lift.index_select(1, topic_ids.clamp(min=0)).T
        return lift.masked_fill(topic_ids[:, None] < 0, NO_AFFINITY)


class TopicModel(nn.Module, ABC):
    """Encodes bags of words as mixtures θ of K topics, as a variational autoencoder.

    Attributes:
        basis_width: The width of a topic, as the memory reads it.
        basis_gain: Scales the start and the learning rate of the weights that read it.
    """

    basis_width: int
    basis_gain = 1.0
    log_frequency: Tensor
    mean_mixture: Tensor

    def __init__(self, *, n_topics: int, n_words: int) -> None:
        super().__init__()
        self.n_topics = n_topics
        self.register_buffer("log_frequency", torch.zeros(n_words))
        self.register_buffer("mean_mixture", torch.full((n_topics,), 1 / n_topics))

    @abstractmethod
    def start_at(self, centres: Tensor, vectors: Tensor, bags: Bags) -> None:
        """Set the first weights, once `log_frequency` is known.

        Args:
            centres: (K or fewer, width): the clusters of texts that the topics start as.
            vectors: (V, width): the topic words' unit vectors, in the same space.
            bags: The texts.
        """

    @abstractmethod
    def rate_factors(self) -> dict[Tensor, float]:
        """Map the weights that learn at a multiple of the optimizer's rate to that factor."""

    @abstractmethod
    def topic_word_weights(self) -> Tensor:
        """Return the (K, V) matrix whose rows give each topic's words after a softmax."""

    @abstractmethod
    def basis(self, weights: Tensor) -> Tensor:
        """Turn `topic_word_weights` into what the memory is made from: (K, `basis_width`)."""

    @abstractmethod
    def infer(self, bags: Bags) -> Tensor:
        """Infer θ at the mean of the posterior: (B, K)."""

    @abstractmethod
    def loss(self, bags: Bags, weights: Tensor) -> Tensor:
        """Compute each text's negative ELBO, (B,), given `topic_word_weights`."""

    def log_phi(self, weights: Tensor) -> Tensor:
        """Turn `topic_word_weights` into each topic's log distribution over words, (K, V)."""
        return weights.log_softmax(-1)

    def describe(self, weights: Tensor | None = None) -> Topics:
        """Return the topics for the memory. Pass `topic_word_weights` if they are at hand."""
        weights = self.topic_word_weights() if weights is None else weights
        # Detached, or labels would use each word's place in φ as one more residual.
        return Topics(self.basis(weights), self.log_phi(weights.detach()) - self.log_frequency)

    def mixture(self, bags: Bags) -> Tensor:
        """Infer θ, (B, K), and give the mean mixture to a text with no topic word."""
        return torch.where(bags.lengths[:, None] > 0, self.infer(bags).float(), self.mean_mixture)

    @torch.no_grad()
    def track_mixture(self, mixtures: Tensor, memory: float = 8192.0) -> None:
        """Move the mean mixture towards these (B, K) ones. It recalls about `memory` texts."""
        rate = min(1.0, len(mixtures) / memory)
        self.mean_mixture = self.mean_mixture.lerp(mixtures.mean(0), rate)


class PaperTopics(TopicModel):
    """Computes equations 1 and 2 of Zeng et al. (2018), "Topic Memory Networks".

    h = ReLU(W x_BoW + b); μ and log σ are linear in h; z ~ N(μ, σ²);
    θ = softmax(ReLU(W z + b)); words ~ softmax(θ W^φ + b); the loss is KL - E log p(x | z).

    From random weights, the KL term silences z before the decoder has a use for it, and all
    topics come out alike. So both encoder and decoder start from clusters of the texts.

    Args:
        n_topics, n_words: K and V.
        vector_width: Unused, since this model reads counts and not vectors.
        hidden_width: The width of h.
    """

    def __init__(
        self, *, n_topics: int, n_words: int, vector_width: int, hidden_width: int
    ) -> None:
        super().__init__(n_topics=n_topics, n_words=n_words)
        self.basis_width = n_words
        self.word_inputs = nn.Parameter(torch.randn(n_words, hidden_width) * 0.1)
        self.input_bias = nn.Parameter(torch.zeros(hidden_width))
        self.mean = nn.Linear(hidden_width, n_topics)
        self.log_sigma = nn.Linear(hidden_width, n_topics)
        self.to_mixture = nn.Linear(n_topics, n_topics)
        self.decoder = nn.Linear(n_topics, n_words)
        self.basis_gain = min(1.0, _PAPER_BASIS_WORDS / n_words)

    @torch.no_grad()
    def start_at(self, centres: Tensor, vectors: Tensor, bags: Bags) -> None:
        match = vectors @ centres.T
        match = F.pad(match - match.mean(1, keepdim=True), (0, self.n_topics - len(centres)))
        # θ sums to 1, so the frequencies can go in W^φ, whose rows are then whole topics.
        frequency = self.log_frequency - self.log_frequency.mean()
        self.decoder.weight.copy_(_START_SHARPNESS * match + frequency[:, None])
        # One hidden unit for each topic adds up its words' matches. The others start unread.
        n_units = min(self.n_topics, self.mean.in_features)
        scale = _START_LENGTH / bags.lengths.float().mean().clamp(min=_START_LENGTH)
        self.word_inputs[:, :n_units] = scale * match[:, :n_units]
        nn.init.eye_(self.mean.weight)
        nn.init.eye_(self.to_mixture.weight).mul_(_START_MIXTURE_GAIN)
        self.log_sigma.bias.fill_(_START_LOG_VARIANCE / 2)
        for zero in self.mean.bias, self.log_sigma.weight, self.to_mixture.bias, self.decoder.bias:
            zero.zero_()

    def rate_factors(self) -> dict[Tensor, float]:
        return {self.decoder.weight: _TOPIC_WORD_RATE}

    def topic_word_weights(self) -> Tensor:
        return self.decoder.weight.T

    def basis(self, weights: Tensor) -> Tensor:
        return weights

    def infer(self, bags: Bags) -> Tensor:
        return self.to_mixture(self.mean(self._hidden(bags))).relu().softmax(-1)

    def loss(self, bags: Bags, weights: Tensor) -> Tensor:
        hidden = self._hidden(bags)
        mean, log_variance = self.mean(hidden), 2 * self.log_sigma(hidden)
        mixture = self.to_mixture(sample(mean, log_variance)).relu().softmax(-1)
        log_words = (mixture @ weights + self.decoder.bias).log_softmax(-1)
        seen = log_words.flatten().index_select(0, bags.texts * weights.shape[1] + bags.ids)
        return gaussian_kl(mean, log_variance) - bags.total(seen)

    def _hidden(self, bags: Bags) -> Tensor:
        counts = F.embedding_bag(bags.ids, self.word_inputs, bags.offsets, mode="sum")
        return (counts + self.input_bias).relu()


class EmbeddedTopics(TopicModel):
    """Learns topics as directions t among the topic words' unit vectors X.

    e is the unit sum of a text's rows of X, and h = ReLU(W 4e + b).
    μ = W h + b + s cos(e, t), θ = softmax(z), φ = softmax(t Xᵀ / temperature + r + log f).

    Training encodes some of a text's words and predicts the others. A model that
    may copy its input learns lists of similar words; this one has to learn which
    words come together.

    Args:
        n_topics, n_words: K and V.
        vector_width: The width of X.
        hidden_width: The width of h.
        temperature: Lower gives each topic fewer words.
        held_out: The share of a text's words that is predicted from the others.
        kl_weight: The weight of the KL term.
        word_dropout: The share of words left out of the θ that the classifier trains on.
    """

    vectors: Tensor

    def __init__(
        self,
        *,
        n_topics: int,
        n_words: int,
        vector_width: int,
        hidden_width: int,
        temperature: float,
        held_out: float,
        kl_weight: float,
        word_dropout: float,
    ) -> None:
        super().__init__(n_topics=n_topics, n_words=n_words)
        self.basis_width = vector_width
        self.temperature = temperature
        self.held_out = held_out
        self.kl_weight = kl_weight
        self.word_dropout = word_dropout
        self.register_buffer("vectors", torch.zeros(n_words, vector_width))
        self.centres = nn.Parameter(F.normalize(torch.randn(n_topics, vector_width)))
        self.word_residual = nn.Parameter(torch.zeros(n_topics, n_words))
        self.sharpness = nn.Parameter(torch.full((1,), _START_SHARPNESS))
        self.hidden = nn.Linear(vector_width, hidden_width)
        self.mean = nn.Linear(hidden_width, n_topics)
        self.log_variance = nn.Linear(hidden_width, n_topics)
        nn.init.zeros_(self.mean.weight)
        nn.init.zeros_(self.mean.bias)
        nn.init.constant_(self.log_variance.bias, _START_LOG_VARIANCE)

    @torch.no_grad()
    def start_at(self, centres: Tensor, vectors: Tensor, bags: Bags) -> None:
        self.vectors.copy_(vectors.half())  # So that they can be saved in 16 bits.
        self.centres[: len(centres)] = centres

    def rate_factors(self) -> dict[Tensor, float]:
        return {self.word_residual: _TOPIC_WORD_RATE}

    def topic_word_weights(self) -> Tensor:
        match = (self.centres / self.temperature) @ self.vectors.T
        return (match + self.word_residual + self.log_frequency).log_softmax(-1)

    def log_phi(self, weights: Tensor) -> Tensor:
        return weights

    def basis(self, weights: Tensor) -> Tensor:
        return VECTOR_SCALE * F.normalize(weights.exp() @ self.vectors)

    def infer(self, bags: Bags) -> Tensor:
        # From all the words, θ would be a noiseless shortcut to the training labels.
        kept = 1 - _pick(bags, self.word_dropout) if self.training and self.word_dropout else None
        return self._encode(bags, kept)[0].softmax(-1)

    def loss(self, bags: Bags, weights: Tensor) -> Tensor:
        held_out = _pick(bags, self.held_out)
        mean, hidden = self._encode(bags, 1 - held_out)
        log_variance = self.log_variance(hidden)
        log_mixture = sample(mean, log_variance).log_softmax(-1)
        # One row for each word that occurs, in place of a batch-by-vocabulary matrix.
        joint = log_mixture.index_select(0, bags.texts) + weights.T.index_select(0, bags.ids)
        surprise = -bags.total(joint.logsumexp(-1) * held_out)
        lengths = bags.lengths.clamp(min=_FULL_WEIGHT_LENGTH)
        scale = _RECONSTRUCTION_WEIGHT * _FULL_WEIGHT_LENGTH / lengths
        return scale * surprise + self.kl_weight * gaussian_kl(mean, log_variance)

    def _encode(self, bags: Bags, word_weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return μ and h of each text, whose words count by their `word_weights`."""
        sums = F.embedding_bag(
            bags.ids, self.vectors, bags.offsets, mode="sum", per_sample_weights=word_weights
        )
        text = F.normalize(sums)
        hidden = self.hidden(INPUT_SCALE * text).relu()
        cosines = F.linear(text, F.normalize(self.centres))
        return self.mean(hidden) + self.sharpness * cosines, hidden


def _pick(bags: Bags, share: float) -> Tensor:
    """Draw a mask that is 1 for a random share of the words, and 0 for the others."""
    return (torch.rand(bags.ids.shape, device=bags.ids.device) < share).float()
