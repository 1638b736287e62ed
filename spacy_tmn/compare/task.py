"""What every system is given, and what it returns: a task, and a classifier tuned on dev."""

import hashlib
import json
import os
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc

from ..data.corpus import Corpus, Splits
from ..data.formats import read_docs
from ..data.languages import blank_pipeline
from ..errors import TMNError
from ..evaluation.scores import micro_f1
from ..runtime.decisions import top_label
from ..runtime.labels import gold_array, is_labelled
from ..training.settings import TrainOptions

Bools = NDArray[np.bool_]
T = TypeVar("T")

Scores = NDArray[Any]
"""(texts, labels). Booleans are a system's own decisions, and need no threshold."""


@dataclass(frozen=True)
class Split:
    """Holds the labelled texts of train, dev or test."""

    docs: list[Doc]
    targets: NDArray[np.float32]
    """(texts, labels): 1, 0, or NaN where a text's cats leave a label out."""

    @cached_property
    def gold(self) -> Bools:
        """Mark the true labels. A baseline cannot skip an unknown label, so that is false."""
        return self.targets == 1

    @cached_property
    def texts(self) -> list[str]:
        return [doc.text for doc in self.docs]


@dataclass
class Cost:
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass
class Task:
    """Gives every system the same data and settings.

    Splits are read on first use, so a run on dev never opens the test file.
    """

    corpus: Corpus
    scratch: Path
    """A folder for the systems' files, which the caller removes."""
    settings: TrainOptions = field(default_factory=TrainOptions)
    tune: bool = True
    """If not, each system keeps the first setting that it would try."""
    _shared: dict[str, tuple[Any, Cost]] = field(default_factory=dict, init=False)
    _borrowed: list[Cost] = field(default_factory=list, init=False)

    @property
    def seed(self) -> int:
        return self.settings.seed or 0

    @property
    def embeddings(self) -> str | None:
        return str(self.settings.embeddings) if self.settings.embeddings else None

    @cached_property
    def nlp(self) -> Language:
        return blank_pipeline(self.corpus.lang)

    @cached_property
    def splits(self) -> Splits:
        """Load train and dev as our own training takes them."""
        return self.corpus.load()

    @cached_property
    def all_docs(self) -> list[Doc]:
        """Read the training texts, with or without labels."""
        return self._read(self.corpus.train)

    @cached_property
    def train(self) -> Split:
        return self._split(self.all_docs, "train")

    @cached_property
    def dev(self) -> Split:
        return self._split(self._read(self.corpus.dev), "dev")

    @cached_property
    def test(self) -> Split:
        return self._split(self._read(self.corpus.test), "test")

    @property
    def vectors_id(self) -> str:
        """Identify the embeddings by name and, if they are files, by their last change."""
        name = self.embeddings or "auto"
        path = Path(name).expanduser()
        files = [path, *path.rglob("*")] if path.exists() else []
        return f"{name} {max((file.stat().st_mtime_ns for file in files), default=0)}"

    def cut(self, n_texts: int) -> "Task":
        """Copy the task with only the first texts of train and dev."""
        task = replace(self)
        task.train, task.dev = (
            Split(split.docs[:n_texts], split.targets[:n_texts]) for split in (self.train, self.dev)
        )
        return task

    def digest(self, split: Split) -> str:
        """Hash the data's content, so that its files may move but not change."""
        parts = [self.all_docs, self.dev.docs, split.docs]
        rows = [[(doc.text, doc.cats) for doc in docs] for docs in parts]
        return fingerprint([self.corpus.lang, self.corpus.labels, self.corpus.multi_label, rows])

    @contextmanager
    def timed(self) -> Iterator[Cost]:
        """Time a block, with its child processes and the cost of the `shared` parts it uses."""
        cost, n_borrowed = Cost(), len(self._borrowed)
        start, cpu_start = time.perf_counter(), _cpu_seconds()
        yield cost
        own = Cost(time.perf_counter() - start, _cpu_seconds() - cpu_start)
        for part in [own, *self._borrowed[n_borrowed:]]:
            cost.seconds += part.seconds
            cost.cpu_seconds += part.cpu_seconds

    def shared(self, build: Callable[["Task"], T]) -> T:
        """Build a part once. Every system that uses it is charged its full cost."""
        name = build.__qualname__
        if name in self._shared:
            self._borrowed.append(self._shared[name][1])
        else:
            with self.timed() as cost:
                self._shared[name] = build(self), cost
        return self._shared[name][0]

    def _read(self, path: Path) -> list[Doc]:
        return list(read_docs(path, self.nlp.vocab))

    def _split(self, docs: Sequence[Doc], name: str) -> Split:
        corpus = self.corpus
        docs = [doc for doc in docs if is_labelled(doc.cats, multi_label=corpus.multi_label)]
        if not docs:
            remedy = f"Add rows, or convert the data again with a share for {name}."
            if name == "test":
                remedy += " To score on dev instead, use --dev-only."
            raise TMNError(f"The {name} split has no labelled text. {remedy}")
        cats = [doc.cats for doc in docs]
        return Split(docs, gold_array(cats, corpus.labels, multi_label=corpus.multi_label))


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Classifier(ABC):
    """Predicts labels for raw strings. Every trained system is one."""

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
        """Turn scores into a (texts, labels) mask of predicted labels."""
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
    """Choose the classifier that is best on dev. Each comes with its scores on dev."""
    tried = islice(candidates, None if task.tune else 1)
    return max(tried, key=lambda candidate: tune_threshold(task, *candidate))[0]


def dev_score(task: Task, classifier: Classifier) -> float:
    """Predict dev, and return what `tune_threshold` does."""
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
    """Find the threshold with the best F1, halfway to the next lower score."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(gold, scores)
    half_f1 = precision * recall / np.maximum(precision + recall, 1e-12)
    best = half_f1[:-1].argmax()  # The last point has no threshold.
    return float(thresholds[max(best - 1, 0) : best + 1].astype(float).mean())
