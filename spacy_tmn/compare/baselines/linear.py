"""Linear classifiers over any features, with their regularisation chosen on dev."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..task import Bools, Classifier, Scores, Task

Features = Callable[[Sequence[str]], Any]
"""From texts to a matrix with a row for each, dense or sparse."""
Weights = tuple[NDArray[Any], NDArray[Any]]
"""A (features, labels) matrix, and each label's bias."""
_CERTAIN = 1e3
"""The bias of a label that no training text has, negated, or that all have."""


@dataclass
class Linear(Classifier):
    features: Features
    weights: Weights

    def scores(self, texts: Sequence[str]) -> Scores:
        return self.apply(self.features(texts))

    def apply(self, matrix: Any) -> Scores:
        return matrix @ self.weights[0] + self.weights[1]


def linear_candidates(
    task: Task,
    features: Features,
    fit: Callable[[Task, Any, float], Weights],
    grid: Sequence[float],
    *,
    train: Any = None,
    **choices: Any,
) -> Iterator[tuple[Linear, Scores]]:
    """Fit a classifier for each C in `grid`. Pass the `train` matrix if it is at hand."""
    train = features(task.train.texts) if train is None else train
    dev = features(task.dev.texts)
    for c in grid:
        model = Linear(features, fit(task, train, c))
        model.choices = choices | {"C": c}
        yield model, model.apply(dev)


def svm(task: Task, matrix: Any, c: float) -> Weights:
    """Fit a linear SVM for each label."""
    return _one_vs_rest(task, matrix, _svc(task, c))


def scaled_svm(task: Task, matrix: NDArray[Any], c: float) -> Weights:
    """Fit SVMs on standardised features, so that one grid suits mixtures and vectors alike."""
    mean, spread = matrix.mean(0), matrix.std(0).clip(min=1e-6)
    weights, bias = svm(task, (matrix - mean) / spread, c)
    weights /= spread[:, None]
    return weights, bias - mean @ weights


def nb_svm(task: Task, matrix: Any, c: float) -> Weights:
    """Fit SVMs on features scaled by naive Bayes' log-count ratios (Wang and Manning, 2012)."""
    weights, bias = _constant(matrix, task.train.gold)
    for label in np.flatnonzero(_varies(task.train.gold)):
        gold = task.train.gold[:, label]
        inside, outside = (1 + matrix.T @ rows.astype(float) for rows in (gold, ~gold))
        ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
        model = _fit(_svc(task, c), matrix.multiply(ratios).tocsr(), gold)
        weights[:, label], bias[label] = model.coef_[0] * ratios, model.intercept_[0]
    return weights, bias


def logistic(task: Task, matrix: Any, c: float) -> Weights:
    """Fit a logistic regression, which is multinomial if a text has one of three or more labels."""
    from sklearn.linear_model import LogisticRegression

    model, gold = LogisticRegression(C=c, max_iter=300), task.train.gold
    seen = gold.any(0)
    if task.corpus.multi_label or seen.sum() <= 2:
        return _one_vs_rest(task, matrix, model)
    weights, bias = _constant(matrix, gold)
    _fit(model, matrix, gold.argmax(1))
    weights[:, seen], bias[seen] = model.coef_.T, model.intercept_
    return weights, bias


def _one_vs_rest(task: Task, matrix: Any, model: Any) -> Weights:
    from sklearn.multiclass import OneVsRestClassifier

    gold = task.train.gold
    weights, bias = _constant(matrix, gold)
    if len(labels := np.flatnonzero(_varies(gold))):
        fitted = _fit(OneVsRestClassifier(model), matrix, gold[:, labels].squeeze()).estimators_
        weights[:, labels] = np.vstack([one.coef_ for one in fitted]).T
        bias[labels] = np.hstack([one.intercept_ for one in fitted])
    return weights, bias


def _varies(gold: Bools) -> Bools:
    """Mark the labels that some texts have and others lack. Only those can be fitted."""
    return np.asarray(gold.any(0) & ~gold.all(0))


def _constant(matrix: Any, gold: Bools) -> Weights:
    """Make weights that always predict a label that all texts have, and never any other."""
    return np.zeros((matrix.shape[1], gold.shape[1])), np.where(gold.all(0), _CERTAIN, -_CERTAIN)


def _svc(task: Task, c: float) -> Any:
    from sklearn.svm import LinearSVC

    return LinearSVC(C=c, tol=1e-3, random_state=task.seed)


def _fit(model: Any, matrix: Any, targets: NDArray[Any]) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    # A setting that does not converge loses on dev, and needs no warning.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(matrix, targets)
