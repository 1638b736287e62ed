"""All that `initialize` does, in order: scan the examples, build the model, consult the teacher."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from spacy.training import Example
from spacy.vocab import Vocab

from ..data.corpus.languages import stop_words_of
from ..errors import TMNError
from ..model.forward import TMNModel, get_shim
from ..model.sentence_encoder import cached_encoder
from ..runtime.labels import match_labels
from ..runtime.state import State
from ..runtime.text import Normalizer
from ..runtime.vectors import LoadVectors
from ..training.teacher.fitting import fit_teacher
from ..training.teacher.names import label_texts
from ..training.teacher.topics import soft_topics
from ..training.teacher.words import enrich_vectors
from ..training.vocabulary import VocabularyRules, topic_tokens
from ..training.word_vectors import incidence
from .embeddings import default_encoder, find_teacher, vector_source
from .initialize import init_model, settle_labels, start_topics_at
from .replay import NO_REPLAY, ReplayBuffer
from .scan import TrainingData, doc_key, scan_examples
from .sentence_fitting import fit_sentence_head
from .teaching import (
    Guidance,
    LabelTexts,
    choose_examples,
    gather_evidence,
    name_buffer,
    name_examples,
    teach_labels,
    teacher_helps,
)
from .warm_start import SavedModel, warm_start

_COHERENCE_WINDOW = 16
"""Words occur together if they share a passage of this many tokens."""


@dataclass(frozen=True, kw_only=True)
class InitSettings:
    """The arguments of `TopicMemoryCategorizer.initialize`, which explains them.

    Attributes:
        saved: The component that `init_from` names.
        vocabulary: Keywords for `VocabularyRules.for_corpus`.
    """

    labels: Sequence[str]
    multi_label: bool
    embeddings: str | None
    saved: SavedModel | None
    keep_weights: bool
    vocabulary: Mapping[str, Any]
    keep_case: bool
    teacher: str | None
    label_names: Mapping[str, str]
    use_label_names: bool


def prepare_training(
    model: TMNModel,
    vocab: Vocab,
    get_examples: Callable[[], Iterable[Example]],
    nlp: Language | None,
    settings: InitSettings,
) -> tuple[State, Guidance]:
    """Make the `model` ready to train. Returns its state, and what to train on besides the data."""
    shim, lang, saved = get_shim(model), vocab.lang or "xx", settings.saved
    normalizer = (
        get_shim(saved.model).lexicon.normalizer if saved else Normalizer(lang, settings.keep_case)
    )
    shim.tokenizer = nlp.tokenizer if nlp else shim.tokenizer
    shim.sentence_head = None
    data = scan_examples(
        get_examples,
        nlp,
        normalizer,
        shim.tokenizer,
        multi_label=settings.multi_label,
        sample=bool(shim.sentence_spec or _names_a_teacher(settings)),
    )
    stop_words = stop_words_of((nlp or spacy.util.get_lang_class(lang)).Defaults)
    rules = VocabularyRules.for_corpus(data.corpus, stop_words, **settings.vocabulary)
    old = saved.state if saved and settings.keep_weights else State(settings.multi_label)
    known = [*old.labels, *settings.labels, *data.counts.true]
    spellings = match_labels(settings.label_names, known)
    settings = replace(
        settings, label_names={spellings[k]: v for k, v in settings.label_names.items()}
    )
    named = sorted(settings.label_names)
    labels = settle_labels([*old.labels, *settings.labels], data.counts, named)
    for tok2vec in model.layers:
        tok2vec.initialize(X=[next(iter(get_examples())).predicted])

    teacher, replay = _choose_teacher(model, lang, settings), NO_REPLAY
    if saved and settings.keep_weights:
        replay = warm_start(model, saved, data, rules, labels)
    elif saved:
        init_model(model, data, rules, labels, lambda _: get_shim(saved.model).lexicon.vectors)
    else:
        load = vector_source(settings.embeddings, vocab)
        init_model(
            model,
            data,
            rules,
            labels,
            _enriched(load, teacher) if load and teacher else load,
        )
    for example in replay.draw(data.counts.n_labelled):
        data.counts.add(example.reference)
    prior = data.counts.prior(labels, named)
    state = State(
        settings.multi_label, labels, prior, topic_names=dict(old.topic_names), is_initialized=True
    )
    state.trained_on = np.union1d(old.trained_on, data.trained_on)
    if settings.multi_label and not old.labels:
        shim.network.init_bias_from_prior(prior)

    names = _choose_names(model, state, data, settings)
    guidance = _consult_teacher(teacher, model, vocab, data, state, names, settings, replay)
    examples = name_examples(model, vocab, names, labels)
    buffers = [replay, name_buffer(examples, data), *guidance.buffers]
    if old.is_initialized:  # The new texts may be few, and would choose other words.
        state.shown_words = old.shown_words
        return state, replace(guidance, buffers=buffers)
    ids, size = topic_tokens(data.corpus, shim.lexicon.topic_words), len(shim.lexicon.topic_words)
    passages = incidence(ids, data.corpus.lengths, size, _COHERENCE_WINDOW).tocsc()
    return state, replace(guidance, buffers=buffers, incidence=passages)


def _names_a_teacher(settings: InitSettings) -> bool:
    return (settings.teacher or "none").lower() != "none"


def _choose_names(
    model: TMNModel, state: State, data: TrainingData, settings: InitSettings
) -> LabelTexts:
    """The names to learn from. A listener's batch is fixed upstream, so none can be added to it."""
    wanted = (settings.use_label_names or settings.label_names) and not model.layers
    names = label_texts(state.labels, settings.label_names) if wanted else []
    known = {state.labels[label] for label, _ in names}
    known.update(settings.saved.state.labels if settings.saved else ())
    unknown = [label for label in settings.label_names if not data.counts.true.get(label)]
    if unknown := [label for label in unknown if label not in known]:
        raise TMNError(
            f"Nothing says what the labels {unknown} mean: no row has them, and "
            + ("this config cannot learn from names." if model.layers else "their names are codes.")
            + " Label some rows with them, or give them a description in --label-names."
        )
    return names


def _choose_teacher(model: TMNModel, lang: str, settings: InitSettings) -> str | None:
    shim = get_shim(model)
    if shim.sentence_spec:
        return default_encoder(shim.sentence_spec.name, lang)
    if not _names_a_teacher(settings) or (settings.teacher == "auto" and model.layers):
        return None
    if model.layers:
        raise TMNError(
            "A model with a transformer or tok2vec takes no teacher. Use --teacher none."
        )
    saved = settings.saved and get_shim(settings.saved.model).lexicon.vectors
    return find_teacher(settings.teacher, saved.model_name if saved else settings.embeddings, lang)


def _enriched(load: LoadVectors, teacher: str) -> LoadVectors:
    return lambda words: enrich_vectors(load(words), cached_encoder(teacher), words)


def _consult_teacher(
    name: str | None,
    model: TMNModel,
    vocab: Vocab,
    data: TrainingData,
    state: State,
    names: LabelTexts,
    settings: InitSettings,
    replay: ReplayBuffer,
) -> Guidance:
    shim = get_shim(model)
    helps = teacher_helps(data.labelled.n_seen, data.unlabelled.n_seen, len(state.labels))
    guides = helps or settings.teacher != "auto"
    if (
        name is None
        or not (guides or shim.sentence_spec)
        or not (examples := choose_examples(data, all_labelled=bool(shim.sentence_spec)))
    ):
        return Guidance()
    encoder, guidance = cached_encoder(name), Guidance()
    if state.labels:
        # Of labels that only the saved model knows, the teacher learns from replayed texts.
        shown = examples + replay.draw(data.labelled.n_seen)
        evidence = gather_evidence(encoder, shown, names, state)
        if guides:
            sources = name_examples(model, vocab, names, state.labels)
            probe, guidance = teach_labels(model, vocab, encoder, data, shown, sources, evidence)
        else:
            probe, _ = fit_teacher(evidence)
        if shim.sentence_spec:
            spec = replace(shim.sentence_spec, name=name)
            shim.sentence_head = fit_sentence_head(spec, probe, evidence)
    if guides and not (settings.saved and settings.keep_weights):
        docs = [example.predicted for example in examples]
        weights = soft_topics(encoder([doc.text for doc in docs]), shim.network.sizes.n_topics)
        start_topics_at(model, docs, weights)
        guidance = replace(
            guidance, soft_topics=dict(zip(map(doc_key, docs), weights, strict=True))
        )
    return guidance
