"""The part of `--config encoder` that reads whole sentences. Its logits join the network's."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import safetensors.numpy

from .attribution import Shares
from .decisions import Calibration, Outputs
from .files import Files, read_file
from .reader import Doc, find_read
from .text import clean, excerpt_of
from .vectors import Floats, nearest, unit

ENCODER_FOLDER = "encoder/"
_HEAD_FILE = "sentence_head.safetensors"
_NETWORK_FAMILIARITY = 0.5
"""How much the network's familiarity counts beside the probe's top logit."""
_VOTE_SHARPNESS = 15.0
"""A neighbour's weight is the exponential of this times its cosine."""
_VOTE_SMOOTHING = 0.02
"""The share of a vote that every label has, so that its logarithm is finite."""
_MAX_SPANS = 16
"""An explanation runs the encoder without each of this many parts of a text."""


class Encoder(Protocol):
    """Turns texts into unit vectors."""

    def __call__(self, texts: Sequence[str]) -> Floats: ...

    def to_files(self) -> Files: ...


@dataclass(frozen=True)
class Probe:
    """Classifies vectors linearly: logits = unit(vector - centre) W + b.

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


@dataclass(frozen=True, kw_only=True)
class SentenceHead:
    """Scores an encoder's vectors with a linear probe, and with a vote of their neighbours.

    Attributes:
        vectors, votes: (voters, width) and (voters, labels), in the 16 bits that they are saved in.
        n_neighbours: How many of the nearest voters vote.
        weights: How much the network, the probe and the vote count.
        adds_novelty: Whether it has a say in novelty. A cascade's has none, since it does not
            read every text.
        is_cascade: Whether it may skip the texts of which the calibrated network is sure.
    """

    encoder: Encoder
    probe: Probe
    vectors: Any
    votes: Any
    n_neighbours: int
    weights: Floats
    multi_label: bool
    adds_novelty: bool
    is_cascade: bool

    def add_to(
        self, outputs: Outputs, contents: Sequence[str], calibration: Calibration
    ) -> Outputs:
        """Add the head's two parts to the network's `outputs`. They are 0 for a skipped text."""
        weight = self.weights[0]
        outputs = replace(outputs, logits=weight * outputs.logits, parts=weight * outputs.parts)
        of_probe, of_vote = np.zeros((2, *outputs.logits.shape), np.float32)
        unsure = np.flatnonzero(~calibration.is_sure(outputs.parts, self.multi_label)).tolist()
        if unsure:
            vectors = self.encoder([excerpt_of(contents[row]) for row in unsure])
            of_probe[unsure], of_vote[unsure] = self._score(vectors)
            if self.adds_novelty:
                plain = replace(self.probe, floor=-np.inf)(vectors)
                lead = plain.max(1) - (0 if self.multi_label else plain.mean(1))
                familiarity = _NETWORK_FAMILIARITY * outputs.familiarity + lead
                outputs = replace(outputs, familiarity=familiarity)
        return outputs.with_part(of_probe).with_part(of_vote)

    def add_shares(self, shares: Shares, doc: Doc, content: str, direction: Floats) -> Shares:
        """Attribute the probe's logit to the tokens read by occlusion, and spread the rest."""
        read = np.flatnonzero(find_read(doc, content))
        spans = np.array_split(read, min(len(read), _MAX_SPANS))
        others = (np.setdiff1d(read, span).tolist() for span in spans)
        occluded = (clean("".join(doc[number].text_with_ws for number in kept)) for kept in others)
        vectors = self.encoder(list(map(excerpt_of, [content, *occluded])))
        of_probe, of_vote = (logits @ direction for logits in self._score(vectors))
        bias = self.weights[1] * self.probe.bias @ direction
        sizes = [len(span) for span in spans]
        losses = np.repeat((of_probe[0] - of_probe[1:]) / sizes, sizes)
        losses += (of_probe[0] - bias - losses.sum()) / len(read)
        return replace(
            shares,
            tokens=shares.tokens + np.bincount(read, losses, len(doc)),
            bias=shares.bias + float(bias),
            vote=float(of_vote[0]),
            method="occlusion" if shares.method == "exact" else shares.method,
        )

    def _score(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Compute the weighted logits of the probe and of the vote."""
        return self.weights[1] * self.probe(vectors), self.weights[2] * self._vote(vectors)

    @cached_property
    def _voters(self) -> Floats:
        return unit(self.vectors - self.probe.centre)

    def _vote(self, vectors: Floats) -> Floats:
        """Compute logits from the labels of each vector's k nearest neighbours."""
        if not len(self.votes):
            return np.zeros((len(vectors), self.votes.shape[1]), np.float32)
        queries = unit(vectors - self.probe.centre)
        rows, cosines = nearest(queries, self._voters, self.n_neighbours)
        weights = np.exp(_VOTE_SHARPNESS * cosines)
        weights /= weights.sum(1, keepdims=True)
        shares = np.einsum("tn,tnl->tl", weights, self.votes[rows])
        against = np.log(1 - shares + _VOTE_SMOOTHING) if self.multi_label else 0
        return np.log(shares + _VOTE_SMOOTHING) - against

    def to_files(self) -> dict[str, bytes]:
        arrays = {f"probe.{name}": np.ascontiguousarray(v) for name, v in vars(self.probe).items()}
        arrays |= {"weights": self.weights, "vectors": self.vectors, "votes": self.votes}
        arrays["adds_novelty"] = np.array([self.adds_novelty])
        files = {ENCODER_FOLDER + name: data for name, data in self.encoder.to_files().items()}
        return files | {_HEAD_FILE: safetensors.numpy.save(arrays)}

    @classmethod
    def from_files(
        cls, files: Files, encoder: Encoder, n_neighbours: int, cascade: bool, multi_label: bool
    ) -> "SentenceHead":
        arrays = read_file(files, _HEAD_FILE, safetensors.numpy.load)
        centre, weights, bias, floor = (arrays[f"probe.{part.name}"] for part in fields(Probe))
        adds_novelty = bool(arrays["adds_novelty"][0])
        return cls(
            encoder=encoder,
            probe=Probe(centre, weights, bias, floor.item()),
            vectors=arrays["vectors"],
            votes=arrays["votes"],
            n_neighbours=n_neighbours,
            weights=arrays["weights"],
            multi_label=multi_label,
            adds_novelty=adds_novelty,
            is_cascade=cascade and not adds_novelty,
        )
