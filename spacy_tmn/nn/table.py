"""The default network folded into one table row a word, for inference."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .encoders import CNN, Convolution
from .memory import DotMemory, Memory
from .network import TopicMemoryNetwork


def can_tabulate(network: TopicMemoryNetwork) -> bool:
    """Whether all that comes before the pooling depends on each word alone."""
    encoder = network.encoder
    return (
        not network.sizes.context_width
        and type(network.memory) in (DotMemory, Memory)
        and isinstance(encoder, CNN)
        and encoder.depth == 1
        and encoder.dense is None
    )


class WordTable:
    """A word's products with each filter position, and its direct terms of each logit.

    With these, a text costs a gather, a sum and a max. Row 0 is the padding. The
    table holds for the weights that it was made with, so make a new one after an update.
    """

    def __init__(self, network: TopicMemoryNetwork, n_rows: int) -> None:
        encoder, memory, output = network.encoder, network.memory, network.output
        assert isinstance(encoder, CNN)
        self.network = network
        self.convolutions = [part for part in encoder.modules() if isinstance(part, Convolution)]
        n_filters = self.convolutions[0].linear.out_features
        n_pooled = n_filters * len(self.convolutions)
        self.from_pooled = output.weight[:, :n_pooled].contiguous()
        self.from_sum = output.weight[:, n_pooled : encoder.output_width]
        self.from_topics = output.weight.new_zeros(network.sizes.n_topics, output.out_features)
        self.matrices: tuple[Tensor, ...] = ()
        if isinstance(memory, DotMemory):
            self.matrices = memory.matrices(network.basis())
            self.from_topics = self.matrices[-1] @ output.weight[:, encoder.output_width :].T
        # `new_empty` takes no memory until a row is written.
        self.products = [
            output.weight.new_empty(n_rows, convolution.window, n_filters)
            for convolution in self.convolutions
        ]
        self.direct = output.weight.new_empty(n_rows, 2 * output.out_features)
        for part in (*self.products, self.direct):
            part[0] = 0

    def fill(self, rows: Tensor, vectors: Tensor, word_ids: Tensor) -> None:
        """Work out the (N,) rows of the words with these vectors and residuals."""
        memory = self.network.memory
        words = self.network.embed(vectors, word_ids)
        summed = matched = words.new_zeros(len(words), self.from_topics.shape[1])
        if isinstance(memory, DotMemory):
            words, matches = memory.hop(words, self.matrices)
            matched = memory.gamma * matches[-1] @ self.from_topics
        if self.from_sum.numel():
            summed = words @ self.from_sum.T
        self.direct.index_copy_(0, rows, torch.cat([summed, matched], -1))
        for convolution, products in zip(self.convolutions, self.products, strict=True):
            filters = convolution.linear.weight.unflatten(1, (convolution.window, -1))
            products.index_copy_(0, rows, torch.einsum("ne,fwe->nwf", words, filters))

    def pool(self, tokens: Tensor) -> Tensor:
        """Each filter's best window in (B, L) rows, before the ReLU: (B, filters)."""
        pooled = []
        for products in self.products:
            _, window, n_filters = products.shape
            windows = F.pad(tokens, (window - 1, window - 1)).unfold(1, window, 1)
            places = windows * window + torch.arange(window, device=tokens.device)
            sums = F.embedding_bag(places.reshape(-1, window), products.flatten(0, 1), mode="sum")
            pooled.append(sums.view(len(tokens), -1, n_filters).amax(1))
        return torch.cat(pooled, -1)

    def logits(
        self, pooled: Tensor, rows: Tensor, offsets: Tensor, lengths: Tensor, mixture: Tensor
    ) -> Tensor:
        """The (B, labels) logits of texts whose `rows` lie end to end, given `pool` and θ."""
        summed, matched = F.embedding_bag(rows, self.direct, offsets, mode="sum").chunk(2, -1)
        lengths = lengths.clamp(min=1)[:, None]
        logits = F.linear(pooled.relu(), self.from_pooled, self.network.output.bias)
        return (
            logits.addmm_(mixture, self.from_topics) + summed / lengths.sqrt() + matched / lengths
        )
