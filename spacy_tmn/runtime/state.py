"""What the component has learned besides its weights, and the saved format's version."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..errors import TMNError
from .decisions import NOVEL_FROM, Array, Calibration, Mask, Outputs, Prediction, probabilities
from .files import REMEDY, Files, checksum, read_file, verify_checksums
from .labels import group_labels
from .text import Fingerprints, fingerprints

FORMAT_VERSION = 3
STATE_FILE = "component.json"
_FINGERPRINTS_FILE = "trained_on.safetensors"


@dataclass
class State:
    """The contents of component.json.

    Attributes:
        multi_label: Whether a text can have any number of labels, and not exactly one.
        labels: In the order of the network's outputs.
        prior: Each label's share of the training texts. Empty until initialisation.
        steps: How many optimizer steps the network has taken.
        topic_names: The names that a user gave, by topic id.
        shown_words: For each topic, the ids of the topic words to show first, if any were chosen.
        calibration: What `calibrate` fitted.
        trained_on: Fingerprints of the labelled training texts, which have a file of their own.
        unlabelled: Those of the other training texts, in the same file. Older models have none.
        is_initialized: Whether there is a network. A topic model has one, but no labels.
        text_columns: The columns of the table that the training texts came from.
        parents: Each label's parent, if the labels have two levels.
    """

    multi_label: bool
    labels: list[str] = field(default_factory=list)
    prior: list[float] = field(default_factory=list)
    steps: int = 0
    topic_names: dict[int, str] = field(default_factory=dict)
    shown_words: list[list[int]] = field(default_factory=list)
    calibration: Calibration = field(default_factory=Calibration)
    trained_on: Fingerprints = field(default_factory=lambda: fingerprints([]))
    unlabelled: Fingerprints = field(default_factory=lambda: fingerprints([]))
    is_initialized: bool = False
    text_columns: list[str] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)

    def has_seen(self, texts: Iterable[str]) -> Mask:
        """Whether each text was among the labelled training texts."""
        return np.isin(fingerprints(texts), self.trained_on)

    def predict(self, outputs: Outputs, threshold: float) -> Prediction:
        """From the network's outputs to the answers. Every way of predicting ends here.

        A text gets no label if the model is unsure, finds it too novel or knows none of its words.

        Args:
            threshold: The probability from which a label applies in a multi-label model, unless
                calibration has fitted one for each label.
        """
        probs = self.get_probabilities(outputs.logits, outputs.has_words)
        given = self.calibration.decide(probs, multi_label=self.multi_label, threshold=threshold)
        is_known = outputs.has_words
        if (novelty := self.calibration.novelty(outputs.familiarity)) is not None:
            novelty[~outputs.has_words] = 1.0
            is_known = is_known & ~self.is_too_novel(novelty)
        given[~is_known] = False
        return Prediction(
            list(self.labels),
            probs,
            given,
            outputs.topics,
            novelty,
            outputs.familiarity,
            outputs.has_topic_words,
            parents=self._choose_parents(probs, given, is_known) if self.parents else None,
        )

    def _choose_parents(self, probs: Array, given: Mask, is_known: Mask) -> Array:
        names, members = group_labels(self.labels, self.parents)
        totals, cut = probs @ members, self.calibration.parent_confidence or np.inf
        backed_off = np.where(is_known & (totals.max(1) >= cut), totals.argmax(1), -1)
        chosen = np.where(given.any(1), members.argmax(1)[given.argmax(1)], backed_off)
        return np.array([*names, None], dtype=object)[chosen]

    def is_too_novel(self, novelty: NDArray[Any]) -> Mask:
        """Only a model with a precision target abstains on novel texts."""
        return (novelty > NOVEL_FROM) & (self.calibration.precision is not None)

    def get_probabilities(self, logits: NDArray[Any], has_words: Mask) -> NDArray[np.float64]:
        """The calibrated (texts, labels) probabilities. A text with no known word has the prior."""
        probs = probabilities(logits / self.calibration.temperature, multi_label=self.multi_label)
        probs[~has_words] = self.prior
        return probs

    def best_labels(self, probs: NDArray[Any], threshold: float) -> Mask:
        """The labels that the model prefers, however unsure it is."""
        sure = replace(self.calibration, min_confidence=0.0)
        return sure.decide(probs, multi_label=self.multi_label, threshold=threshold)

    def to_files(self, others: Files) -> dict[str, bytes]:
        """The `others` with the state's own files added. component.json gets all checksums."""
        saved = asdict(self)
        hashes = {"hashes": saved.pop("trained_on"), "unlabelled": saved.pop("unlabelled")}
        files = {**others, _FINGERPRINTS_FILE: safetensors.numpy.save(hashes)}
        checksums = {name: checksum(data) for name, data in files.items()}
        saved = {"format_version": FORMAT_VERSION, **saved, "checksums": checksums}
        return {STATE_FILE: json.dumps(saved, indent=2).encode(), **files}

    @classmethod
    def from_files(cls, files: Files) -> "State":
        """Read the state, and check that the other files are those that were saved with it."""
        saved = read_file(files, STATE_FILE, lambda data: dict(json.loads(data)))
        version = saved.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise TMNError(
                f"This pipeline was saved in format version {version}, and this release of "
                f"spacy_tmn reads up to version {FORMAT_VERSION}. Upgrade spacy_tmn."
            )
        try:
            del saved["format_version"]
            calibration: dict[str, Any] = {
                key: tuple(value) if isinstance(value, list) else value
                for key, value in saved["calibration"].items()
            }
            checksums = dict(saved.get("checksums", {}))  # Format 1 has none.
            state = cls(
                multi_label=saved["multi_label"],
                labels=saved["labels"],
                prior=saved["prior"],
                steps=saved["steps"],
                topic_names={int(topic): name for topic, name in saved["topic_names"].items()},
                calibration=Calibration(**calibration),
                shown_words=saved.get("shown_words", []),
                is_initialized=saved.get("is_initialized", bool(saved["prior"])),
                text_columns=saved.get("text_columns", []),
                parents=saved.get("parents", {}),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise TMNError(
                f"The saved file {STATE_FILE} is damaged ({error!r}). {REMEDY}"
            ) from error
        verify_checksums(files, checksums)
        if _FINGERPRINTS_FILE in checksums:
            hashes = safetensors.numpy.load(files[_FINGERPRINTS_FILE])
            state.trained_on = hashes["hashes"]
            state.unlabelled = hashes.get("unlabelled", state.unlabelled)
        return state
