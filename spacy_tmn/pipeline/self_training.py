"""Pseudo-labels for unlabelled texts, from the network's own predictions."""

from collections.abc import Sequence

import torch
from torch import Tensor

TOKEN_DROPOUT = 0.3
"""The share of a text's tokens without which the network must reach its pseudo-label."""
_SHARPENING = 2.0
"""The power that probabilities are raised to."""
_MEAN_RATE = 0.05
"""How far each batch moves the running mean of the predictions."""


class PseudoLabeller:
    """Sharpens predictions, and corrects them for labels that are predicted too often.

    Without the correction, the labels that start ahead take over (Xie et al., 2016).

    Args:
        prior: Each label's share of the labelled texts.
        multi_label: Whether labels are independent. They then need no correction.
    """

    def __init__(self, prior: Sequence[float], *, multi_label: bool) -> None:
        self.multi_label = multi_label
        self.prior = torch.tensor(prior)
        self.mean = self.prior.clone()

    def __call__(self, logits: Tensor) -> Tensor:
        """The (texts, labels) pseudo-labels for the logits of whole texts."""
        if self.multi_label:
            return (_SHARPENING * logits).sigmoid()
        self.prior = self.prior.to(logits.device)
        self.mean = self.mean.to(logits.device).lerp(logits.softmax(-1).mean(0), _MEAN_RATE)
        return (_SHARPENING * logits + (self.prior / self.mean).log()).softmax(-1)
