"""fastText's supervised classifier."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TMNError, import_extra
from ..task import Classifier, Scores, Task, choose
from .ngrams import token_units, tokenize

_LABEL = "##"
"""No word or character can start with this, as one can with fastText's own "__label__"."""
_GRID = [
    {"wordNgrams": 2, "epoch": 25},
    {"wordNgrams": 2, "epoch": 5},
    {"wordNgrams": 2, "epoch": 75},
    {"wordNgrams": 1, "epoch": 5},
    {"wordNgrams": 1, "epoch": 25},
]
_TRAIN = (
    "import fasttext, json, sys;"
    "fasttext.train_supervised(**json.loads(sys.argv[1])).save_model(sys.argv[2])"
)


@dataclass
class FastText(Classifier):
    model: Any
    split: Callable[[str], list[str]]
    n_labels: int
    multi_label: bool

    def scores(self, texts: Sequence[str]) -> Scores:
        scores = np.zeros((len(texts), self.n_labels + 1))
        k = -1 if self.multi_label else 1
        for row, text in zip(scores, texts, strict=True):
            line = " ".join(self.split(text)) + "\n"
            # The Python wrapper of this method fails under NumPy 2.
            for probability, label in self.model.f.predict(line, k, 0, "strict"):
                row[int(label.removeprefix(_LABEL))] = probability
        return scores[:, :-1]

    def save(self, folder: Path) -> Callable[[], Classifier]:
        self.model.save_model(str(folder / "model.bin"))
        empty = replace(self, model=None)
        return lambda: replace(empty, model=_load(folder / "model.bin"))


def fit_fasttext(task: Task) -> Classifier:
    import_extra("fasttext", "compare")
    return choose(task, _candidates(task))


def _candidates(task: Task) -> Iterator[tuple[FastText, Scores]]:
    """Train a model for each token unit and each setting of the grid."""
    corpus, path = task.corpus, task.scratch / "fasttext.txt"
    n_labels, loss = len(corpus.labels), "ova" if corpus.multi_label else "softmax"
    fixed = {"input": str(path), "label": _LABEL, "loss": loss, "seed": task.seed % 2**31}
    fixed |= {"lr": 0.5, "dim": 50, "bucket": 200_000, "thread": 1, "verbose": 0}
    for unit in token_units(corpus.lang):
        split = partial(tokenize, lang=corpus.lang, unit=unit)
        with path.open("w", encoding="utf-8") as file:
            for text, gold in zip(task.train.texts, task.train.gold, strict=True):
                # fastText would skip a text that has no label, so "none" is one more.
                labels = np.flatnonzero(gold).tolist() or [n_labels]
                print(*(f"{_LABEL}{label}" for label in labels), *split(text), file=file)
        for settings in _GRID:
            trained = _train(fixed | settings, task.scratch / "fasttext.bin")
            model = FastText(trained, split, n_labels, corpus.multi_label)
            model.choices = {"unit": unit, **settings}
            yield model, model.scores(task.dev.texts)


def _train(settings: dict[str, Any], path: Path) -> Any:
    """Train in a new process, whose memory starts as zeros.

    Only one thread repeats its result, but with one fastText leaves nine tenths of its
    table uninitialised, and in used memory that ends in "Encountered NaN".
    """
    command = [sys.executable, "-P", "-c", _TRAIN, json.dumps(settings), str(path)]
    environment = os.environ | {"MALLOC_PERTURB_": "255"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise TMNError(f"fastText could not be trained ({cause}). Leave it out of --systems.")
    return _load(path)


def _load(path: Path) -> Any:
    return import_extra("fasttext", "compare").load_model(str(path))
