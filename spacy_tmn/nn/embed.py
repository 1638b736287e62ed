"""From frozen vectors to the words that the classifier reads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VECTOR_SCALE = 8.0
"""Brings the entries of a unit vector near the size that default initialisation expects."""
_DROPOUT_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Apply `F.dropout` from 16 random bits a value, which on a CPU is several times as fast."""
    if not (training and rate and values.is_cpu) or rate >= 1:
        return F.dropout(values, rate, training)
    n_draws = (values.numel() + 3) // 4  # A draw of 64 bits serves four values.
    bits = torch.empty(n_draws, dtype=torch.int64).random_(-(1 << 63), None)
    levels = bits.view(torch.int16)[: values.numel()].view(values.shape).to(values.dtype)
    highest_dropped = round((rate - 0.5) * _DROPOUT_LEVELS) - 1
    keep = levels.sub_(highest_dropped).clamp_(0, 1)
    return values * keep.mul_(1 / (1 - rate))


class WordEmbedding(nn.Module):
    """Embeds a word as U = W (8 x) + r, from its frozen unit vector x and a learned residual r.

    The residual starts at zero and is often dropped, so that W has to carry what
    words unseen in training will need. In Chinese, a word's characters have residuals
    too. A transformer's output c adds a term W' c.

    Args:
        n_words, n_characters: How many of each have a residual.
        vector_width, context_width, width: The widths of x, of c (or 0) and of U.
        residual: Whether r is there at all.
        residual_rate: How many times the optimizer's rate r learns at.
        vector_dropout: Dropout on the entries of x.
        residual_dropout: How often a word goes without r in training.
        word_dropout: How often a token is left out in training.
    """

    def __init__(
        self,
        *,
        n_words: int,
        n_characters: int,
        vector_width: int,
        context_width: int,
        width: int,
        residual: bool,
        residual_rate: float,
        vector_dropout: float,
        residual_dropout: float,
        word_dropout: float,
    ) -> None:
        super().__init__()
        self.width = width
        self.residual_rate = residual_rate
        self.vector_dropout = vector_dropout
        self.residual_dropout = residual_dropout
        self.word_dropout = word_dropout
        self.project = nn.Linear(vector_width, width, bias=False)
        self.context = nn.Linear(context_width, width, bias=False) if context_width else None
        self.residual = nn.Parameter(torch.zeros(n_words + 1, width)) if residual else None
        self.characters = None
        if residual and n_characters:
            self.characters = nn.Parameter(torch.zeros(n_characters + 1, width))

    def forward(self, vectors: Tensor, word_ids: Tensor, context: Tensor | None = None) -> Tensor:
        """Embed N words, given as in `Sequences`: (N, E)."""
        words = VECTOR_SCALE * self.project(dropout(vectors, self.vector_dropout, self.training))
        if self.residual is not None:
            known = (word_ids > 0).float()
            keep = dropout(known, self.residual_dropout, self.training)
            words = words + keep[:, :1] * F.embedding(word_ids[:, 0], self.residual, sparse=True)
            if self.characters is not None:
                n_characters = known[:, 1:].sum(1, keepdim=True).clamp(min=1)
                weights = keep[:, 1:] / n_characters.sqrt()
                characters = F.embedding(word_ids[:, 1:], self.characters)
                words = words + (weights[..., None] * characters).sum(1)
        if self.context is not None:
            words = words + self.context(context)
        return words

    def drop_words(self, tokens: Tensor) -> Tensor:
        """Turn a random share of the (B, L) tokens into padding, in training only."""
        if not self.training or not self.word_dropout:
            return tokens
        return tokens * (torch.rand(tokens.shape, device=tokens.device) >= self.word_dropout)
