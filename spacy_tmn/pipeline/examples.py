"""From spaCy's Docs and Examples to the arrays that training takes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import spacy
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import resolve_dot_names
from spacy.vocab import Vocab

from ..data.languages import stop_words_for
from ..errors import TMNError, warn
from ..nn.batch import TokenBatch
from ..nn.classifier import Classifier
from ..runtime.boilerplate import Boilerplate
from ..runtime.labels import match_labels
from ..runtime.text import Normalizer, text_hash
from ..runtime.tokens import Tokenizer, is_replaceable
from ..runtime.vectors import Floats
from ..training.dataset import SYNTHETIC, Dataset, Kind
from ..training.fit import Extras, Run
from ..training.labels import LabelColumns
from ..training.settings import Settings
from ..training.step import Targets
from ..training.vocabulary import TokenizedCorpus

MAX_STREAMED_TEXTS = 1_000_000
"""How much of a streamed corpus, which may have no end, the vocabulary is built from."""
_SPACY_STREAM_SAMPLE = 100
_NETWORK_CHARS = 800
"""Where the terms read on, the network stops after this much. More would only cost time."""


def read_dataset(
    rows: Iterable[tuple[Doc, Doc, bool]],
    settings: Settings,
    vocab: Vocab,
    tokenizer: Tokenizer | None,
) -> Dataset:
    """Read `rows` as `Dataset.from_docs` does, with the labels and stop words of a pipeline."""
    lang, saved, start = vocab.lang or "xx", settings.saved, settings.start
    known = start.state.labels if start else []
    if start and known and start.state.multi_label != settings.multi_label:
        raise TMNError(
            "init_from cannot turn a single-label model into a multi-label one, or back. "
            "Give rows of the saved model's kind, or leave out --init-from."
        )
    first = [*known, *match_labels(settings.labels or (), known).values()]
    columns = LabelColumns(
        first, multi_label=settings.multi_label, others=settings.label_names or ()
    )
    defaults = spacy.util.get_lang_class(lang).Defaults
    needs_docs = settings.has_tok2vec or settings.use_doc_tokens
    own_tokens = not needs_docs and is_replaceable(tokenizer, defaults)
    # The terms read the rest. If the plan then leaves them out, the texts are short on average.
    is_cut = own_tokens and settings.use_terms is not False
    normalizer = Normalizer(
        lang,
        settings.keep_case,
        own_tokens=own_tokens,
        max_chars=_NETWORK_CHARS if is_cut else sys.maxsize,
        boilerplate=Boilerplate(settings.has_title) if settings.boilerplate == "auto" else None,
    )
    normalizer = saved.lexicon.normalizer if saved else normalizer
    data = Dataset.from_docs(rows, columns, normalizer, tokenizer)
    if len(data.labels) == 1 and not data.multi_label:
        raise TMNError(
            f"textcat_tmn needs two labels or more, and found only {data.labels[0]!r}. Add "
            "examples of another label, or use textcat_tmn_multilabel for a yes-or-no question."
        )
    if data.multi_label and data.labelled.any() and not (data.gold < 1).any():
        warn(
            "The training data has no negatives: a label that is absent from cats is unknown, so "
            "the model will learn to give every label to every text. Set the labels that do not "
            "apply to 0.0, or let `spacy-tmn convert` fill them in from a list of true labels."
        )
    counts: Counter[str] = Counter()
    for word, count in data.corpus.count_words().items():
        counts[word.lower()] += count
    added = {normalizer(word).lower() for word in settings.stop_words}
    return replace(data, stop_words=stop_words_for(defaults, counts) | added)


def all_examples(
    get_examples: Callable[[], Iterable[Example]], nlp: Language | None
) -> Iterable[tuple[Doc, Doc, bool]]:
    """The rows for `read_dataset`. Of a streamed corpus, spaCy hands over too small a sample."""
    examples = get_examples()
    is_streamed = nlp is not None and nlp.config["training"]["max_epochs"] == -1
    if (
        nlp
        and is_streamed
        and len(list(islice(get_examples(), _SPACY_STREAM_SAMPLE + 1))) == _SPACY_STREAM_SAMPLE
    ):
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
        examples = islice(corpus(nlp), MAX_STREAMED_TEXTS)
    for example in examples:
        if not isinstance(example, Example):
            raise TypeError(f"get_examples must give Examples, not {type(example)}.")
        yield example.predicted, example.reference, False


@dataclass(frozen=True)
class Guidance:
    """What `initialize` has prepared for the batches that spaCy will bring. It is not saved.

    Attributes:
        corpus, targets, extras, taught_prior: Those of the dataset and its `Run`.
        rows: The row of each text that the teacher has read, by its hash.
    """

    corpus: TokenizedCorpus
    targets: Targets
    extras: Extras
    taught_prior: Floats | None
    rows: dict[int, int]

    @classmethod
    def of(cls, data: Dataset, run: Run) -> "Guidance":
        read = data.encoded[data.kinds[data.encoded] == Kind.REAL]
        rows = dict(zip(data.hashes[read].tolist(), read.tolist(), strict=True))
        return cls(data.corpus, run.targets, run.extras, run.taught_prior, rows)


def read_batch(
    examples: Sequence[Example], classifier: Classifier, guidance: Guidance | None
) -> tuple[TokenBatch, Targets]:
    """The examples and any rows that the `guidance` adds, with their targets."""
    state, docs = classifier.state, [example.predicted for example in examples]
    columns = LabelColumns(state.labels, multi_label=state.multi_label)
    for example in examples:
        columns.add(example.reference)
    names, labels = columns.finish()
    if new := names[len(state.labels) :]:
        raise TMNError(
            f"The label {new[0]!r} is not among the component's ({', '.join(state.labels)}). To "
            "add labels to a trained model, use init_from under [initialize], or --init-from."
        )
    is_gold = np.asarray(~np.isnan(labels).all(1))
    is_real = np.array([SYNTHETIC not in example.reference.user_data for example in examples])
    device = classifier.network.device
    if guidance is None:
        return classifier.read(docs), Targets(labels, labels[:, :0], is_gold, is_real, device)

    known, added = guidance.targets, guidance.extras.draw(len(docs))
    rows = np.full(len(docs), -1)
    if guidance.rows:
        rows = np.array([guidance.rows.get(text_hash(doc.text), -1) for doc in docs])
    is_taught = ~is_gold & (rows >= 0)
    labels[is_taught] = known.labels[rows[is_taught]]
    targets = Targets(
        np.vstack([labels, known.labels[added]]),
        np.vstack([known.topics[rows] * (rows >= 0)[:, None], known.topics[added]]),
        np.append(is_gold, known.is_gold[added]),
        np.append(is_real, known.is_real[added]),
        device,
    )
    return classifier.read(docs, [guidance.corpus[row] for row in added]), targets
