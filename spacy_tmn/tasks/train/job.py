"""One call of `train`: read the corpus, plan, train, score, and go on to the final model."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ...data.corpus import Corpus, assign_folds
from ...data.formats import read_docs
from ...data.languages import tokenizer_config
from ...display.metrics import describe_random, describe_scores
from ...display.progress import Log, silent
from ...errors import TMNWarning, warn
from ...evaluation.coherence import describe_collapse
from ...evaluation.metrics import main_scores, measure
from ...evaluation.predictions import Predictions, decide
from ...pipeline.component import find_component
from ...pipeline.examples import read_dataset
from ...pipeline.loading import use_device
from ...pipeline.predictor import prepare_docs
from ...pipeline.shim import read_context
from ...runtime.decisions import Array, Mask, Outputs
from ...runtime.labels import match_labels, round_gold
from ...runtime.text import Fingerprints, fingerprints, text_hash
from ...runtime.tokens import tokenize
from ...training.calibration import FEW_TEXTS, calibrate_on, keep_cautious
from ...training.plan import MAX_UNLABELLED, USUAL_FOLDS, make_plan
from ...training.summary import describe_boilerplate, describe_rare_labels
from ..evaluate import MAX_REFERENCE_TEXTS, score_topic_words
from .config import apply_plan, build_pipeline, make_config, needs_spacy_loop, read_settings
from .options import TrainOptions
from .trainers import InMemory, SpacyLoop

UNKNOWN_ACCURACY = (
    "No labelled text was held out, so this model's accuracy is unknown until some rows are "
    "labelled. `spacy-tmn suggest` picks rows to label, and `evaluate` scores the model on them."
)
_ONLY_TOPICS = "There are no labels, so this model has only topics. See `spacy-tmn topics`."


class Job:
    """Reads a corpus and plans how to train on it. Nothing is trained until `run`.

    Args:
        resumed: The pipeline that `options.init_from` names.
        flags: Further fields of `Settings`.

    Attributes:
        config: With the plan's steps and batch size.
    """

    def __init__(
        self,
        corpus: Corpus,
        options: TrainOptions,
        resumed: Language | None = None,
        log: Log | None = None,
        **flags: Any,
    ) -> None:
        self.corpus, self._gpu_id, self._log = corpus, options.gpu_id, log or silent
        self.config = make_config(corpus, options, resumed)
        with use_device(-1):
            self._nlp = nlp = build_pipeline(self.config)
            settings = replace(
                read_settings(nlp, options, resumed), random_texts=corpus.random_texts, **flags
            )
        self.data = read_dataset(self._read(), settings, nlp.vocab, nlp.tokenizer)
        self.plan = make_plan(self.data, settings)
        apply_plan(self.config, self.plan, options.overrides or {})

    def run(
        self, scratch: Path, taught_on: Sequence[Fingerprints] = ()
    ) -> tuple[Language, dict[str, Any] | None]:
        """The calibrated pipeline, and its scores on held-out texts if there are any.

        Args:
            scratch: A folder that outlasts the call.
            taught_on: The training texts of any models that gave the corpus its labels.
        """
        plan, say = self.plan, self._log
        if found_out := describe_boilerplate(self.data):
            say(found_out)
        say(plan.describe())
        with _own_random_state(plan.settings.device), use_device(self._gpu_id, self.config):
            trainer: InMemory | SpacyLoop
            if needs_spacy_loop(self._nlp):
                trainer = SpacyLoop(self.config, self.data, plan, self.corpus, scratch, say)
            else:
                trainer = InMemory(self.config, self.data, plan, self._nlp.vocab, say)
            found = []
            for number, part in enumerate(parts := self._held_out_parts(), 1):
                fold = f"Fold {number} of {len(parts)}: training" if len(parts) > 1 else "Training"
                say(f"{fold} without {part.sum():,} labelled texts, to score on them")
                with warnings.catch_warnings():
                    if plan.scoring != "dev":  # The final run repeats any warning that matters.
                        warnings.simplefilter("ignore", TMNWarning)
                    nlp, scored = trainer.train_without(part)
                found.append(self._predict(nlp, scored, trainer, taught_on))
            if plan.scoring != "dev":
                say(f"Training on all {plan.n_labelled + plan.n_unlabelled:,} texts")
                nlp = trainer.train_final()
        classifier = find_component(nlp).classifier
        state, corpus = classifier.state, self.corpus
        if classifier.lexicon.normalizer.parse_html:
            state.text_columns = corpus.text_columns or state.text_columns
        spelled = match_labels(corpus.parents, state.labels)
        state.parents = state.parents | {spelled[k]: parent for k, parent in corpus.parents.items()}
        classifier.state.trained_on = reduce(np.union1d, taught_on, classifier.state.trained_on)
        if classifier.head and classifier.encoder:
            nlp.meta["requirements"] = [classifier.encoder.requirement]
        return nlp, self._score(nlp, found)

    def _read(self) -> Iterator[tuple[Doc, Doc, bool]]:
        nlp, corpus, n_unlabelled = self._nlp, self.corpus, 0
        if corpus.n_unlabelled > MAX_UNLABELLED:
            self._log(
                f"Training reads {MAX_UNLABELLED:,} of {corpus.n_unlabelled:,} unlabelled rows"
            )
        has_tokens = self.config["nlp"]["tokenizer"] == tokenizer_config(corpus.lang)
        for path in (corpus.train, corpus.dev):
            for doc in read_docs(path, nlp.vocab):
                n_unlabelled += not doc.cats
                if doc.cats or (n_unlabelled <= MAX_UNLABELLED and path == corpus.train):
                    tokens = doc if has_tokens else tokenize(nlp.make_doc, doc.text)
                    yield tokens, doc, path == corpus.dev

    def _held_out_parts(self) -> list[Mask]:
        data, settings = self.data, self.plan.settings
        labelled = data.labelled & data.is_real
        if not settings.folds:
            return [] if self.plan.scoring == "none" else [labelled & data.is_dev]
        rows, folds = np.flatnonzero(labelled), np.full(len(data), -1)
        true = round_gold(data.gold[rows], multi_label=data.multi_label) == 1
        folds[rows] = assign_folds(
            [data.texts[row] for row in rows],
            true,
            settings.folds,
            settings.seed,
            has_title=settings.has_title,
        )
        return [folds == fold for fold in np.unique(folds[rows])]

    def _predict(
        self,
        nlp: Language,
        rows: Mask,
        trainer: InMemory | SpacyLoop,
        taught_on: Sequence[Fingerprints],
    ) -> tuple[Predictions, Array]:
        """What the pipeline says of some rows, and the parts that its logits are the sum of."""
        tmn, texts = find_component(nlp), [self.data.texts[row] for row in np.flatnonzero(rows)]
        classifier, vectors = tmn.classifier, None
        outputs = Outputs.join(
            [
                classifier.run_network(docs, read_context(tmn.model, docs, is_train=False)[0])
                for docs in minibatch(prepare_docs(nlp, texts), nlp.batch_size)
            ]
        )
        if classifier.head:
            excerpts = list(map(classifier.lexicon.normalizer.excerpt, texts))
            vectors = trainer.encoder(excerpts) if trainer.encoder else classifier.encode(texts)
        parts = classifier.split_logits(outputs.logits, texts, vectors)
        if classifier.head and vectors is not None:
            outputs = classifier.head.add_to(outputs, vectors)
        found = decide(texts, outputs, tmn.state, tmn.cfg["threshold"])
        seen = found.seen | np.isin(fingerprints(texts), np.concatenate([[], *taught_on]))
        gold = round_gold(self.data.gold[rows], multi_label=self.data.multi_label)
        return replace(found, gold=gold, seen=seen), parts

    def _score(
        self, nlp: Language, found: list[tuple[Predictions, Array]]
    ) -> dict[str, Any] | None:
        tmn, settings = find_component(nlp), self.plan.settings
        # Those of spaCy's loop may be of another step, or of texts that it has seen.
        performance = nlp.meta.get("performance", {}).items()
        nlp.meta["performance"] = {k: v for k, v in performance if not k.startswith("cats_")}
        if not tmn.labels:
            self._log(_ONLY_TOPICS)
        held_out = reduce(Predictions.join, [part for part, _ in found]) if found else None
        if held_out is None or held_out.seen.all():
            if tmn.labels and settings.precision:
                keep_cautious(tmn.state, settings.precision)
            if tmn.labels:
                nlp.meta["notes"] = UNKNOWN_ACCURACY
                warn(UNKNOWN_ACCURACY)
            if problem := describe_collapse([topic["words"] for topic in tmn.get_topics()]):
                warn(problem)
            return None
        parts = np.concatenate([part for _, part in found], 1)
        threshold, precision = tmn.cfg["threshold"], settings.precision
        fair = calibrate_on(tmn.classifier, held_out, threshold, precision, self._log, parts)
        metrics: dict[str, Any] = measure(fair, tmn.state) | {"folds": settings.folds}
        _record_scores(nlp, metrics)
        self._log(nlp.meta["notes"])
        is_random = np.isin(list(map(text_hash, fair.texts)), self.corpus.random_texts) & ~fair.seen
        if is_random.any():
            metrics["random"] = main_scores(fair.select(is_random))
            self._log(describe_random(metrics["random"]))
        if rare := describe_rare_labels(self.data, self.plan):
            self._log(rare)
        if not settings.folds and metrics["n_texts"] < FEW_TEXTS:
            self._log(
                f"That is too few for a firm score. --folds {USUAL_FOLDS} scores on all texts."
            )
        rows = np.flatnonzero(self.plan.rows & self.data.is_real)[:MAX_REFERENCE_TEXTS]
        return metrics | {"topics": score_topic_words(nlp, (self.data.corpus[row] for row in rows))}


def _record_scores(nlp: Language, metrics: dict[str, Any]) -> None:
    """In the meta, from which `spacy package` writes the model card."""
    low, high = metrics["accuracy_interval"]
    nlp.meta["notes"] = describe_scores(metrics)
    nlp.meta["performance"].update(
        cats_score=metrics["micro_f1" if metrics["multi_label"] else "macro_f1"],
        cats_accuracy=metrics["accuracy"],
        cats_accuracy_low=low,
        cats_accuracy_high=high,
        cats_accuracy_interval={"n_texts": metrics["n_texts"], "low": low, "high": high},
        cats_micro_f=metrics["micro_f1"],
        cats_macro_f=metrics["macro_f1"],
    )


@contextmanager
def _own_random_state(device: torch.device) -> Iterator[None]:
    """Training seeds the global generators. Afterwards they are as the caller left them."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
