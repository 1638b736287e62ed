"""The bridge that lets Thinc run, update, move and save the PyTorch model."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import srsly
import torch
from spacy.tokens import Doc
from thinc.api import (
    Model,
    Optimizer,
    Shim,
    get_array_module,
    get_torch_default_device,
    torch2xp,
    xp2torch,
)
from torch import Tensor

from ..errors import TMNError
from ..nn.classifier import Classifier, ModelSpec
from ..nn.device import CPU, one_thread
from ..runtime.decisions import Outputs
from ..runtime.files import Files
from ..runtime.state import State
from ..runtime.tokens import Tokenizer
from ..training.step import Learner


class NetworkShim(Shim):
    """Starts empty, and gets its classifier from training or from saved files.

    Attributes:
        spec: The config's model block.
        state: The classifier's, or until there is one, the labels that were added.
        tokenizer: The pipeline's.
        learner: Holds the gradients and Adam's moments, once training has begun.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        self.spec = spec
        self.state = State(multi_label=False)
        self.tokenizer: Tokenizer | None = None
        self.learner: Learner | None = None

    @property
    def classifier(self) -> Classifier:
        if self._model is None:
            raise TMNError(
                "The TMN component has not been trained. Call nlp.initialize(get_examples) and "
                "nlp.update(), run `spacy-tmn train`, or load a trained pipeline with spacy.load()."
            )
        return self._model

    def install(self, classifier: Classifier) -> None:
        self._model, self.state, self.learner = classifier, classifier.state, None

    def finish_update(self, optimizer: Optimizer) -> None:
        if self.learner is not None:
            with one_thread():
                self.learner.update(optimizer)

    def to_device(self, device_type: str, device_id: int) -> None:
        if self._model is not None:
            self.install(
                self._model.to(CPU if device_type == "cpu" else torch.device("cuda", device_id))
            )

    def to_files(self, others: Files) -> dict[str, bytes]:
        return (self._model or self.state).to_files(others)

    def from_files(self, files: Files) -> None:
        self._model, self.state = None, State.from_files(files)
        if self.state.is_initialized:
            classifier = Classifier.from_files(files, self.state, self.spec, self.tokenizer)
            self.install(classifier.to(thinc_device()))

    def to_bytes(self) -> bytes:
        return srsly.msgpack_dumps(self.to_files({}))

    def from_bytes(self, data: bytes) -> "NetworkShim":
        self.from_files(srsly.msgpack_loads(data))
        return self

    def __getstate__(self) -> dict[str, Any]:
        # As files, since multiprocessing would move pickled tensors to shared memory.
        return {"spec": self.spec, "tokenizer": self.tokenizer, "files": self.to_files({})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        NetworkShim.__init__(self, state["spec"])
        self.tokenizer = state["tokenizer"]
        self.from_files(state["files"])


def get_shim(model: Model) -> NetworkShim:
    return cast(NetworkShim, model.shims[0])


def thinc_device() -> torch.device:
    """Thinc's device if that is a CUDA one, and else the CPU. Apple's MPS is untested."""
    device = get_torch_default_device()
    return device if device.type == "cuda" else CPU


def forward(
    model: Model, docs: Sequence[Doc], is_train: bool
) -> tuple[Outputs, Callable[..., Any]]:
    """The outputs for Docs. The model learns through the component's `update` only."""
    context, _ = read_context(model, docs, is_train=False)
    return get_shim(model).classifier.predict(docs, context), lambda gradient: []


def read_context(
    model: Model, docs: Sequence[Doc], *, is_train: bool
) -> tuple[Tensor | None, Callable[[], None]]:
    """The tok2vec's rows for all tokens, if there is one, and a call to send it their gradient.

    A listener must be called once a step, with all the Docs in their order.
    """
    network = get_shim(model).classifier.network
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
