"""The bridge that lets Thinc update, move and save the PyTorch network."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import srsly
import torch
from thinc.api import Optimizer, Shim

from ..errors import TMNError
from ..nn.folding import can_fold, fold
from ..nn.network import NetworkSpec, TopicMemoryNetwork
from ..nn.optimizer import NetworkOptimizer
from ..runtime.engine import Engine
from ..runtime.files import Files
from ..runtime.lexicon import Lexicon
from ..runtime.tokens import Tokenizer
from .device import current_device
from .features import Featurizer
from .inference import NetworkRunner
from .sentence_head import SentenceHead, SentenceSpec
from .storage import LARGE_TENSOR, load_model, save_model


@dataclass(frozen=True)
class RunOptions:
    """Settings that change how the network runs, not what it is."""

    mixed_precision: bool
    learn_rate_scale: float
    use_table: bool
    table_size: int


class NetworkShim(Shim):
    """Starts empty, and gets its network from `initialize` or from saved files.

    Args:
        spec: The network's parts, as the config names them.
        options: How to run it.
        sentence_spec: The sentence encoder beside the network, if the config names one.

    Attributes:
        tokenizer: The pipeline's, for texts that are tokenized again without their HTML.
        multi_label: The component's.
        sentence_head: That encoder with its trained layers.
    """

    def __init__(
        self, spec: NetworkSpec, options: RunOptions, sentence_spec: SentenceSpec | None
    ) -> None:
        super().__init__(None)
        self.spec = spec
        self.options = options
        self.sentence_spec = sentence_spec
        self.sentence_head: SentenceHead | None = None
        self.multi_label = False
        self.tokenizer: Tokenizer | None = None
        self._lexicon: Lexicon | None = None
        self._featurizer: Featurizer | None = None
        self._runner: NetworkRunner | None = None
        self._engine: Engine | None = None

    def install(self, network: TopicMemoryNetwork, lexicon: Lexicon) -> None:
        _keep_forks_from_hanging()
        self._model = network.to(current_device()).eval()
        self._lexicon = lexicon
        self._optimizer = self._featurizer = self._runner = self._engine = None

    @property
    def is_ready(self) -> bool:
        return self._model is not None

    @property
    def network(self) -> TopicMemoryNetwork:
        if self._model is None:
            raise _not_trained()
        return self._model

    @property
    def lexicon(self) -> Lexicon:
        if self._lexicon is None:
            raise _not_trained()
        return self._lexicon

    @property
    def featurizer(self) -> Featurizer:
        if self._featurizer is None:
            self._featurizer = Featurizer(self.lexicon, self.tokenizer, self.options.table_size)
        return self._featurizer

    @property
    def runner(self) -> NetworkRunner:
        """A new object whenever the weights have changed, as `engine` is."""
        if self._runner is None:
            self._runner = NetworkRunner(self.network, multi_label=self.multi_label)
        return self._runner

    @property
    def engine(self) -> Engine | None:
        """The network in NumPy, if it can be tabulated and is on the CPU."""
        if self._engine is None:
            self._engine = self.make_engine()
        return self._engine

    def make_engine(self) -> Engine | None:
        network = self.network
        if not (self.options.use_table and network.device.type == "cpu" and can_fold(network)):
            return None
        size = self.options.table_size
        return Engine(
            fold(network),
            self.lexicon,
            self.tokenizer,
            table_size=size,
            multi_label=self.multi_label,
        )

    @torch.no_grad()
    def round_weights(self) -> None:
        """Round the large weights to 16 bits, in which they are then saved."""
        for weight in self.network.parameters():
            if weight.numel() >= LARGE_TENSOR:
                weight.copy_(weight.half())
        self._runner = self._engine = None

    def finish_update(self, optimizer: Optimizer) -> None:
        if self._optimizer is None:
            self._optimizer = NetworkOptimizer(self.network)
        self._optimizer.step(
            learn_rate=optimizer.learn_rate * self.options.learn_rate_scale,
            betas=(optimizer.b1, optimizer.b2),
            eps=optimizer.eps,
            weight_decay=optimizer.L2,
            grad_clip=optimizer.grad_clip,
        )
        self._runner = self._engine = None

    def to_device(self, device_type: str, device_id: int) -> None:
        if self.is_ready:
            self.network.to("cpu" if device_type == "cpu" else f"cuda:{device_id}")
            self._optimizer = self._runner = self._engine = None

    def to_files(self) -> dict[str, bytes]:
        files = save_model(self.network, self.lexicon) if self.is_ready else {}
        return files | (self.sentence_head.to_files() if self.sentence_head else {})

    def from_files(self, files: Files) -> None:
        self.install(*load_model(files, self.spec))
        if self.sentence_spec and self.network.sizes.n_labels:
            self.sentence_head = SentenceHead.from_files(self.sentence_spec, files)

    def to_bytes(self) -> bytes:
        return srsly.msgpack_dumps(self.to_files())

    def from_bytes(self, data: bytes) -> "NetworkShim":
        if files := srsly.msgpack_loads(data):
            self.from_files(files)
        return self

    def __getstate__(self) -> dict[str, Any]:
        # As files, since multiprocessing would move pickled tensors to shared memory.
        return {
            "spec": self.spec,
            "options": self.options,
            "sentence_spec": self.sentence_spec,
            "tokenizer": self.tokenizer,
            "multi_label": self.multi_label,
            "files": self.to_files(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        NetworkShim.__init__(self, state["spec"], state["options"], state["sentence_spec"])
        self.tokenizer, self.multi_label = state["tokenizer"], state["multi_label"]
        if state["files"]:
            self.from_files(state["files"])


def _not_trained() -> TMNError:
    return TMNError(
        "The TMN component has not been trained. Call nlp.initialize(get_examples) and "
        "nlp.update(), run `spacy-tmn train`, or load a trained pipeline with spacy.load()."
    )


@cache
def _keep_forks_from_hanging() -> None:
    """A forked child hangs in torch's thread pool, as under `nlp.pipe(n_process=2)`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
