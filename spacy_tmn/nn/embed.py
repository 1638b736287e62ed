"""From frozen vectors to the words that the classifier reads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VECTOR_SCALE = 8.0
"""Brings the entries of a unit vector near the size that default initialisation expects."""


class WordEmbedding(nn.Module):
    """U = W (8 x) + r, for a frozen unit vector x and the word's learned residual r.

    The residual starts at zero and is often dropped, so that W has to carry what
    words unseen in training will need. A transformer's output c adds a term W' c.
    """

    def __init__(
        self,
        *,
        n_words: int,
        vector_width: int,
        context_width: int,
        width: int,
        residual: bool,
        vector_dropout: float,
        residual_dropout: float,
        word_dropout: float,
    ) -> None:
        super().__init__()
        self.width = width
        self.vector_dropout = vector_dropout
        self.residual_dropout = residual_dropout
        self.word_dropout = word_dropout
        self.project = nn.Linear(vector_width, width, bias=False)
        self.context = nn.Linear(context_width, width, bias=False) if context_width else None
        self.residual = nn.Parameter(torch.zeros(n_words + 1, width)) if residual else None

    def forward(self, vectors: Tensor, word_ids: Tensor, context: Tensor | None = None) -> Tensor:
        """Embed N words: (N, vector width), (N,) and (N, context width) to (N, E)."""
        words = VECTOR_SCALE * self.project(F.dropout(vectors, self.vector_dropout, self.training))
        if self.residual is not None:
            keep = F.dropout((word_ids > 0).float()[:, None], self.residual_dropout, self.training)
            words = words + keep * F.embedding(word_ids, self.residual, sparse=True)
        if self.context is not None:
            words = words + self.context(context)
        return words

    def drop_words(self, tokens: Tensor) -> Tensor:
        """In training, turn some of the (B, L) tokens into padding, in place of the word."""
        if not self.training or not self.word_dropout:
            return tokens
        return tokens * (torch.rand(tokens.shape, device=tokens.device) >= self.word_dropout)
