"""Logits and mixtures from a network whose weights stand still."""

import threading
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..nn.network import TopicMemoryNetwork
from ..nn.table import WordTable, can_tabulate
from .texts import Texts, WordPage, to_device
from .vectors import starts_of

_GROUP_TOKENS = 2048
"""Texts are padded in groups of this many tokens, which fit the processor's cache."""


class Predictor:
    """Keeps what it has worked out from the weights, so drop it when they change."""

    def __init__(self, network: TopicMemoryNetwork, *, use_table: bool) -> None:
        self.network = network
        self.device = network.device
        self.use_table = use_table and can_tabulate(network)
        self._table: tuple[WordPage, WordTable, np.ndarray] | None = None
        self._lock = threading.Lock()

    def __call__(self, texts: Texts, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (texts, labels) logits and (texts, topics) mixtures, on the network's device."""
        if self.network.training:
            self.network.eval()
        with torch.no_grad():
            mixture = self.network.topics.mixture(texts.bags(self.device))
            if self.use_table:
                return self._from_table(texts, mixture), mixture
            return self._from_network(texts, mixture, context), mixture

    @cached_property
    def _basis(self) -> Tensor:
        return self.network.basis()

    def _from_network(self, texts: Texts, mixture: Tensor, context: Tensor | None) -> Tensor:
        logits = mixture.new_empty(len(texts), self.network.sizes.n_labels)
        for group in texts.by_length(_GROUP_TOKENS):
            sequences = texts.select(group).sequences(self.device, context)
            index = to_device(group, self.device)
            reading = self.network.read(sequences, mixture.index_select(0, index), self._basis)
            logits.index_copy_(0, index, self.network.classify(reading, sequences.tokens))
        return logits

    def _from_table(self, texts: Texts, mixture: Tensor) -> Tensor:
        table = self._fill_table(texts)
        pooled = mixture.new_empty(len(texts), table.from_pooled.shape[1])
        for group in texts.by_length(_GROUP_TOKENS):
            part = texts.select(group)
            tokens = to_device(part.pad(part.rows), self.device)
            pooled.index_copy_(0, to_device(group, self.device), table.pool(tokens))
        flat = (texts.rows, starts_of(texts.lengths), texts.lengths)
        rows, offsets, lengths = (to_device(part, self.device) for part in flat)
        return table.logits(pooled, rows, offsets, lengths, mixture)

    def _fill_table(self, texts: Texts) -> WordTable:
        page = texts.page
        with self._lock:
            if self._table is None or self._table[0] is not page:
                self._table = None  # Free the old table before the new one grows.
                filled = np.zeros(page.n_rows, dtype=bool)
                self._table = page, WordTable(self.network, page.n_rows), filled
            _, table, filled = self._table
            missing = texts.rows[~filled[texts.rows]]
            if len(missing):
                rows = np.unique(missing)
                parts = (rows, page.vectors[rows], page.word_ids[rows])
                table.fill(*(to_device(part, self.device) for part in parts))
                filled[rows] = True
        return table
