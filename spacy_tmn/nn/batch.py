"""What the network reads.

Shapes throughout this package: B texts, L tokens in the longest, N distinct
words in the batch, K topics, V topic words, E the width of a word.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sequences:
    """Texts as sequences of words. Each distinct word is embedded only once."""

    vectors: Tensor
    """(N, vector width): the frozen vector of each word."""
    word_ids: Tensor
    """(N, 1 or more): each word's row of the residuals, then its characters'. 0 is none."""
    topic_ids: Tensor
    """(N,): each word's place among the topic words, or -1."""
    tokens: Tensor
    """(B, L): 1 + the index of each token's word, then 0 as padding."""
    context: Tensor | None = None
    """(N, context width): a transformer's output. Then each token is a word of its own."""


@dataclass(frozen=True)
class Bags:
    """Texts as bags of topic words, laid end to end: M words in all."""

    ids: Tensor
    """(M,): the topic words."""
    texts: Tensor
    """(M,): the text that each belongs to."""
    offsets: Tensor
    """(B,): where each text starts."""
    lengths: Tensor
    """(B,): how many topic words each text has."""

    def total(self, values: Tensor) -> Tensor:
        """Add up one value a word, (M,), to one a text, (B,)."""
        return values.new_zeros(len(self.offsets)).index_add(0, self.texts, values)


def gather(words: Tensor, tokens: Tensor) -> Tensor:
    """Spread one row a word, (N, E), to one a token, (B, L, E). Padding is zero."""
    rows = torch.nn.functional.pad(words, (0, 0, 1, 0))
    return rows.index_select(0, tokens.flatten()).unflatten(0, tokens.shape)
