"""The part of `--config encoder` that reads whole sentences. Its logits join the network's."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..runtime.decisions import Outputs
from ..runtime.files import Files, read_file, read_folder, write_folder
from ..runtime.vectors import Floats, unit
from ..training.teacher.graph import nearest
from ..training.teacher.probe import Probe
from .sentence_encoder import SentenceEncoder, shared_encoder

HEAD_FILE = "sentence_head.safetensors"
_ENCODER_FOLDER = "encoder/"
_NETWORK_FAMILIARITY = 0.5
"""How much the network's familiarity counts beside the probe's top logit."""
_VOTE_SHARPNESS = 15.0
"""A neighbour's weight is the exponential of this times its cosine."""
_VOTE_SMOOTHING = 0.02
"""The share of a vote that every label has, so that its logarithm is finite."""


@dataclass(frozen=True)
class SentenceSpec:
    """What the config decides. See `spacy_tmn.SentenceEncoder.v1`."""

    name: str
    n_neighbours: int


class SentenceHead:
    """A frozen encoder, with a linear probe on its vectors and a vote of the nearest texts.

    Args:
        spec: The config's settings.
        encoder_files: The encoder, as sentence-transformers saves it.
        probe: The linear layer.
        vectors: (texts, width), of the training texts that vote.
        votes: (texts, labels), their labels.
        weights: How much the network, the probe and the vote count.
    """

    def __init__(
        self,
        spec: SentenceSpec,
        encoder_files: Files,
        probe: Probe,
        vectors: Floats,
        votes: Floats,
        weights: Floats,
        *,
        multi_label: bool,
    ) -> None:
        self.spec = spec
        self.probe = probe
        self.weights = weights
        self.multi_label = multi_label
        self._encoder_files = encoder_files
        # Rounded now, so that training sees what a saved pipeline will.
        self._saved = {"vectors": vectors.astype(np.float16), "votes": votes.astype(np.float16)}
        self._vectors = unit(self._saved["vectors"] - probe.centre)
        self._encoder: SentenceEncoder | None = None
        self._lock = threading.Lock()

    def encode(self, texts: Sequence[str]) -> Floats:
        with self._lock:  # A fast tokenizer cannot be shared between threads.
            return self._get_encoder()(texts)

    def score(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The probe's and the vote's weighted terms of the (texts, labels) logits."""
        return self.weights[1] * self.probe(vectors), self.weights[2] * self._vote(vectors)

    def add_to(self, outputs: Outputs, texts: Sequence[str]) -> Outputs:
        """The network's `outputs` for these texts, with the encoder's part."""
        of_probe, of_vote = self.score(vectors := self.encode(texts))
        logits = self.weights[0] * outputs.logits + of_probe + of_vote
        plain = replace(self.probe, floor=-np.inf)(vectors)
        top = plain.max(1) - (0 if self.multi_label else plain.mean(1))
        familiarity = _NETWORK_FAMILIARITY * outputs.familiarity + top
        return replace(outputs, logits=logits, familiarity=familiarity)

    def _vote(self, vectors: Floats) -> Floats:
        votes = self._saved["votes"]
        if not len(votes):
            return np.zeros((len(vectors), votes.shape[1]), np.float32)
        queries = unit(vectors - self.probe.centre)
        rows, cosines = nearest(queries, self._vectors, self.spec.n_neighbours)
        weights = np.exp(_VOTE_SHARPNESS * cosines)
        shares = np.einsum("tn,tnl->tl", weights / weights.sum(1, keepdims=True), votes[rows])
        against = np.log(1 - shares + _VOTE_SMOOTHING) if self.multi_label else 0
        return np.log(shares + _VOTE_SMOOTHING) - against

    def _get_encoder(self) -> Callable[[Sequence[str]], Floats]:
        if in_training := shared_encoder(self.spec.name):
            return in_training
        if self._encoder is None:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                write_folder(Path(folder), self._encoder_files)
                self._encoder = SentenceEncoder(folder)
        return self._encoder

    def to_files(self) -> dict[str, bytes]:
        arrays = {f"probe.{name}": np.ascontiguousarray(v) for name, v in vars(self.probe).items()}
        arrays |= {"weights": self.weights, "multi_label": np.array([self.multi_label])}
        files = {_ENCODER_FOLDER + name: data for name, data in self._encoder_files.items()}
        return files | {HEAD_FILE: safetensors.numpy.save(arrays | self._saved)}

    @classmethod
    def from_files(cls, spec: SentenceSpec, files: Files) -> "SentenceHead":
        arrays = read_file(files, HEAD_FILE, safetensors.numpy.load)
        names = [name for name in files if name.startswith(_ENCODER_FOLDER)]
        centre, weights, bias, floor = (arrays[f"probe.{part.name}"] for part in fields(Probe))
        return cls(
            spec,
            {name.removeprefix(_ENCODER_FOLDER): files[name] for name in names},
            Probe(centre, weights, bias, floor.item()),
            arrays["vectors"],
            arrays["votes"],
            arrays["weights"],
            multi_label=bool(arrays["multi_label"][0]),
        )


def encoder_files(name: str) -> dict[str, bytes]:
    """The files from which the encoder of this name loads with no network."""
    with tempfile.TemporaryDirectory() as folder:
        SentenceEncoder(name).save(Path(folder))
        return read_folder(Path(folder))
