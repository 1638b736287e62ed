"""BERTopic (Grootendorst, 2022): clusters of sentence vectors, and the words that mark them."""

from collections.abc import Sequence

import numpy as np

from ...data.languages import stop_words_of
from ...errors import TMNError, import_extra
from ...nn.device import find_device
from ...nn.sentence_encoder import SentenceEncoder
from ...pipeline.pretrained import default_encoder
from ...runtime.vectors import Floats, unit
from ..classifier import Classifier
from ..task import Task
from .topic_models import N_TOPICS, Dense, fit_svm

_OUTLIERS = -1


def fit_svm_bertopic(task: Task) -> Classifier:
    """An SVM on a text's cosine with each topic."""
    import_extra("bertopic", "peers")  # Before the minutes that encoding takes.
    encode = SentenceEncoder(
        default_encoder("auto", task.corpus.lang), find_device(task.settings.gpu_id)
    )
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
    """Each topic's words and unit centre, by BERTopic's defaults but at most `N_TOPICS` topics.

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
    return words, unit(np.array([vectors[assigned == topic].mean(0) for topic in topics]))
