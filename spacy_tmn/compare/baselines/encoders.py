"""The baselines on a sentence encoder: frozen MiniLM, SetFit and BERTopic."""

import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data.languages import stop_words_of
from ...errors import TMNError, import_extra
from ...nn.device import find_device
from ...nn.sentence_encoder import MAX_PIECES, SentenceEncoder
from ...pipeline.pretrained import default_encoder
from ...runtime.vectors import Floats, unit
from ..task import Bools, Classifier, Task, choose
from .linear import Linear, linear_candidates, logistic, svm
from .topic_models import N_TOPICS, Dense, fit_svm

_PAIRS = 20
"""Pairs of each kind for each text, as in SetFit's paper."""
_MOST_PAIRED_TEXTS = 500
"""SetFit is meant for few labels. With more, its pairs would take hours on a CPU."""
_OUTLIERS = -1
"""BERTopic's topic for the texts that are in no cluster."""


@dataclass
class Features:
    """Encodes texts, and appends the vectors to their TF-IDF if there is a `vectorizer`."""

    encoder: SentenceEncoder
    vectorizer: Any = None

    def __call__(self, texts: Sequence[str]) -> Any:
        from scipy.sparse import hstack

        vectors = self.encoder(texts)
        if not self.vectorizer:
            return vectors
        return hstack([self.vectorizer.transform(texts), vectors], "csr")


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
    """Fit a logistic regression on the frozen encoder's vectors."""
    return _fit(task, None, logistic, (10.0, 1.0, 100.0))


def fit_svm_both(task: Task) -> Classifier:
    """Fit an SVM on TF-IDF and sentence vectors: the ten-line script that users would write."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return _fit(task, vectorizer.fit(task.train.texts), svm, (1.0, 0.3, 3.0))


def _fit(task: Task, vectorizer: Any, fit: Callable[..., Any], grid: Sequence[float]) -> Classifier:
    features = Features(_frozen_encoder(task), vectorizer)
    best = choose(task, linear_candidates(task, features, fit, grid))
    model = MiniLM(features, best.weights)
    model.threshold, model.choices = best.threshold, best.choices
    return model


def _frozen_encoder(task: Task) -> SentenceEncoder:
    name = default_encoder("auto", task.corpus.lang)
    return SentenceEncoder(name, find_device(task.settings.gpu_id))


def fit_setfit(task: Task) -> Classifier:
    """Fit SetFit (Tunstall et al., 2022), which fine-tunes the encoder on pairs of texts.

    The encoder learns from a sample of the texts, and the linear layer from all of them.
    """
    texts, gold = task.train.texts, task.train.gold
    rows = np.random.default_rng(task.seed).permutation(len(texts))[:_MOST_PAIRED_TEXTS]
    model = train_setfit(
        default_encoder("auto", task.corpus.lang),
        [texts[row] for row in rows],
        gold[rows],
        multi_label=task.corpus.multi_label,
        seed=task.seed,
        gpu_id=task.settings.gpu_id,
    )
    return choose(task, linear_candidates(task, model.encode, logistic, (1.0, 10.0, 100.0)))


def train_setfit(
    encoder: str,
    texts: Sequence[str],
    gold: Bools,
    *,
    multi_label: bool,
    seed: int,
    gpu_id: int = -1,
) -> Any:
    """Train a `SetFitModel` from the named `encoder`, on texts and their (texts, labels) gold."""
    setfit, datasets = (import_extra(name, "peers") for name in ("setfit", "datasets"))
    model = setfit.SetFitModel.from_pretrained(
        encoder,
        multi_target_strategy="one-vs-rest" if multi_label else None,
        device=str(find_device(gpu_id)),
    )
    model.model_body.max_seq_length = min(model.model_body.max_seq_length, MAX_PIECES)
    targets = gold.astype(int) if multi_label else gold.argmax(1)
    data = datasets.Dataset.from_dict({"text": list(texts), "label": targets.tolist()})
    with tempfile.TemporaryDirectory() as folder:
        settings = setfit.TrainingArguments(
            folder, num_iterations=_PAIRS, seed=seed, save_strategy="no", report_to="none"
        )
        setfit.Trainer(model=model, args=settings, train_dataset=data).train()
    return model


def fit_svm_bertopic(task: Task) -> Classifier:
    """Fit an SVM on a text's cosine with each topic of BERTopic (Grootendorst, 2022)."""
    import_extra("bertopic", "peers")  # Before the minutes that encoding takes.
    encode = _frozen_encoder(task)
    words, centres = find_topics(
        [" ".join(token.text for token in doc) for doc in task.all_docs],
        encode([doc.text for doc in task.all_docs]),
        stop_words=sorted(filter(str.isalpha, stop_words_of(task.nlp.Defaults))),
        seed=task.seed,
    )
    return fit_svm(task, Dense(lambda texts: encode(texts) @ centres.T, words))


def find_topics(
    texts: Sequence[str], vectors: Floats, *, stop_words: list[str] | str, seed: int
) -> tuple[list[list[str]], Floats]:
    """Run BERTopic for at most `N_TOPICS` topics, and return their words and unit centres.

    Args:
        texts: With spaces between their words.
        vectors: Their sentence vectors.
        stop_words: As for scikit-learn's `CountVectorizer`.
        seed: Seeds NumPy, from which UMAP draws.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    np.random.seed(seed)
    model = import_extra("bertopic", "peers").BERTopic(
        language=None,  # For English it would delete every letter that is not ASCII.
        nr_topics=N_TOPICS + 1,
        vectorizer_model=CountVectorizer(stop_words=stop_words),
    )
    assigned = np.array(model.fit_transform(list(texts), vectors)[0])
    if not (topics := sorted(set(assigned.tolist()) - {_OUTLIERS})):
        raise TMNError("BERTopic found no topic in these texts. It needs more of them.")
    words = [[word for word, _ in model.get_topic(topic) if word] for topic in topics]
    centres = np.array([vectors[assigned == topic].mean(0) for topic in topics])
    return words, unit(centres)
