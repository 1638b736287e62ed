"""One system's result, and the folder that keeps results between runs."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import write_text
from .systems import SYSTEMS
from .task import Bools, Split, Task, fingerprint


@dataclass(frozen=True)
class Result:
    train_seconds: float
    """With tuning."""
    train_cpu_seconds: float
    texts_per_second: float
    choices: dict[str, Any]
    topics: list[list[str]] | None
    coherence: dict[str, float] | None
    predictions: list[list[str]]
    """The labels given to each text, in the split's order."""

    def chosen(self, labels: list[str]) -> Bools:
        return np.array([[label in row for label in labels] for row in self.predictions])


class Results:
    """Files called NAME.KEY.json, where the key is a hash of the data and the settings.

    Each is written once and whole, so processes can share the folder without a lock.
    """

    def __init__(self, folder: Path, task: Task, split: Split) -> None:
        self.folder = folder
        self.task = task
        self._run = [version("spacy-tmn"), task.digest(split), task.seed]

    def save(self, name: str, result: Result) -> None:
        write_text(json.dumps(asdict(result)), self._path(name))

    def find(self, name: str) -> Result | None:
        """A saved result of this system, under any name."""
        key = self._key(name)
        for path in self.folder.glob(f"*.{key}.json"):
            if result := _read(path):
                return result
        if twin := SYSTEMS[name].twin:
            result = self.find(twin[0])
            if result and len(result.topics or []) == twin[1]:
                return result
        return None

    def all(self) -> dict[str, Result]:
        """The results for this data and these settings, whichever run made them."""
        names = {path.name.partition(".")[0] for path in self.folder.glob("*.json")}
        found = {name: _read(self._path(name)) for name in SYSTEMS if name in names}
        return {name: result for name, result in found.items() if result}

    def _key(self, name: str) -> str:
        return fingerprint([self._run, SYSTEMS[name].settings(self.task)])

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.{self._key(name)}.json"


def _read(path: Path) -> Result | None:
    """None if the file is absent or damaged: the system is then trained again."""
    try:
        return Result(**json.loads(path.read_text("utf-8")))
    except (FileNotFoundError, ValueError, TypeError):
        return None
