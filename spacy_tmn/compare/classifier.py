"""What a trained system offers, and how one is chosen on dev."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..evaluation.scores import micro_f1
from ..runtime.decisions import top_label
from .task import Bools, Task

Scores = NDArray[Any]
"""(texts, labels). Booleans are a system's own decisions, and need no threshold."""


class Classifier(ABC):
    """A trained system: raw strings in, labels out."""

    threshold: float | None = None
    """For several labels a text: the score from which a label applies."""
    choices: dict[str, Any] | None = None
    """The settings that dev chose."""
    topics: list[list[str]] | None = None

    @abstractmethod
    def scores(self, texts: Sequence[str]) -> Scores: ...

    def run(self, texts: Sequence[str]) -> object:
        """Do the work that a user would wait for, and none that only a comparison needs."""
        return self.scores(texts)

    def decide(self, scores: Scores) -> Bools:
        if scores.dtype == bool:
            return scores
        return top_label(scores) if self.threshold is None else scores >= self.threshold

    def save(self, folder: Path) -> Callable[[], "Classifier"]:
        """Write the model as its library's users would, and return what loads it again."""
        path = folder / "model.pickle"
        path.write_bytes(pickle.dumps(self))
        return lambda: pickle.loads(path.read_bytes())


C = TypeVar("C", bound=Classifier)


def choose(task: Task, candidates: Iterable[tuple[C, Scores]]) -> C:
    """The best of some classifiers, each given with its scores on dev."""
    tried = islice(candidates, None if task.tune else 1)
    return max(tried, key=lambda candidate: tune_threshold(task, *candidate))[0]


def dev_score(task: Task, classifier: Classifier) -> float:
    return tune_threshold(task, classifier, classifier.scores(task.dev.texts))


def tune_threshold(task: Task, classifier: Classifier, scores: Scores) -> float:
    """Fit the threshold if one is needed, and return micro-F1 on dev.

    With one label a text, that is the accuracy.
    """
    if task.corpus.multi_label and scores.dtype != bool:
        known = ~np.isnan(task.dev.targets)
        classifier.threshold = _best_threshold(scores[known], task.dev.gold[known])
    return micro_f1(task.dev.targets, classifier.decide(scores))


def _best_threshold(scores: Scores, gold: Bools) -> float:
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(gold, scores)
    best = (precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()
    return float(thresholds[max(best - 1, 0) : best + 1].astype(float).mean())
