"""Every system by name, and the groups that make up the papers' tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import TMNError
from . import REFERENCE
from .baselines import ngrams, topic_models
from .baselines.encoders import fit_minilm, fit_setfit, fit_svm_bertopic, fit_svm_both
from .baselines.fasttext import fit_fasttext
from .baselines.pipelines import Network, TopicsThenSVM, fit_spacy_bow
from .task import Classifier, Task

HOPS = range(1, 7)
TOPIC_COUNTS = (10, 25, 50, 75, 100)


@dataclass(frozen=True)
class System:
    """Describes a system, and says how to train it."""

    about: str
    fit: Callable[[Task], Classifier]
    uses_vectors: bool = False
    twin: tuple[str, int] | None = None
    """A system that is this one too, if the data has given it this many topics."""

    def settings(self, task: Task) -> dict[str, Any]:
        """Collect what decides the result, other than the data and the seed. The name does not."""
        if isinstance(self.fit, Network):
            return self.fit.settings(task) | {
                "vectors": task.vectors_id,
                "gpu": task.settings.gpu_id >= 0,
            }
        return {"fit": self.fit.__name__, "vectors": task.vectors_id if self.uses_vectors else None}


_TMN = Network("default")
_CNN_NTM = Network("baselines/cnn-ntm", separate=True)
_TEWE = Network("baselines/cnn-tewe", separate=True)
_PAPER_NTM = {"model.topics": {"@architectures": "spacy_tmn.PaperTopics.v1"}}
_NO_MEMORY = {
    "model.memory": {"@architectures": "spacy_tmn.NoMemory.v1"},
    "model.topic_head": False,
    "topic_weight": 0.0,
}
_RATES = (0.002, 0.006)
"""The default's learning rate suits its one layer of filters. Other encoders choose from these."""
_PAPER = ", with the paper's topic model"

_TABLE_3 = {
    "majority": System("The commonest label, or set of labels", ngrams.fit_majority),
    "svm-bow": System("SVM on the presence of words", ngrams.fit_svm_bow),
    "svm-lda": System("SVM on LDA's topics", topic_models.fit_svm_lda),
    "svm-btm": System("SVM on the biterm model's topics", topic_models.fit_svm_btm),
    "svm-ntm": System("SVM on the neural topic model's topics", TopicsThenSVM("default")),
    "svm-ntm-paper": System(f"svm-ntm{_PAPER}", TopicsThenSVM("default", _PAPER_NTM)),
    "att-bilstm": System(
        "Two-way LSTM with attention", Network("baselines/att-bilstm", learn_rates=_RATES)
    ),
    "cnn": System("CNN without topics", Network("baselines/cnn")),
    "cnn-tewe": System("CNN on topic-enriched word embeddings", _TEWE),
    "cnn-tewe-paper": System(f"cnn-tewe{_PAPER}", _TEWE.but(_PAPER_NTM)),
    "cnn-ntm": System("CNN joined to the topic mixture", _CNN_NTM),
    "cnn-ntm-paper": System(f"cnn-ntm{_PAPER}", _CNN_NTM.but(_PAPER_NTM)),
    "tmn-separate": System("tmn, with the topics trained first", Network("default", separate=True)),
    "tmn-paper-separate": System("The same for tmn-paper", Network("paper", separate=True)),
    REFERENCE: System("The default config", _TMN),
    "tmn-paper": System("The paper's equations and sizes", Network("paper")),
}
_HOPS = {
    f"tmn-h{n}": System(f"tmn with {n} hop(s)", _TMN.but({"model.memory.n_hops": n})) for n in HOPS
}
_TOPICS = {
    f"{name}-k{k}": System(
        f"{name} with {k} topics", network.but({"model.topics.n_topics": k}), twin=(name, k)
    )
    for name, network in [(REFERENCE, _TMN), ("cnn-tewe", _TEWE)]
    for k in TOPIC_COUNTS
}
_PARAGRAPH = {
    "naive-bayes": System("Naive Bayes on TF-IDF, a class a label set", ngrams.fit_naive_bayes),
    "nb-svm": System("SVM on naive Bayes' log-count ratios", ngrams.fit_nb_svm),
    "vectors-ovr": System("SVMs on TF-IDF weighted vectors", topic_models.fit_svm_vectors, True),
    "lda-ovr": System("The same as svm-lda", topic_models.fit_svm_lda),
    "lda-vectors-ovr": System("SVMs on LDA and vectors", topic_models.fit_svm_lda_vectors, True),
    **{
        f"static-cnn-{depth}": System(
            f"CNN of {depth} layer(s) on static vectors, with a dense layer",
            Network("baselines/static-cnn", {"model.encoder.depth": depth}, learn_rates=_RATES),
        )
        for depth in (1, 2, 3)
    },
    "lstm": System("One-way LSTM", Network("baselines/lstm", learn_rates=_RATES)),
}
_PEERS = {
    "svm-tfidf": System("SVM on TF-IDF of 1- and 2-grams", ngrams.fit_svm_tfidf),
    "spacy-bow": System("spaCy's textcat, bag of words", fit_spacy_bow),
    "fasttext": System("fastText", fit_fasttext),
    "minilm": System("Logistic regression on frozen MiniLM", fit_minilm),
    "svm-both": System("SVM on TF-IDF and frozen MiniLM side by side", fit_svm_both),
    "tmn-no-memory": System("tmn without topics or memory", _TMN.but(_NO_MEMORY)),
}
_OTHERS = {
    "tmn-bilstm": System(
        "tmn with att-bilstm as its encoder", Network("baselines/tmn-bilstm", learn_rates=_RATES)
    ),
    "tmn-encoder": System("The encoder config", Network("encoder")),
    "tmn-encoder-large": System("The encoder-large config", Network("encoder-large")),
}
_WITH_EXTRAS = {
    "setfit": System("SetFit on MiniLM", fit_setfit),
    "svm-bertopic": System("SVM on BERTopic's topics", fit_svm_bertopic),
    "tmn-transformer": System("The transformer config", Network("transformer")),
}
"""Each needs an extra other than `compare`."""

SYSTEMS = _TABLE_3 | _PARAGRAPH | _PEERS | _OTHERS | _WITH_EXTRAS | _HOPS | _TOPICS
GROUPS = {
    "default": ["majority", "naive-bayes", "svm-tfidf", "spacy-bow", REFERENCE],
    "table3": [*_TABLE_3],
    "table4": ["svm-lda", "svm-btm", "svm-ntm", "svm-ntm-paper", REFERENCE, "tmn-paper"],
    "hops": [REFERENCE, *_HOPS],
    "topics": [REFERENCE, "cnn-tewe", *_TOPICS],
    "paragraph": [*_PARAGRAPH, REFERENCE],
    "peers": [*_PEERS, REFERENCE],
    "encoders": ["minilm", "tmn-encoder", "tmn-encoder-large", *_WITH_EXTRAS, REFERENCE],
    "all": [name for name in SYSTEMS if name not in _WITH_EXTRAS],
}


def split_names(names: str | Iterable[str]) -> list[str]:
    """Read names from a list, or from the commas of --systems."""
    parts = names.split(",") if isinstance(names, str) else names
    found = [part.strip().lower() for part in parts if part.strip()]
    if not found:
        raise TMNError("No system is named. Give --systems names with commas, as tmn,svm-tfidf.")
    return list(dict.fromkeys(found))


def select(names: str | Iterable[str]) -> list[str]:
    """Expand names and groups into systems, each once."""
    chosen = [name for part in split_names(names) for name in GROUPS.get(part, [part])]
    if unknown := [name for name in chosen if name not in SYSTEMS]:
        raise TMNError(
            f"There is no system or group '{unknown[0]}'. The groups are {', '.join(GROUPS)}; "
            "`spacy-tmn compare --list` shows the systems."
        )
    return list(dict.fromkeys(chosen))
