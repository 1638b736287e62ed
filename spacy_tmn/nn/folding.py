"""The default network's weights, in the form that `runtime/` predicts with."""

import numpy as np
import torch
from torch.nn import functional as F

from ..runtime.network import FoldedNetwork
from .embed import VECTOR_SCALE
from .encoders import CNN, Convolution
from .memory import HOP_SCALE, MATCH_BIAS, DotMemory, NoMemory
from .network import TopicMemoryNetwork
from .topics import INPUT_SCALE, EmbeddedTopics


def can_fold(network: TopicMemoryNetwork) -> bool:
    """Whether all that comes before the pooling depends on each word alone."""
    encoder = network.encoder
    return (
        not network.sizes.context_width
        and isinstance(network.topics, EmbeddedTopics)
        and type(network.memory) in (DotMemory, NoMemory)
        and isinstance(encoder, CNN)
        and encoder.depth == 1
        and encoder.dense is None
    )


@torch.no_grad()
def fold(network: TopicMemoryNetwork) -> FoldedNetwork:
    """For a network that `can_fold`."""
    embed, topics, memory, encoder = network.embed, network.topics, network.memory, network.encoder
    assert isinstance(topics, EmbeddedTopics)
    output, width, n_topics = network.output.weight.T, embed.width, topics.n_topics
    convolutions = [part for part in encoder.modules() if isinstance(part, Convolution)]
    n_pooled = sum(part.linear.out_features for part in convolutions)
    blocks = [b.T for part in convolutions for b in part.linear.weight.chunk(part.window, 1)[::-1]]
    described, none = topics.describe(), output.new_zeros(0, width)
    topic_ids = torch.tensor([*range(len(topics.vectors)), -1], device=network.device)

    matrices, gamma = output.new_zeros(1, n_topics, width), 0.0
    from_mixture = output.new_zeros(n_topics, output.shape[1])
    if isinstance(memory, DotMemory):
        matrices, gamma = torch.stack(memory.matrices(described.basis)), memory.gamma
        from_mixture = matrices[-1] @ output[encoder.output_width :]
    from_sum = output[n_pooled : encoder.output_width]
    cosines = topics.sharpness * F.normalize(topics.centres)
    tensors = {
        "project": VECTOR_SCALE * embed.project.weight.T,
        "residuals": none if embed.residual is None else embed.residual,
        "characters": none if embed.characters is None else embed.characters,
        "affinities": described.affinity(topic_ids) + MATCH_BIAS,
        "sources": matrices[:-1].mT * width**-0.5,
        "targets": HOP_SCALE * matrices[1:],
        "filters": torch.stack(blocks),
        "from_pooled": output[:n_pooled],
        "from_sum": from_sum if len(from_sum) else output.new_zeros(width, output.shape[1]),
        "from_matches": gamma * from_mixture,
        "from_mixture": from_mixture,
        "bias": network.output.bias,
        "topic_vectors": F.pad(topics.vectors, (0, 0, 0, 1)),
        "to_hidden": torch.cat([INPUT_SCALE * topics.hidden.weight, cosines]).T,
        "hidden_bias": topics.hidden.bias,
        "to_mean": topics.mean.weight.T,
        "mean_bias": topics.mean.bias,
        "mean_mixture": topics.mean_mixture,
    }
    arrays = {name: value.detach().cpu().contiguous().numpy() for name, value in tensors.items()}
    return FoldedNetwork(windows=np.array([part.window for part in convolutions]), **arrays)
