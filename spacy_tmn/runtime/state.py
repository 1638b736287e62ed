"""What the component has learned besides its weights, and the saved format's version."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import TMNError
from .decisions import Calibration, Mask, probabilities
from .files import REMEDY, Files, checksum, read_file, verify_checksums

FORMAT_VERSION = 2
STATE_FILE = "component.json"


@dataclass
class State:
    """The contents of component.json.

    Attributes:
        multi_label: Whether a text can have any number of labels, and not exactly one.
        labels: In the order of the network's outputs.
        prior: Each label's share of the training texts. Empty until initialisation.
        steps: How many optimizer steps the network has taken.
        topic_names: The names that a user gave, by topic id.
        calibration: What `calibrate` fitted.
    """

    multi_label: bool
    labels: list[str] = field(default_factory=list)
    prior: list[float] = field(default_factory=list)
    steps: int = 0
    topic_names: dict[int, str] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)

    def get_probabilities(self, logits: NDArray[Any], has_words: Mask) -> NDArray[np.float64]:
        """The calibrated (texts, labels) probabilities. A text with no known word has the prior."""
        probs = probabilities(logits / self.calibration.temperature, multi_label=self.multi_label)
        probs[~has_words] = self.prior
        return probs

    def best_labels(self, probs: NDArray[Any], threshold: float) -> Mask:
        """The labels that the model prefers, however unsure it is."""
        sure = replace(self.calibration, min_confidence=0.0)
        return sure.decide(probs, multi_label=self.multi_label, threshold=threshold)

    def decide(self, probs: NDArray[Any], has_words: Mask, threshold: float) -> Mask:
        """The labels to give: none where the model abstains, or knows no word of the text."""
        chosen = self.calibration.decide(probs, multi_label=self.multi_label, threshold=threshold)
        return chosen & has_words[:, None]

    def to_json(self, others: Files) -> bytes:
        """The file's contents, with checksums of the `others` that are saved beside it."""
        checksums = {name: checksum(data) for name, data in others.items()}
        saved = {"format_version": FORMAT_VERSION, **asdict(self), "checksums": checksums}
        return json.dumps(saved, indent=2).encode()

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
            calibration = saved["calibration"]
            thresholds = calibration.pop("thresholds")
            checksums = dict(saved.get("checksums", {}))  # Format 1 has none.
            state = cls(
                multi_label=saved["multi_label"],
                labels=saved["labels"],
                prior=saved["prior"],
                steps=saved["steps"],
                topic_names={int(topic): name for topic, name in saved["topic_names"].items()},
                calibration=Calibration(thresholds=thresholds and tuple(thresholds), **calibration),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise TMNError(
                f"The saved file {STATE_FILE} is damaged ({error!r}). {REMEDY}"
            ) from error
        verify_checksums(files, checksums)
        return state
