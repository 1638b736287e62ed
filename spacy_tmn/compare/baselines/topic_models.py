"""SVMs on dense features: the mixtures of LDA and BTM, and weighted word vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ...data.languages import stop_words_of
from ...errors import import_extra
from ...pipeline.pretrained import find_embeddings
from ...runtime.reader import Reader
from ...runtime.text import clean
from ...runtime.vectors import unit
from ...training.vocabulary import (
    TokenizedCorpus,
    VocabularyRules,
    choose_vocabulary,
    usual_min_texts,
)
from ...training.word_vectors import fit_lexicon
from ..task import Classifier, Task, choose, dev_score
from .linear import Features, linear_candidates, scaled_svm

N_TOP_WORDS = 10
N_TOPICS = 50
_LDA_ALPHAS = (0.1, 0.02)
_LDA_SWEEPS = 1000
_LDA_INFERENCE_SWEEPS = 50
_MOST_BITERMS = 1_000_000


@dataclass(frozen=True)
class Dense:
    """Holds dense features, any topics behind them, and the settings that dev chose."""

    features: Features
    topics: list[list[str]] | None = None
    choices: dict[str, Any] = field(default_factory=dict)


def fit_svm_lda(task: Task) -> Classifier:
    return fit_svm(task, task.shared(_lda))


def fit_svm_btm(task: Task) -> Classifier:
    return fit_svm(task, _btm(task))


def fit_svm_vectors(task: Task) -> Classifier:
    return fit_svm(task, task.shared(_vectors))


def fit_svm_lda_vectors(task: Task) -> Classifier:
    lda, vectors = task.shared(_lda), task.shared(_vectors)

    def both(texts: Sequence[str]) -> NDArray[Any]:
        return np.hstack([lda.features(texts), vectors.features(texts)])

    return fit_svm(task, Dense(both, lda.topics, lda.choices))


def fit_svm(task: Task, dense: Dense) -> Classifier:
    """Fit an SVM on dense features, and choose its C on dev."""
    grid = (0.01, 0.001, 0.1)
    model = choose(task, linear_candidates(task, dense.features, scaled_svm, grid, **dense.choices))
    model.topics = dense.topics
    return model


def _lda(task: Task) -> Dense:
    """Fit LDA with the prior that serves an SVM best on dev."""
    tried = [_gibbs_lda(task, alpha) for alpha in _LDA_ALPHAS]
    return max(tried, key=lambda dense: dev_score(task, fit_svm(task, dense)))


def _gibbs_lda(task: Task, alpha: float) -> Dense:
    """Fit LDA by collapsed Gibbs sampling. Variational inference does far worse on short texts."""
    tomotopy = import_extra("tomotopy", "compare")
    known = set(_topic_words(task))
    model = tomotopy.LDAModel(k=N_TOPICS, alpha=alpha, seed=task.seed)
    model.optim_interval = 0  # Or it would move alpha.
    for text in _training_words(task):
        model.add_doc([word for word in text if word in known])
    model.train(_LDA_SWEEPS, workers=1)

    def mixtures(texts: Sequence[str]) -> NDArray[Any]:
        bags = [[word for word in text if word in known] for text in _tokenize(task, texts)]
        found = np.full((len(bags), N_TOPICS), 1 / N_TOPICS)
        if rows := [row for row, bag in enumerate(bags) if bag]:
            docs = [model.make_doc(bags[row]) for row in rows]
            found[rows] = model.infer(docs, _LDA_INFERENCE_SWEEPS, workers=1)[0]
        return found

    weights = np.array([model.get_topic_word_dist(topic) for topic in range(N_TOPICS)])
    return Dense(mixtures, _top_words(weights, list(model.used_vocabs)), {"alpha": alpha})


def _btm(task: Task) -> Dense:
    """Fit the biterm topic model."""
    from sklearn.feature_extraction.text import CountVectorizer

    bitermplus = import_extra("bitermplus", "compare")
    texts = _training_words(task)
    counter = CountVectorizer(analyzer=list, vocabulary=_topic_words(task))
    counts = counter.fit_transform(texts)
    ids = counter.vocabulary_

    def encode(texts: list[list[str]]) -> list[NDArray[np.int32]]:
        return [np.array([ids[w] for w in text if w in ids], dtype=np.int32) for text in texts]

    biterms = bitermplus.get_biterms(encode(texts), as_array=True)
    # Paragraphs have millions of pairs of words. A sample of them keeps the cost bounded.
    share = _MOST_BITERMS / sum(map(len, biterms))
    rng = np.random.default_rng(task.seed)
    biterms = [pairs[rng.random(len(pairs)) < share] for pairs in biterms]
    model = bitermplus.BTM(counts, np.array(counter.vocabulary), T=N_TOPICS, seed=task.seed)
    model.fit(biterms, iterations=200, verbose=False)
    return Dense(
        lambda texts: model.transform(encode(_tokenize(task, texts)), verbose=False),
        _top_words(np.asarray(model.matrix_topics_words_), counter.vocabulary),
    )


def _vectors(task: Task) -> Dense:
    """Embed texts as the TF-IDF weighted sum of the word vectors that TMN would be given."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    corpus, rules = _corpus_and_rules(task)
    vectors = find_embeddings(task.embeddings or "auto", task.nlp.vocab, corpus.words)
    lexicon = fit_lexicon(corpus, rules, vectors)
    tfidf = TfidfVectorizer(analyzer=list, vocabulary=lexicon.words).fit(_training_words(task))
    table = lexicon.embed(lexicon.words)
    return Dense(lambda texts: unit(tfidf.transform(_tokenize(task, texts)) @ table))


def _topic_words(task: Task) -> list[str]:
    """Choose TMN's own topic words, so that coherence compares models and not vocabularies."""
    _, topic_words = choose_vocabulary(*_corpus_and_rules(task))
    return topic_words


def _corpus_and_rules(task: Task) -> tuple[TokenizedCorpus, VocabularyRules]:
    corpus = TokenizedCorpus.from_texts(_training_words(task), _reader(task))
    min_texts = usual_min_texts(len(corpus.lengths))
    return corpus, VocabularyRules(stop_words_of(task.nlp.Defaults), min_texts)


def _training_words(task: Task) -> list[list[str]]:
    return _words(task, task.all_docs)


def _tokenize(task: Task, texts: Sequence[str]) -> list[list[str]]:
    return _words(task, task.nlp.pipe(texts))


def _words(task: Task, docs: Iterable[Doc]) -> list[list[str]]:
    reader = _reader(task)
    return [reader.words(clean(doc.text), doc) for doc in docs]


def _reader(task: Task) -> Reader:
    return Reader(task.corpus.lang, own_tokens=False, tokenizer=task.nlp.tokenizer)


def _top_words(weights: NDArray[Any], vocabulary: list[str]) -> list[list[str]]:
    ranked = np.argsort(-weights)[:, :N_TOP_WORDS]
    return [[vocabulary[word] for word in row] for row in ranked]
