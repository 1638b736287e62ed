"""The Thinc model: Docs in, logits and topic mixtures out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model, torch2xp, xp2torch
from torch import Tensor

from ..errors import TMNError
from ..vocab.vectors import Floats, Ints
from .features import TokenBatch, to_device
from .shim import NetworkShim


@dataclass(frozen=True)
class Outputs:
    """What the network says of each Doc."""

    logits: Floats
    topics: Floats
    has_words: NDArray[np.bool_]
    has_topic_words: NDArray[np.bool_]


@dataclass(frozen=True)
class TrainBatch:
    """A training batch, and what to do with which of its Docs."""

    docs: Sequence[Doc]
    topic_rows: Ints
    """The Docs that the topic model learns from."""
    labelled: Ints
    """The Docs to classify."""
    guessed: Ints
    """Docs to classify twice: as they are, for a target, and then with words left out."""
    token_dropout: float = 0.0
    """The share of words to leave out."""


@dataclass(frozen=True)
class TrainOutputs:
    """What came of a `TrainBatch`."""

    logits: Floats
    """(heads, Docs, labels): for the labelled Docs, then the guessed ones."""
    pseudo_logits: Floats
    """Logits of the guessed Docs as they are, without dropout."""
    topic_loss: float
    """Summed over the topic_rows Docs."""


Gradient = tuple[Floats, float]
"""Of the loss, with respect to an `TrainOutputs`'s logits and to its topic loss."""
TMNModel = Model[Any, Any]


def get_shim(model: TMNModel) -> NetworkShim:
    return cast(NetworkShim, model.shims[0])


def forward(
    model: TMNModel, inputs: Sequence[Doc] | TrainBatch, is_train: bool
) -> tuple[Outputs | TrainOutputs, Callable[[Gradient], list[Doc]]]:
    """Give `Outputs` for Docs. In training, give `TrainOutputs` for a `TrainBatch` or Docs."""
    if not isinstance(inputs, TrainBatch):
        if not is_train:
            return _predict(model, inputs), lambda gradient: []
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
    rows = model.ops.xp.concatenate([array for array in arrays if array.size])
    if not rows.any() and any(doc.text.strip() for doc in docs):
        raise TMNError(
            "The TMN component got no vectors from the transformer or tok2vec that it listens "
            "to. Enable that component and keep it earlier in the pipeline."
        )
    context = xp2torch(rows, requires_grad=is_train, device=network.device)

    def send_gradient() -> None:
        gradient = torch.zeros_like(context) if context.grad is None else context.grad
        parts = zip(gradient.split(lengths), arrays, strict=True)
        backprop([torch2xp(part).reshape(array.shape) for part, array in parts])

    return context, send_gradient


def to_host(*tensors: Tensor) -> list[Floats]:
    """Bring tensors to the host in one copy, since each copy waits for the GPU."""
    if tensors[0].is_cpu:
        return [tensor.detach().numpy() for tensor in tensors]
    flat = torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors, strict=True)]


def _predict(model: TMNModel, docs: Sequence[Doc]) -> Outputs:
    shim = get_shim(model)
    texts = shim.featurizer(docs)
    context, _ = read_context(model, docs, is_train=False)
    predictor = shim.predictor
    if predictor.use_table:
        logits, topics = predictor.look_up(texts)
    else:
        logits, topics = to_host(*predictor.run(texts, context))
    return Outputs(logits, topics, texts.lengths > 0, texts.count(texts.topic_ids >= 0) > 0)


def _begin_update(
    model: TMNModel, batch: TrainBatch
) -> tuple[TrainOutputs, Callable[[Gradient], list[Doc]]]:
    shim = get_shim(model)
    device = shim.network.device
    context, send_gradient = read_context(model, batch.docs, is_train=True)
    half = shim.options.mixed_precision and device.type == "cuda"
    # bfloat16 has the range of float32, so gradients need no scaling.
    with torch.autocast("cuda", dtype=torch.bfloat16, enabled=half):
        logits, pseudo_logits, topic_loss = run_batch(
            shim, batch, shim.featurizer(batch.docs), context, model.attrs["dropout_rate"]
        )

    def backprop(gradient: Gradient) -> list[Doc]:
        loss = (logits * to_device(gradient[0], device)).sum() + gradient[1] * topic_loss
        if loss.requires_grad:
            loss.backward()
        send_gradient()
        return []

    on_host = to_host(logits, pseudo_logits, topic_loss)
    return TrainOutputs(on_host[0], on_host[1], float(on_host[2])), backprop


def run_batch(
    shim: NetworkShim, batch: TrainBatch, texts: TokenBatch, context: Tensor | None, dropout: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of an `TrainOutputs`, still on the device."""
    network = shim.network
    device = network.device
    pseudo_logits = network.output.weight.new_zeros(0, network.sizes.n_labels)
    logits, topic_loss, weights = pseudo_logits[None], pseudo_logits.sum(), None
    network.train()
    if len(batch.topic_rows):
        weights = network.topics.topic_word_weights()
        bags = texts.select(batch.topic_rows).bags(device)
        topic_loss = network.topics.loss(bags, weights).sum().float()
        network.topics.track_mixture(bags)
    chosen = texts.select(np.concatenate([batch.labelled, batch.guessed]))
    if len(chosen):
        topics = network.topics.describe(weights)
        if len(batch.guessed):
            whole = texts.select(batch.guessed)
            with torch.no_grad():
                network.eval()
                pseudo_logits = network(
                    whole.sequences(device, context), whole.bags(device), topics
                )[0]
                network.train()
            token_dropout = np.where(
                np.arange(len(chosen)) < len(batch.labelled), 0.0, batch.token_dropout
            )
            chosen = chosen.keep(
                np.random.random(len(chosen.rows)) >= token_dropout.repeat(chosen.lengths)
            )
        logits = network(chosen.sequences(device, context), chosen.bags(device), topics, dropout)
    return logits, pseudo_logits, topic_loss
