"""The default network folded into one table row a word, for inference on a CPU.

The rows are worked out by the network. Reading them is left to NumPy where possible, whose
calls cost a fraction of PyTorch's. For one short text, the calls are most of the time.
"""

from collections.abc import Iterator

import numpy as np
import torch

from ..nn.encoders import CNN, Convolution
from ..nn.memory import DotMemory, NoMemory
from ..nn.network import TopicMemoryNetwork
from ..nn.topics import INPUT_SCALE, EmbeddedTopics, Topics
from ..vocab.vectors import Floats, Ints, starts_of
from .features import TokenBatch, WordCache

_GROUP_TOKENS = 1024
"""The outputs for this many tokens stay in the processor's cache."""


def can_tabulate(network: TopicMemoryNetwork) -> bool:
    """Whether all that comes before the pooling depends on each word alone."""
    encoder = network.encoder
    return (
        network.device.type == "cpu"
        and not network.sizes.context_width
        and isinstance(network.topics, EmbeddedTopics)
        and type(network.memory) in (DotMemory, NoMemory)
        and isinstance(encoder, CNN)
        and encoder.depth == 1
        and encoder.dense is None
    )


class WordTable:
    """For each word of a cache, its products with the filters and its direct terms of each logit.

    With these, a text costs a gather, a sum and a max. Row 0 is the padding.
    """

    @torch.no_grad()
    def __init__(self, network: TopicMemoryNetwork, topics: Topics, cache: WordCache) -> None:
        assert isinstance(network.topics, EmbeddedTopics)
        self.network, self.topics, self.cache = network, topics, cache
        self.topic_encoder = FoldedTopicEncoder(network.topics)
        output = network.output.weight
        convolutions = [part for part in network.encoder.modules() if isinstance(part, Convolution)]
        n_filters = convolutions[0].linear.out_features
        n_pooled = n_filters * len(convolutions)
        # A block of filter weights for each window and each of its words, the last word first.
        by_window = [part.linear.weight.chunk(part.window, 1)[::-1] for part in convolutions]
        self.filters = torch.cat([block for blocks in by_window for block in blocks])
        windows = [part.window for part in convolutions]
        self.lags = np.concatenate([np.arange(window) for window in windows])
        self.window_starts = np.flatnonzero(self.lags == 0)
        self.in_window = np.eye(len(windows), dtype=np.float32).repeat(windows, 1)
        self.n_extra = max(windows) - 1
        self.from_sum = output[:, n_pooled : network.encoder.output_width]
        self.from_topics = output.new_zeros(network.sizes.n_topics, len(output))
        if isinstance(network.memory, DotMemory):
            self.matrices = network.memory.matrices(topics.basis)
            self.from_topics = self.matrices[-1] @ output[:, network.encoder.output_width :].T
        self.from_pooled = output[:, :n_pooled].T.numpy().copy()
        self.from_mixture = self.from_topics.numpy()
        self.bias = network.output.bias.detach().numpy()
        # Zeros take no memory until they are written to.
        self.filled = np.zeros(cache.n_rows, dtype=bool)
        self.products = np.zeros((cache.n_rows, len(self.filters)), np.float32)
        self.blocks = self.products.reshape(-1, n_filters)
        self.direct = np.zeros((cache.n_rows, 2, len(output)), np.float32)

    def fill(self, rows: Ints) -> None:
        """Work out those of the rows that are new."""
        filled = self.filled[rows]
        if filled.all():
            return
        rows = np.unique(rows[~filled])
        cache, memory = self.cache, self.network.memory
        if self.network.training:
            self.network.eval()
        with torch.no_grad():
            vectors, word_ids, topic_ids = (
                torch.from_numpy(part[rows])
                for part in (cache.vectors, cache.word_ids, cache.topic_ids)
            )
            words = self.network.embed(vectors, word_ids)
            if isinstance(memory, DotMemory):
                words, matches = memory.hop(words, self.topics.affinity(topic_ids), self.matrices)
                self.direct[rows, 1] = (memory.gamma * matches[-1] @ self.from_topics).numpy()
            if self.from_sum.numel():
                self.direct[rows, 0] = (words @ self.from_sum.T).numpy()
            self.products[rows] = (words @ self.filters.T).numpy()
        self.filled[rows] = True

    def __call__(self, texts: TokenBatch) -> tuple[Floats, Floats]:
        """The logits and the mixtures of texts whose rows are filled."""
        pooled = np.empty((len(texts), len(self.from_pooled)), np.float32)
        direct = np.empty((len(texts), *self.direct.shape[1:]), np.float32)
        for group, rows in _columns(texts, self.n_extra):
            pooled[group] = np.maximum.reduce(self._convolve(rows), 0, initial=0)
            direct[group] = np.add.reduce(self.direct.take(rows, 0), 0, dtype=np.float64)
        mixture = self.topic_encoder(texts)
        lengths = np.maximum(texts.lengths, 1, dtype=np.float32)[:, None]
        logits = pooled @ self.from_pooled
        logits += mixture @ self.from_mixture + self.bias
        return logits + direct[:, 0] / np.sqrt(lengths) + direct[:, 1] / lengths, mixture

    def _convolve(self, rows: Ints) -> Floats:
        """The (places, texts, filters) outputs of the windows that end at each place."""
        n_blocks = len(self.lags)
        # Before the first word, a negative place wraps round to the padding.
        earlier = rows.take(np.arange(len(rows))[:, None] - self.lags, 0).swapaxes(1, 2)
        ids = earlier * n_blocks + np.arange(n_blocks)
        if rows.shape[1] == 1:
            sums = self.in_window @ self.blocks.take(ids, 0)
        else:
            starts = np.arange(0, ids.size, n_blocks)[:, None] + self.window_starts
            sums = _sum_bags(self.blocks, ids.ravel(), starts.ravel())
        return sums.reshape(*rows.shape, len(self.from_pooled))


def _sum_bags(table: Floats, ids: Ints, starts: Ints) -> Floats:
    """Faster than NumPy for many texts, as it fetches rows ahead of their use. Slower for one."""
    weights, index, offsets = map(torch.from_numpy, (table, ids, starts))
    return torch.embedding_bag(weights, index, offsets)[0].numpy()


def _columns(texts: TokenBatch, n_extra: int) -> Iterator[tuple[Ints | slice, Ints]]:
    """Groups of texts, with their rows and `n_extra` of padding, a column each."""
    rows = np.concatenate([texts.rows, np.zeros(n_extra + 1, np.int64)])
    if len(texts) == 1:
        yield slice(None), rows[:-1, None]
        return
    starts = starts_of(texts.lengths)
    for group in texts.by_length(_GROUP_TOKENS):
        lengths = texts.lengths[group]
        steps = np.arange(lengths[0] + n_extra)[:, None]
        yield group, rows[np.where(steps < lengths, starts[group] + steps, -1)]


class FoldedTopicEncoder:
    """`EmbeddedTopics.mixture`, with the products that are linear in a text taken word by word."""

    def __init__(self, model: EmbeddedTopics) -> None:
        vectors = torch.nn.functional.pad(model.vectors, (0, 0, 1, 0))  # For the id -1.
        centres = model.sharpness * torch.nn.functional.normalize(model.centres)
        products = vectors @ torch.cat([INPUT_SCALE * model.hidden.weight, centres]).T
        self.rows = torch.cat([products, vectors], 1).numpy()
        self.hidden_bias = model.hidden.bias.detach().numpy()
        self.to_mean = model.mean.weight.detach().T.numpy().copy()
        self.mean_bias = model.mean.bias.detach().numpy()
        self.mean_mixture = model.mean_mixture.numpy()

    def __call__(self, texts: TokenBatch) -> Floats:
        sums = self._sum_rows(texts)
        width, n_topics = self.to_mean.shape
        cosines, vectors = sums[:, width : width + n_topics], sums[:, width + n_topics :]
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        scales = 1 / np.maximum(norms, 1e-12)
        hidden = sums[:, :width] * scales
        hidden += self.hidden_bias
        mean = np.maximum(hidden, 0, out=hidden) @ self.to_mean + cosines * scales + self.mean_bias
        powers = np.exp(mean - mean.max(1, keepdims=True))
        return np.where(norms > 0, powers / powers.sum(1, keepdims=True), self.mean_mixture)

    def _sum_rows(self, texts: TokenBatch) -> Floats:
        ids = texts.topic_ids + 1
        if len(texts) == 1:
            return np.add.reduce(self.rows.take(ids, 0), 0, keepdims=True)
        return _sum_bags(self.rows, ids, starts_of(texts.lengths))
