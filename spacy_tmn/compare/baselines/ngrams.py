"""The baselines that count words: majority vote, SVMs on n-grams, and naive Bayes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from spacy.language import Language

from ...data.languages import blank_pipeline
from ..task import Bools, Classifier, Scores, Task, choose
from . import linear

_UNSPACED = ("zh", "ja", "th")
# Python's \w leaves out combining marks, which would tear apart the words of Indic scripts.
_WORD = re.compile(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0eff]+")


@dataclass
class Majority(Classifier):
    labels: Bools

    def scores(self, texts: Sequence[str]) -> Scores:
        return np.tile(self.labels, (len(texts), 1))


@dataclass
class LabelSets(Classifier):
    """Predicts one of the sets of labels seen in training, each of which is a class."""

    features: linear.Features
    model: Any
    sets: Bools

    def scores(self, texts: Sequence[str]) -> Scores:
        return self.sets[self.model.predict(self.features(texts))]


def fit_majority(task: Task) -> Classifier:
    sets, counts = np.unique(task.train.gold, axis=0, return_counts=True)
    return Majority(sets[counts.argmax()])


def fit_svm_bow(task: Task) -> Classifier:
    return _tune(task, linear.svm, (0.1, 0.03, 0.3, 1.0), longest=1, tfidf=False)


def fit_svm_tfidf(task: Task) -> Classifier:
    return _tune(task, linear.svm, (1.0, 0.3, 3.0, 10.0), longest=2, tfidf=True)


def fit_nb_svm(task: Task) -> Classifier:
    return _tune(task, linear.nb_svm, (0.03, 0.01, 0.1), longest=2, tfidf=False)


def fit_naive_bayes(task: Task) -> Classifier:
    from sklearn.naive_bayes import MultinomialNB

    sets, classes = np.unique(task.train.gold, axis=0, return_inverse=True)

    def candidates() -> Iterator[tuple[Classifier, Scores]]:
        for longest in (1, 2):
            for unit, features, train in _ngrams(task, longest, tfidf=True):
                dev = features(task.dev.texts)
                for alpha in (0.1, 0.003, 0.01, 0.03, 0.3):
                    bayes = MultinomialNB(alpha=alpha).fit(train, classes)
                    model = LabelSets(features, bayes, sets)
                    model.choices = {"unit": unit, "ngrams": longest, "alpha": alpha}
                    yield model, sets[bayes.predict(dev)]

    return choose(task, candidates())


def _tune(
    task: Task,
    fit: Callable[[Task, Any, float], linear.Weights],
    grid: Sequence[float],
    *,
    longest: int,
    tfidf: bool,
) -> Classifier:
    def candidates() -> Iterator[tuple[Classifier, Scores]]:
        for unit, features, train in _ngrams(task, longest, tfidf=tfidf):
            yield from linear.linear_candidates(task, features, fit, grid, train=train, unit=unit)

    return choose(task, candidates())


def _ngrams(task: Task, longest: int, *, tfidf: bool) -> Iterator[tuple[str, linear.Features, Any]]:
    """Yield each token unit's name, its fitted vectorizer, and the training texts' features."""
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    make = (
        partial(TfidfVectorizer, sublinear_tf=True)
        if tfidf
        else partial(CountVectorizer, binary=True, dtype=np.float64)
    )
    for unit in token_units(task.corpus.lang):
        tokenizer = partial(tokenize, lang=task.corpus.lang, unit=unit)
        vectorizer = make(
            tokenizer=tokenizer, token_pattern=None, lowercase=False, ngram_range=(1, longest)
        )
        yield unit, vectorizer.transform, vectorizer.fit_transform(task.train.texts)


def token_units(lang: str) -> list[str]:
    """List the units worth trying. Without spaces between words, characters often do better."""
    return ["characters", "words"] if lang in _UNSPACED else ["words"]


def tokenize(text: str, *, lang: str, unit: str) -> list[str]:
    """Split a text into lower-case characters, or into words without punctuation.

    A regular expression is what these libraries' users would run, and spaCy's
    tokenizer would make them look slower than they are.
    """
    if unit == "characters":
        return list("".join(text.lower().split()))
    if lang in _UNSPACED:
        text = " ".join(token.text for token in _segmenter(lang).make_doc(text))
    return _WORD.findall(text.lower())


@cache
def _segmenter(lang: str) -> Language:
    return blank_pipeline(lang)
