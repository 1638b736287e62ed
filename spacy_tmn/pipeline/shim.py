"""The bridge that lets Thinc run, update, move and save the PyTorch model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import srsly
import torch
from spacy.tokens import Doc
from thinc.api import Model as ThincModel
from thinc.api import (
    Optimizer,
    Shim,
    get_array_module,
    get_torch_default_device,
    torch2xp,
    xp2torch,
)
from torch import Tensor

from ..errors import TMNError
from ..nn.device import CPU, chosen_device, one_thread
from ..nn.inference import TorchNetwork, torch_network
from ..nn.network import ModelSpec
from ..nn.sentence_encoder import SentenceEncoder
from ..runtime.decisions import Outputs
from ..runtime.files import DESCRIPTION_FILE, REMEDY, Files, seal, unseal
from ..runtime.migration import migrate
from ..runtime.model import Model
from ..runtime.reader import Tokenizer
from ..runtime.sentence_head import SentenceHead
from ..training.step import Learner


class NetworkShim(Shim):
    """Starts empty, and gets its `Model` from training or from saved files.

    Attributes:
        spec: The config's model block.
        multi_label, lang, tokenizer: Those of the component and its pipeline.
        labels: Those that were added before there was a model.
        learner: Holds the gradients and Adam's moments, once training has begun.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        self.spec = spec
        self.multi_label = False
        self.lang = "xx"
        self.tokenizer: Tokenizer | None = None
        self.labels: list[str] = []
        self.trained: Model | None = None
        self.learner: Learner | None = None

    def install(self, model: Model | None) -> None:
        self.trained, self.learner = model, None

    def finish_update(self, optimizer: Optimizer) -> None:
        if self.learner is not None:
            with one_thread():
                self.learner.update(optimizer)

    def to_device(self, device_type: str, device_id: int) -> None:
        self._move(CPU if device_type == "cpu" else torch.device("cuda", device_id))

    def _move(self, device: torch.device) -> None:
        self.learner = None
        if self.trained:
            torch_network(self.trained).to(device)
            if self.trained.head:
                cast(SentenceEncoder, self.trained.head.encoder).device = device

    def to_files(self, others: Files) -> dict[str, bytes]:
        if self.trained:
            return self.trained.to_files(others)
        untrained = {"multi_label": self.multi_label, "labels": self.labels}
        return seal(untrained | {"is_initialized": False}, others)

    def from_files(self, saved: Files) -> None:
        description, files = migrate(unseal(saved), saved, self.lang)
        if description.get("multi_label") != self.multi_label:
            raise TMNError("It was saved by the other of textcat_tmn and textcat_tmn_multilabel.")
        if not description.get("is_initialized", True):
            self.labels = description["labels"]
            return self.install(None)
        load_network = partial(TorchNetwork.from_files, files, self.spec, self.multi_label)
        model = Model.from_files(description, files, load_network, self.tokenizer)
        if not len(model.labels) == len(model.prior) == torch_network(model).module.sizes.n_labels:
            raise TMNError(f"The labels in {DESCRIPTION_FILE} do not fit the weights. {REMEDY}")
        if (sentence := self.spec.sentence) and model.labels:
            encoder = SentenceEncoder.from_files(files, sentence.prompt)
            model.head = SentenceHead.from_files(
                files, encoder, sentence.n_neighbours, sentence.cascade, self.multi_label
            )
            model = model if model.head.is_cascade else model.without_cascade()
        self.install(model)
        self._move(current_device())

    def to_bytes(self) -> bytes:
        return srsly.msgpack_dumps(self.to_files({}))

    def from_bytes(self, data: bytes) -> "NetworkShim":
        self.from_files(srsly.msgpack_loads(data))
        return self

    def __getstate__(self) -> tuple[Any, ...]:
        return self.spec, self.multi_label, self.tokenizer, self.to_files({})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        NetworkShim.__init__(self, state[0])
        _, self.multi_label, self.tokenizer, files = state
        self.from_files(files)


def get_shim(thinc_model: ThincModel) -> NetworkShim:
    return cast(NetworkShim, thinc_model.shims[0])


def get_model(thinc_model: ThincModel) -> Model:
    """Return the trained `Model`, linked to any tok2vec layer of the Thinc model that wraps it."""
    model = get_shim(thinc_model).trained
    if model is None:
        raise TMNError(
            "The TMN component has not been trained. Call nlp.initialize(get_examples) and "
            "nlp.update(), run `spacy-tmn train`, or load a trained pipeline with spacy.load()."
        )
    if thinc_model.layers:
        torch_network(model).read_context = partial(_predict_context, thinc_model)
    return model


def current_device() -> torch.device:
    """Find where a network goes: to a GPU that was chosen, or else the CPU. MPS is untested."""
    device = chosen_device.get() or get_torch_default_device()
    return device if device.type == "cuda" else CPU


def forward(
    model: ThincModel, docs: Sequence[Doc], is_train: bool
) -> tuple[Outputs, Callable[..., Any]]:
    """Score Docs. The model learns through the component's `update` only."""
    return get_model(model).run_docs(docs), lambda gradient: []


def _predict_context(model: ThincModel, docs: Sequence[Doc]) -> Tensor | None:
    return read_context(model, docs, is_train=False)[0]


def read_context(
    model: ThincModel, docs: Sequence[Doc], *, is_train: bool
) -> tuple[Tensor | None, Callable[[], None]]:
    """Get any tok2vec's rows for all tokens, and a function that sends it their gradient.

    A listener must be called once a step, with all the Docs in their order.
    """
    network = torch_network(get_model(model)).module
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
