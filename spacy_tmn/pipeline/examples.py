"""From spaCy's Docs and Examples to the arrays that training takes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.training import Example
from spacy.util import (
    compile_infix_regex,
    compile_prefix_regex,
    compile_suffix_regex,
    resolve_dot_names,
)

from ..data.corpus import SPLITS, SYNTHETIC, Corpus, Metadata
from ..data.languages import stop_words_for
from ..errors import TMNError
from ..evaluation.predictions import Predictions, classify_texts
from ..nn.batch import TokenBatch
from ..nn.inference import torch_network
from ..runtime.boilerplate import Boilerplate
from ..runtime.features import read_features
from ..runtime.labels import gold_array, match_labels
from ..runtime.model import Model
from ..runtime.reader import Reader
from ..runtime.text import text_hash
from ..runtime.vectors import Floats
from ..training.dataset import Dataset, Kind, TrainingRow
from ..training.fit import Extras, Run
from ..training.labels import LabelColumns
from ..training.plan import Plan
from ..training.relabelling import change_labels
from ..training.settings import Recipe
from ..training.step import Targets
from ..training.vocabulary import TokenizedCorpus

MAX_STREAMED_TEXTS = 1_000_000
"""How much of a streamed corpus, which may have no end, the vocabulary is built from."""
_SPACY_STREAM_SAMPLE = 100
_NETWORK_CHARS = 800
"""Where the terms read on, the network reads this much at most. More would only cost time."""


def read_dataset(
    rows: Iterable[TrainingRow], settings: Recipe, nlp: Language
) -> tuple[Dataset, Recipe]:
    """Read rows with the labels, the tokenizer and the stop words of a pipeline.

    In the settings that it returns, the saved model has the labels that `change_labels` leaves.
    """
    saved, start = settings.saved, settings.start
    known = start.labels if start else []
    if start and known and start.multi_label != settings.multi_label:
        raise TMNError(
            "init_from cannot turn a single-label model into a multi-label one, or back. "
            "Give rows of the saved model's kind, or leave out --init-from."
        )
    first = [*known, *match_labels(settings.labels or (), known).values()]
    columns = LabelColumns(
        first, multi_label=settings.multi_label, others=settings.label_names or ()
    )
    reader = saved.reader if saved else _choose_reader(settings, nlp)
    data = Dataset.read(rows, columns, replace(reader, tokenizer=nlp.tokenizer))
    data, settings = change_labels(data, settings)
    if len(data.labels) == 1 and not data.multi_label:
        raise TMNError(
            f"textcat_tmn needs two labels or more, and found only {data.labels[0]!r}. Add "
            "examples of another label, or use textcat_tmn_multilabel for a yes-or-no question."
        )
    if data.multi_label and data.labelled.any() and not (known or (data.gold < 1).any()):
        raise TMNError(
            "The training data has no negatives, so the model would give every label to every "
            "text. A label that is absent from cats is unknown: set those that do not apply to "
            "0.0, or add texts to which they do not."
        )
    counts: Counter[str] = Counter()
    for word, count in data.corpus.count_words().items():
        counts[word.lower()] += count
    added = {reader.normalize(word).lower() for word in settings.stop_words}
    return replace(data, stop_words=stop_words_for(nlp.Defaults, counts) | added), settings


def add_corpus_facts(settings: Recipe, corpus: Metadata | None) -> Recipe:
    """Add what `convert` has saved beside the texts: their columns, and the labels' parents."""
    if corpus is None:
        return settings
    return replace(
        settings,
        has_title=settings.has_title or corpus.has_title,
        text_columns=corpus.text_columns,
        parents=corpus.parents,
        feature_columns=corpus.feature_columns or settings.feature_columns,
        random_texts=corpus.random_texts,
    )


def find_corpus(nlp: Language) -> Corpus | None:
    """Open the converted folder that a pipeline's config takes its training texts from, if any."""
    path = nlp.config.interpolate().get("paths", {}).get("train")
    if path and Path(path).name == SPLITS[0] and Corpus.is_corpus(Path(path).parent):
        return Corpus.open(Path(path).parent)
    return None


def _choose_reader(settings: Recipe, nlp: Language) -> Reader:
    needs_docs = settings.model.has_tok2vec or settings.use_doc_tokens
    own_tokens = not needs_docs and _has_default_rules(nlp)
    # The terms read the rest. If the plan then leaves them out, the texts are short on average.
    is_cut = own_tokens and settings.use_terms is not False
    boilerplate = Boilerplate(settings.has_title, stop_words=frozenset(nlp.Defaults.stop_words))
    return Reader(
        str(nlp.lang),
        settings.keep_case,
        own_tokens=own_tokens,
        max_chars=_NETWORK_CHARS if is_cut else sys.maxsize,
        boilerplate=boilerplate if settings.boilerplate == "auto" else None,
    )


def plain_reader(nlp: Language) -> Reader:
    """Make a reader of whole texts in a pipeline's language."""
    return Reader(str(nlp.lang), own_tokens=_has_default_rules(nlp), tokenizer=nlp.tokenizer)


def _has_default_rules(nlp: Language) -> bool:
    """Tell whether our own cutter can stand in for a pipeline's tokenizer.

    It can for spaCy's rule-based tokenizer, as long as that has only its language's rules.
    """
    tokenizer: Any = nlp.tokenizer
    if type(tokenizer) is not Tokenizer:
        return False
    defaults = nlp.Defaults
    patterns = [
        (tokenizer.prefix_search, compile_prefix_regex(defaults.prefixes or ())),
        (tokenizer.suffix_search, compile_suffix_regex(defaults.suffixes or ())),
        (tokenizer.infix_finditer, compile_infix_regex(defaults.infixes or ())),
    ]
    return (
        all(getattr(search, "__self__", None) == default for search, default in patterns)
        and set(tokenizer.rules or ()) == set(defaults.tokenizer_exceptions)
        and tokenizer.token_match == defaults.token_match
    )


def all_examples(
    get_examples: Callable[[], Iterable[Example]], nlp: Language
) -> Iterable[TrainingRow]:
    """Yield a row for each example. Of a streamed corpus, spaCy hands over too small a sample."""
    examples = get_examples()
    is_streamed = nlp.config["training"]["max_epochs"] == -1
    if (
        is_streamed
        and len(list(islice(get_examples(), _SPACY_STREAM_SAMPLE + 1))) == _SPACY_STREAM_SAMPLE
    ):
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
        examples = islice(corpus(nlp), MAX_STREAMED_TEXTS)
    for example in examples:
        if not isinstance(example, Example):
            raise TypeError(f"get_examples must give Examples, not {type(example)}.")
        doc, reference = example.predicted, example.reference
        yield TrainingRow(
            doc.text,
            reference.cats,
            doc,
            is_synthetic=SYNTHETIC in reference.user_data,
            features=read_features(doc, reference),
        )


def classify_examples(model: Model, examples: Iterable[Example]) -> Predictions:
    """Classify the examples that have gold cats for any of a model's labels."""
    texts, rows, features = [], [], []
    for example in examples:
        cats = example.reference.cats
        spelled = match_labels(cats, model.labels)
        own = {spelled[label]: p for label, p in cats.items() if spelled[label] in model.labels}
        if own:
            texts.append(example.text)
            rows.append(own)
            features.append(
                read_features(example.predicted, example.reference) if model.features else {}
            )
    gold = gold_array(rows, model.labels, multi_label=model.multi_label)
    return replace(classify_texts(model, texts, features), gold=gold)


@dataclass(frozen=True)
class Guidance:
    """What `initialize` has prepared for the batches that spaCy will bring. It is not saved.

    Attributes:
        corpus, targets, extras, teacher_prior: Those of the dataset and its `Run`.
        rows: The row of each text that the teacher has read, by its hash.
    """

    plan: Plan
    corpus: TokenizedCorpus
    targets: Targets
    extras: Extras
    teacher_prior: Floats | None
    rows: dict[int, int]

    @classmethod
    def of(cls, data: Dataset, plan: Plan, run: Run) -> "Guidance":
        read = data.encoded[data.kinds[data.encoded] == Kind.REAL]
        rows = dict(zip(data.hashes[read].tolist(), read.tolist(), strict=True))
        # Synthetic texts are in the corpus, so spaCy's batches bring them.
        lots = [lot for lot in run.extras.lots if data.kinds[lot[0][0]] != Kind.SYNTHETIC]
        extras = replace(run.extras, lots=lots)
        return cls(plan, data.corpus, run.targets, extras, run.teacher_prior, rows)


def read_batch(
    examples: Sequence[Example], model: Model, guidance: Guidance | None
) -> tuple[TokenBatch, Targets]:
    """The examples and any rows that the `guidance` adds, with their targets."""
    network, docs = torch_network(model), [example.predicted for example in examples]
    contents = model.reader.contents(doc.text for doc in docs)
    columns = LabelColumns(model.labels, multi_label=model.multi_label)
    for example in examples:
        columns.add(example.text, example.reference.cats)
    names, labels = columns.finish()
    if new := names[len(model.labels) :]:
        raise TMNError(
            f"The label {new[0]!r} is not among the component's ({', '.join(model.labels)}). To "
            "add labels to a trained model, use init_from under [initialize], or --init-from."
        )
    is_gold = np.asarray(~np.isnan(labels).all(1))
    is_real = np.array([SYNTHETIC not in example.reference.user_data for example in examples])
    device = network.module.device
    if guidance is None:
        return network.read(contents, docs), Targets(
            labels, labels[:, :0], is_gold, is_real, device
        )

    known, added = guidance.targets, guidance.extras.draw(len(docs))
    rows = np.full(len(docs), -1)
    if guidance.rows:
        rows = np.array([guidance.rows.get(text_hash(doc.text), -1) for doc in docs])
    has_teacher_label = ~is_gold & (rows >= 0)
    labels[has_teacher_label] = known.labels[rows[has_teacher_label]]
    targets = Targets(
        np.vstack([labels, known.labels[added]]),
        np.vstack([known.topics[rows] * (rows >= 0)[:, None], known.topics[added]]),
        np.append(is_gold, known.is_gold[added]),
        np.append(is_real, known.is_real[added]),
        device,
    )
    return network.read(contents, docs, [guidance.corpus[row] for row in added]), targets
