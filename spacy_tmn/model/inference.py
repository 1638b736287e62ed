"""Logits and mixtures from a network whose weights stand still."""

import threading

import torch
from torch import Tensor

from ..nn.network import TopicMemoryNetwork
from ..vocab.vectors import Floats
from .device import to_device
from .features import TokenBatch
from .word_table import WordTable, can_tabulate

_GROUP_TOKENS = 8192
"""Texts are padded in groups of this many tokens, so that a long one pads no others."""


class Predictor:
    """Keeps what it has worked out from the weights, so drop it when they change."""

    def __init__(self, network: TopicMemoryNetwork, *, use_table: bool) -> None:
        self.network = network
        self.use_table = use_table and can_tabulate(network)
        with torch.no_grad():
            self._topics = network.topics.describe()
        self._table: WordTable | None = None
        self._lock = threading.Lock()

    def look_up(self, texts: TokenBatch) -> tuple[Floats, Floats]:
        """The (texts, labels) logits and (texts, topics) mixtures, from the word table."""
        with self._lock:
            if self._table is None or self._table.cache is not texts.cache:
                self._table = WordTable(self.network, self._topics, texts.cache)
            table = self._table
            table.fill(texts.rows)
        return table(texts)

    @torch.no_grad()
    def run(self, texts: TokenBatch, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The same from the network itself, on its device."""
        network, device = self.network.eval(), self.network.device
        mixture = network.topics.mixture(texts.bags(device))
        logits = mixture.new_empty(len(texts), network.sizes.n_labels)
        for group in texts.by_length(_GROUP_TOKENS):
            sequences = texts.select(group).sequences(device, context)
            index = to_device(group, device)
            recalled = network.read(sequences, mixture.index_select(0, index), self._topics)
            logits.index_copy_(0, index, network.classify(recalled, sequences.tokens))
        return logits, mixture
