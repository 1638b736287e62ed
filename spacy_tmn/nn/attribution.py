"""Each token's and each topic's share of a score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Bags, Sequences
from .encoders import CNN
from .memory import DotMemory, NoMemory, TopicFeatures
from .network import TopicMemoryNetwork


@dataclass(frozen=True)
class Attributions:
    """The parts of one text's score."""

    score: Tensor
    bias: Tensor
    tokens: Tensor
    """(L,)"""
    topics: Tensor
    """(K,)"""
    matches: list[Tensor]
    """The matrix P of each hop, (L, K)."""


def is_additive(network: TopicMemoryNetwork) -> bool:
    """Whether `attribute` leaves no remainder.

    After these memories, the CNN and the last layer have no bias but the final one.
    Once the max has chosen its windows, the score is thus a plain sum over tokens
    and topics, and an input times its gradient is exactly its term of that sum.
    """
    return isinstance(network.encoder, CNN) and type(network.memory) in (
        DotMemory,
        NoMemory,
        TopicFeatures,
    )


def attribute(
    network: TopicMemoryNetwork, sequences: Sequences, bags: Bags, direction: Tensor
) -> Attributions:
    """Share out `direction` · logits, for a batch of one text, as gradient times input."""
    with torch.enable_grad():
        mixture = network.topics.mixture(bags)
        recalled = network.read(sequences, mixture, network.topics.describe(), trace=True)
        score = network.classify(recalled, sequences.tokens)[0] @ direction
        parts = [recalled.words, recalled.topics]
        inputs = [part for part in parts if part.requires_grad]
        gradients = iter(torch.autograd.grad(score, inputs, materialize_grads=True))
        words, topics = (
            (part * (next(gradients) if part.requires_grad else 0))[0].detach() for part in parts
        )
    return Attributions(
        score=score.detach(),
        bias=network.output.bias.detach() @ direction,
        tokens=words.sum(-1),
        topics=topics,
        matches=[match[0].detach() for match in recalled.matches],
    )
