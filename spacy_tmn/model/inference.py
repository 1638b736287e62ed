"""Outputs from the PyTorch network itself: on a GPU, or where `runtime/` cannot stand in."""

import numpy as np
import torch
from torch import Tensor

from ..nn.network import TopicMemoryNetwork
from ..runtime.decisions import Outputs, familiarity
from .device import to_device, to_host
from .features import TokenBatch

_GROUP_TOKENS = 8192
"""Texts are padded in groups of this many tokens, so that a long one pads no others."""


class NetworkRunner:
    """Keeps what it has worked out from the weights, so drop it when they change."""

    def __init__(self, network: TopicMemoryNetwork, *, multi_label: bool) -> None:
        self.network = network
        self.multi_label = multi_label
        with torch.no_grad():
            self._topics = network.topics.describe()

    def __call__(self, texts: TokenBatch, context: Tensor | None) -> Outputs:
        logits, topics = to_host(*self.run(texts, context))
        owners, novelties = np.arange(len(texts)).repeat(texts.lengths), texts.cache.novelties
        familiar = familiarity(logits, owners, novelties[texts.rows], multi_label=self.multi_label)
        return Outputs(
            logits, topics, texts.lengths > 0, texts.count(texts.topic_ids >= 0) > 0, familiar
        )

    @torch.no_grad()
    def run(self, texts: TokenBatch, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (texts, labels) logits and (texts, topics) mixtures, on the network's device."""
        network, device = self.network.eval(), self.network.device
        mixture = network.topics.mixture(texts.bags(device))
        logits = mixture.new_empty(len(texts), network.sizes.n_labels)
        for group in texts.by_length(_GROUP_TOKENS):
            sequences = texts.select(group).sequences(device, context)
            index = to_device(group, device)
            recalled = network.read(sequences, mixture.index_select(0, index), self._topics)
            logits.index_copy_(0, index, network.classify(recalled, sequences.tokens))
        return logits, mixture
