"""What the component has learned besides its weights, and the saved format's version."""

import json
from dataclasses import asdict, dataclass, field

from ..errors import TMNError
from .decisions import Calibration
from .files import REMEDY, Files, read_file

FORMAT_VERSION = 1
STATE_FILE = "component.json"


@dataclass
class State:
    multi_label: bool
    labels: list[str] = field(default_factory=list)
    prior: list[float] = field(default_factory=list)
    """Each label's share of the training texts. Empty until initialisation."""
    steps: int = 0
    topic_names: dict[int, str] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)

    def to_json(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2).encode()

    @classmethod
    def from_files(cls, files: Files) -> "State":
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
            return cls(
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
