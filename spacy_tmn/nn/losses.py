"""The classification loss."""

from torch import Tensor
from torch.nn import functional as F


def classification_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, *, multi_label: bool, smoothing: float
) -> Tensor:
    """Each head's cross entropy, summed over the texts: (heads,).

    Args:
        logits: (heads, B, labels).
        targets: (B, labels), hard or soft labels.
        weights: (B, labels) if `multi_label`, where 0 leaves out an unknown label. Else (B, 1).
        smoothing: The share of each target that is spread evenly over the labels.
    """
    targets = (1 - smoothing) * targets + smoothing / max(2, targets.shape[1])
    targets = targets.expand_as(logits)
    if multi_label:
        losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    else:
        losses = F.cross_entropy(logits.mT, targets.mT, reduction="none")[..., None]
    return (weights * losses).sum((1, 2))
