"""The part of `--config encoder` that reads whole sentences. Its logits join the network's."""

from dataclasses import dataclass, fields, replace

import numpy as np
import safetensors.numpy

from ..runtime.decisions import Outputs
from ..runtime.files import Files, read_file
from ..runtime.vectors import Floats, nearest, unit

HEAD_FILE = "sentence_head.safetensors"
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
    prompt: str = ""


@dataclass(frozen=True)
class Probe:
    """logits = unit(vector - centre) W + b.

    Attributes:
        floor: A text's logits are raised together until the top one reaches this.
    """

    centre: Floats
    weights: Floats
    bias: Floats
    floor: float = -np.inf

    def __call__(self, vectors: Floats) -> Floats:
        return lift(unit(vectors - self.centre) @ self.weights + self.bias, self.floor)


def lift(logits: Floats, floor: float) -> Floats:
    """Raise each row whose top is under the `floor` to it."""
    return logits + np.maximum(0, floor - logits.max(1, keepdims=True))


class SentenceHead:
    """Scores sentence vectors with a linear probe, and with a vote of the nearest training texts.

    Args:
        spec: The config's settings.
        probe: The linear layer.
        vectors: (texts, width), of the training texts that vote.
        votes: (texts, labels), their labels.
        weights: How much the network, the probe and the vote count.
    """

    def __init__(
        self,
        spec: SentenceSpec,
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
        # Rounded now, so that training sees what a saved pipeline will.
        self._saved = {"vectors": vectors.astype(np.float16), "votes": votes.astype(np.float16)}
        self._vectors = unit(self._saved["vectors"] - probe.centre)

    def score(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The probe's and the vote's weighted terms of the (texts, labels) logits."""
        return self.weights[1] * self.probe(vectors), self.weights[2] * self._vote(vectors)

    def add_to(self, outputs: Outputs, vectors: Floats) -> Outputs:
        """The network's `outputs`, plus the head's part for the texts' sentence `vectors`."""
        of_probe, of_vote = self.score(vectors)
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

    def to_files(self) -> dict[str, bytes]:
        arrays = {f"probe.{name}": np.ascontiguousarray(v) for name, v in vars(self.probe).items()}
        arrays |= {"weights": self.weights, "multi_label": np.array([self.multi_label])}
        return {HEAD_FILE: safetensors.numpy.save(arrays | self._saved)}

    @classmethod
    def from_files(cls, spec: SentenceSpec, files: Files) -> "SentenceHead":
        arrays = read_file(files, HEAD_FILE, safetensors.numpy.load)
        centre, weights, bias, floor = (arrays[f"probe.{part.name}"] for part in fields(Probe))
        return cls(
            spec,
            Probe(centre, weights, bias, floor.item()),
            arrays["vectors"],
            arrays["votes"],
            arrays["weights"],
            multi_label=bool(arrays["multi_label"][0]),
        )
