"""The Thinc model: Docs in, logits and topic mixtures out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from spacy.tokens import Doc
from thinc.api import Model, get_array_module, torch2xp, xp2torch
from torch import Tensor

from ..errors import TMNError
from ..nn.network import TopicMemoryNetwork
from ..nn.topics import Topics
from ..runtime.decisions import Outputs
from ..runtime.vectors import Ints
from .device import to_device
from .features import TokenBatch
from .shim import NetworkShim


@dataclass(frozen=True)
class TrainBatch:
    """A training batch, and what to do with which of its Docs.

    Attributes:
        docs: All of the batch, in the order that a listener expects.
        topic_rows: The Docs that the topic model learns from.
        labelled_rows: The Docs to classify.
        pseudo_rows: Docs without a gold label, to classify with tokens left out.
        token_dropout: The share of those Docs' tokens to leave out.
        self_training: Whether to classify those Docs whole too, for a pseudo-label.
        guided_rows: The Docs whose topic mixture has a target.
    """

    docs: Sequence[Doc]
    topic_rows: Ints
    labelled_rows: Ints
    pseudo_rows: Ints
    token_dropout: float = 0.0
    self_training: bool = True
    guided_rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))


@dataclass(frozen=True)
class TrainOutputs:
    """The network's outputs for a `TrainBatch`, still on its device and in autograd's graph.

    Attributes:
        logits: (heads, Docs, labels), for the labelled rows and then the pseudo rows.
        pseudo_logits: (Docs, labels), for the pseudo rows as they are and without dropout.
        topic_loss: Summed over the topic rows.
        mixtures: (Docs, topics), for the guided rows.
    """

    logits: Tensor
    pseudo_logits: Tensor
    topic_loss: Tensor
    mixtures: Tensor


Backprop = Callable[[Tensor], list[Doc]]
"""Takes the loss that was computed from the `TrainOutputs`, and accumulates its gradients."""
TMNModel = Model[Sequence[Doc] | TrainBatch, Any]


def get_shim(model: TMNModel) -> NetworkShim:
    return cast(NetworkShim, model.shims[0])


def forward(
    model: TMNModel, inputs: Sequence[Doc] | TrainBatch, is_train: bool
) -> tuple[Outputs | TrainOutputs, Backprop]:
    """Give `Outputs` for Docs. In training, give `TrainOutputs` for a `TrainBatch` or Docs."""
    if not isinstance(inputs, TrainBatch):
        if not is_train:
            return _predict(model, inputs), lambda loss: []
        everything = np.arange(len(inputs))
        inputs = TrainBatch(inputs, everything, everything, everything[:0])
    return _begin_update(model, inputs)


def read_context(
    model: TMNModel, docs: Sequence[Doc], *, is_train: bool
) -> tuple[Tensor | None, Callable[[], None]]:
    """The tok2vec's rows for all tokens, if there is one, and a call to send it their gradient.

    A listener must be called once a step, with all the Docs in their order.
    """
    network = get_shim(model).network
    if not model.layers:
        return None, lambda: None
    lengths = [len(doc) for doc in docs]
    if not any(lengths):
        return network.output.weight.new_zeros(0, network.sizes.context_width), lambda: None
    arrays, backprop = model.layers[0](list(docs), is_train)
    filled = [array for array in arrays if array.size]
    rows = get_array_module(filled[0]).concatenate(filled)
    if not rows.any() and any(doc.text.strip() for doc in docs):
        raise TMNError(
            "The TMN component got no vectors from the transformer or tok2vec that it listens "
            "to. Enable that component and keep it earlier in the pipeline."
        )
    context = xp2torch(rows, device=network.device).requires_grad_(is_train)

    def send_gradient() -> None:
        gradient = torch.zeros_like(context) if context.grad is None else context.grad
        # Thinc's layers stay on the CPU when the network reaches a GPU without CuPy.
        gradient = gradient.cpu() if isinstance(rows, np.ndarray) else gradient
        parts = zip(gradient.split(lengths), arrays, strict=True)
        backprop([torch2xp(part).reshape(array.shape) for part, array in parts])

    return context, send_gradient


def _predict(model: TMNModel, docs: Sequence[Doc]) -> Outputs:
    shim = get_shim(model)
    if engine := shim.engine:
        outputs = engine.classify_docs(docs)
    else:
        outputs = shim.runner(shim.featurizer(docs), read_context(model, docs, is_train=False)[0])
    return (
        shim.sentence_head.add_to(outputs, [doc.text for doc in docs])
        if shim.sentence_head
        else outputs
    )


def _begin_update(model: TMNModel, batch: TrainBatch) -> tuple[TrainOutputs, Backprop]:
    shim = get_shim(model)
    device = shim.network.device
    context, send_gradient = read_context(model, batch.docs, is_train=True)
    half = shim.options.mixed_precision and device.type == "cuda"
    # bfloat16 has the range of float32, so gradients need no scaling. Before torch 2.13, the
    # cache would keep the casts of the pseudo-labels' pass, which have no gradient.
    with torch.autocast("cuda", dtype=torch.bfloat16, enabled=half, cache_enabled=False):
        outputs = run_batch(
            shim.network, batch, shim.featurizer(batch.docs), context, model.attrs["dropout_rate"]
        )

    def backprop(loss: Tensor) -> list[Doc]:
        if loss.requires_grad:
            loss.backward()
        send_gradient()
        return []

    return outputs, backprop


def run_batch(
    network: TopicMemoryNetwork,
    batch: TrainBatch,
    texts: TokenBatch,
    context: Tensor | None,
    dropout: float,
) -> TrainOutputs:
    """The forward pass of training.

    Args:
        texts: The tokens of `batch.docs`.
        context: The tok2vec's rows for those tokens, if there is one.
        dropout: The rate before the last layer.
    """
    device = network.device
    pseudo_logits = network.output.weight.new_zeros(0, network.sizes.n_labels)
    logits, topic_loss, weights = pseudo_logits[None], pseudo_logits.sum(), None
    network.train()
    if len(batch.topic_rows):
        weights = network.topics.topic_word_weights()
        bags = texts.select(batch.topic_rows).bags(device)
        topic_loss = network.topics.loss(bags, weights).sum().float()
        network.topics.track_mixture(bags)
    mixtures = pseudo_logits.new_zeros(0, network.sizes.n_topics)
    if len(batch.guided_rows):
        mixtures = network.topics.mixture(texts.select(batch.guided_rows).bags(device))
    chosen = texts.select(np.concatenate([batch.labelled_rows, batch.pseudo_rows]))
    if len(chosen):
        topics = network.topics.describe(weights)
        if len(batch.pseudo_rows) and batch.self_training:
            whole = texts.select(batch.pseudo_rows)
            with torch.no_grad():
                network.eval()
                pseudo_logits = _classify(network, whole, topics, context)[0]
                network.train()
        if len(batch.pseudo_rows):
            token_dropout = np.where(
                np.arange(len(chosen)) < len(batch.labelled_rows), 0.0, batch.token_dropout
            )
            chosen = chosen.keep(
                np.random.random(len(chosen.rows)) >= token_dropout.repeat(chosen.lengths)
            )
        logits = _classify(network, chosen, topics, context, dropout)
    return TrainOutputs(logits, pseudo_logits, topic_loss, mixtures)


def _classify(
    network: TopicMemoryNetwork,
    texts: TokenBatch,
    topics: Topics,
    context: Tensor | None,
    dropout: float = 0.0,
) -> Tensor:
    """The (heads, texts, labels) logits. The longest texts go apart, if that saves much padding."""
    device, groups = network.device, texts.split_by_length()
    parts = [
        network(part.sequences(device, context), part.bags(device), topics, dropout)
        for part in map(texts.select, groups)
    ]
    return torch.cat(parts, 1).index_select(1, to_device(np.concatenate(groups).argsort(), device))
