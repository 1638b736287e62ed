"""Linear classifiers on the sentence vectors of a frozen MiniLM."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...nn.device import find_device
from ...nn.sentence_encoder import SentenceEncoder
from ...pipeline.pretrained import default_encoder
from ..classifier import Classifier, choose
from ..task import Task
from .linear import Linear, linear_candidates, logistic, svm


@dataclass
class Features:
    """Sentence vectors, beside the TF-IDF of a fitted `vectorizer` if there is one."""

    encoder: SentenceEncoder
    vectorizer: Any = None

    def __call__(self, texts: Sequence[str]) -> Any:
        from scipy.sparse import hstack

        vectors = self.encoder(texts)
        return (
            hstack([self.vectorizer.transform(texts), vectors], "csr")
            if self.vectorizer
            else vectors
        )


@dataclass
class MiniLM(Linear):
    features: Features

    def save(self, folder: Path) -> Callable[[], Classifier]:
        self.features.encoder.save(folder)
        (folder / "head.pickle").write_bytes(pickle.dumps((self.features.vectorizer, self.weights)))

        def load() -> Classifier:
            vectorizer, weights = pickle.loads((folder / "head.pickle").read_bytes())
            return MiniLM(Features(SentenceEncoder(folder), vectorizer), weights)

        return load


def fit_minilm(task: Task) -> Classifier:
    return _fit(task, None, logistic, (10.0, 1.0, 100.0))


def fit_svm_both(task: Task) -> Classifier:
    """The ten-line script that users compare us with."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return _fit(task, vectorizer.fit(task.train.texts), svm, (1.0, 0.3, 3.0))


def _fit(task: Task, vectorizer: Any, fit: Callable[..., Any], grid: Sequence[float]) -> Classifier:
    name, device = default_encoder("auto", task.corpus.lang), find_device(task.settings.gpu_id)
    features = Features(SentenceEncoder(name, device), vectorizer)
    best = choose(task, linear_candidates(task, features, fit, grid))
    model = MiniLM(features, best.weights)
    model.threshold, model.choices = best.threshold, best.choices
    return model
