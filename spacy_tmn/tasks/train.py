"""From a file to a saved pipeline. Nothing in the output folder changes unless all succeeds."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from spacy.language import Language
from thinc.api import NumpyOps

from ..data.atomic import check_output, copy_other_files, replace_path, scratch_dir, write_json
from ..data.corpus import ENTRIES, Corpus, Splits
from ..data.labels import read_label_names, read_label_shares
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.metrics import describe_scores
from ..display.progress import Log, silent
from ..errors import TMNError
from ..nn.sentence_encoder import SentenceEncoder
from ..pipeline.component import TopicMemoryCategorizer, load_component
from ..pipeline.config import (
    apply_plan,
    build_pipeline,
    component_name,
    make_config,
    make_optimizer,
    needs_spacy_loop,
    read_config,
    read_settings,
)
from ..pipeline.examples import add_corpus_facts, read_dataset
from ..pipeline.loading import FACTORIES, MODEL, use_device, write_pipeline
from ..pipeline.pretrained import add_pretrained
from ..pipeline.trainer import LoopTrainer
from ..runtime.files import DESCRIPTION_FILE
from ..runtime.model import Model
from ..runtime.text import Fingerprints
from ..training.dataset import TrainingRow
from ..training.plan import MAX_UNLABELLED, make_plan
from ..training.settings import TrainOptions, takes_settings
from ..training.validation import (
    UNKNOWN_ACCURACY,
    ArrayTrainer,
    describe_boilerplate,
    train_and_score,
)
from .classify import options_for
from .convert import read_splits

DATA = "training-data"
METRICS = "metrics.json"
_PLAN = "plan.json"
_CONFIG = "config.cfg"
_MARKS = {METRICS: b'"macro_f1"', _PLAN: b'"final_steps"'}
"""What tells the JSON files that we wrote from a user's files of the same names."""


@takes_objects("source", "dev", "unlabelled", "label_names", "stop_words")
@takes_settings()
def train(
    source: Data,
    output_dir: str | Path,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    **settings: Any,
) -> Path:
    """Train a pipeline, and return the path of `output_dir`/model-best.

    Nothing in `output_dir` changes unless the whole run succeeds.

    Args:
        source: A file with or without labels, a public set's name, or a folder from `convert`.
        output_dir: Where the pipeline, its config, its plan, its scores and the converted data go.
        options: How to read the files.
        log: Called with messages. Without it, nothing is printed.

    The other keywords are the fields of `TrainOptions`.
    """
    output_dir, train_options = Path(output_dir), TrainOptions(**settings)
    check_output_dir(
        output_dir, [source, train_options.dev, train_options.unlabelled, train_options.label_names]
    )
    with use_device(train_options.gpu_id), scratch_dir(output_dir / MODEL) as scratch:
        asked, resumed = settle_options(train_options)
        options = options_for(resumed and resumed.classifier, options)
        corpus = read_corpus(source, asked, options, log, min_labels=0)
        _check_labels(corpus, source, asked)
        _keep_classifier(corpus, source, asked, output_dir / MODEL)
        job = Job(
            corpus,
            asked,
            resumed,
            log,
        )
        nlp, metrics = job.run(scratch)
        converted = Path(source) if Corpus.is_corpus(source) else None
        publish(nlp, metrics, job, scratch, output_dir, converted)
    return output_dir / MODEL


def _check_labels(corpus: Splits, source: str | Path, settings: TrainOptions) -> None:
    if settings.init_from or settings.label_names:
        return
    if len(corpus.labels) == 1 and not corpus.multi_label:
        raise TMNError(
            f"{source}: there is only the label {corpus.labels[0]!r}, and a classifier needs 2. "
            "Check --label-column, add rows with another label, or use --multi-label."
        )
    if settings.precision and not corpus.labels:
        raise TMNError(f"{source} has no labels, which --precision needs. Check --label-column.")


def _keep_classifier(
    corpus: Splits, source: str | Path, settings: TrainOptions, model: Path
) -> None:
    """A sheet that nobody has filled in must not turn a classifier into a topic model."""
    if corpus.labels or settings.label_names or settings.init_from or settings.ignore_labels:
        return
    states = (path.read_bytes() for path in model.glob(f"*/{DESCRIPTION_FILE}"))
    if any(b'"labels": []' not in state for state in states):
        raise TMNError(
            f"{source} has no labels, so a model with only topics would replace the classifier in "
            f"{model}. Fill in the labels, choose another folder, or confirm with --ignore-labels."
        )


def settle_options(settings: TrainOptions) -> tuple[TrainOptions, TopicMemoryCategorizer | None]:
    """Fill in what the config or the model to go on from decides, and load that model."""
    config = read_config(settings.config)
    if settings.label_names:
        read_label_names(settings.label_names)  # So that a mistake in it shows at once.
        read_label_shares(settings.label_names)
    if config["components"][component_name(config)]["factory"] == FACTORIES[1]:
        settings = replace(settings, multi_label=True)
    if settings.init_from is None:
        if settings.rename or settings.drop_labels:
            raise TMNError(
                "--rename and --drop-label change the labels of an older model. Name it with "
                "--init-from, or change the labels in the file."
            )
        lang = config.get("nlp", {}).get("lang")
        if lang != "en":  # That is spaCy's default, and so leaves the language to the data.
            settings = replace(settings, lang=settings.lang or lang)
        return settings, None
    resumed = load_component(settings.init_from, component_name(config), gpu_id=-1)
    old = resumed.classifier
    lang, multi_label = resumed.nlp.lang, old.multi_label if old.labels else settings.multi_label
    if settings.n_topics not in (None, old.n_topics):
        raise TMNError("With --init-from, the topics are the saved model's. Leave out --n-topics.")
    differs = settings.lang not in (None, lang) or settings.multi_label not in (None, multi_label)
    if differs or settings.embeddings or settings.keep_case:
        raise TMNError(
            "With --init-from, the embeddings, the language and the kind of labels are the saved "
            "model's. Leave out --embeddings, --lang, --keep-case and --multi-label."
        )
    # For a single-label model the rows decide, so that a mismatch gets its own message.
    return replace(settings, lang=lang, multi_label=multi_label or settings.multi_label), resumed


def read_corpus(
    source: Data, settings: TrainOptions, options: ReadOptions, log: Log | None, **keywords: Any
) -> Splits:
    """Call `read_splits` with the options of a training run. By default there is no test split."""
    names = ("dev", "unlabelled", "lang", "multi_label", "ignore_labels", "parent_column")
    keywords["feature_columns"] = settings.feature_columns
    keywords = {"test_size": 0.0} | {name: getattr(settings, name) for name in names} | keywords
    return read_splits(source, options=options, seed=settings.seed or 0, log=log, **keywords)


class Job:
    """Reads a corpus and plans how to train on it. Nothing is trained until `run`.

    Args:
        resumed: The component that `options.init_from` names.
        flags: Further fields of `Recipe`.

    Attributes:
        config: With the plan's steps and batch size.
    """

    def __init__(
        self,
        corpus: Splits,
        options: TrainOptions,
        resumed: TopicMemoryCategorizer | None = None,
        log: Log | None = None,
        **flags: Any,
    ) -> None:
        self.corpus, self._gpu_id, self._log = corpus, options.gpu_id, log or silent
        self.config = make_config(corpus, options, resumed)
        with use_device(-1):
            self._nlp = build_pipeline(self.config)
            settings = read_settings(self._nlp, options, resumed)
        settings = replace(settings, keeps_dev_out=corpus.has_own_dev, **flags)
        settings = add_corpus_facts(settings, corpus)
        self.data, settings = read_dataset(self._read(), settings, self._nlp)
        self.plan = make_plan(self.data, settings)
        apply_plan(self.config, self.plan, options.overrides or {})

    def run(
        self, scratch: Path, taught_on: Sequence[Fingerprints] = ()
    ) -> tuple[Language, dict[str, Any] | None]:
        """Train the calibrated pipeline, and score it on held-out texts if there are any.

        Args:
            scratch: A folder that outlasts the call.
            taught_on: As for `train_and_score`.
        """
        data, plan, log = self.data, self.plan, self._log
        if boilerplate := describe_boilerplate(data):
            log(boilerplate)
        log(plan.describe())
        with _own_random_state(plan.settings.device), use_device(self._gpu_id, self.config):
            if needs_spacy_loop(self._nlp):
                loop = LoopTrainer(self.config, data, plan, self.corpus, scratch, log)
                model, metrics = train_and_score(data, plan, loop, log, taught_on)
                tmn = loop.component
            else:
                tmn = load_component(build_pipeline(self.config, self._nlp.vocab))
                trainer = ArrayTrainer(
                    *add_pretrained(data, plan, tmn.vocab, log),
                    partial(make_optimizer, self.config),
                    partial(_install, tmn),
                    log,
                )
                model, metrics = train_and_score(data, plan, trainer, log, taught_on)
        tmn.vocab.vectors.to_ops(NumpyOps())
        tmn.classifier = model
        _fill_meta(tmn.nlp.meta, model, metrics)
        return tmn.nlp, metrics

    def _read(self) -> Iterator[TrainingRow]:
        corpus, n_unlabelled = self.corpus, 0
        if corpus.n_unlabelled > MAX_UNLABELLED:
            self._log(
                f"Training reads {MAX_UNLABELLED:,} of {corpus.n_unlabelled:,} unlabelled rows"
            )
        for split, is_dev in [(corpus.train, False), (corpus.dev, True)]:
            for row in split:
                n_unlabelled += not row.cats
                if row.cats or (n_unlabelled <= MAX_UNLABELLED and not is_dev):
                    yield TrainingRow(
                        row.text, row.cats, None, is_dev, row.is_synthetic, row.features
                    )


def _install(tmn: TopicMemoryCategorizer, model: Model) -> Model:
    tmn.classifier = model
    return tmn.detach()


def _fill_meta(meta: dict[str, Any], model: Model, metrics: dict[str, Any] | None) -> None:
    """Put the scores where `spacy package` finds them for the model card."""
    if model.head:
        meta["requirements"] = [cast(SentenceEncoder, model.head.encoder).requirement]
    # Those of spaCy's loop may be of another step, or of texts that it has seen.
    performance = meta.get("performance", {}).items()
    meta["performance"] = {key: v for key, v in performance if not key.startswith("cats_")}
    if metrics is None:
        if model.labels:
            meta["notes"] = UNKNOWN_ACCURACY
        return
    low, high = metrics["accuracy_interval"]
    meta["notes"] = describe_scores(metrics)
    meta["performance"].update(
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


def check_output_dir(output_dir: Path, inputs: list[str | Path | None]) -> None:
    """Refuse to replace what an earlier run did not write."""
    if output_dir.exists() and not output_dir.is_dir():
        raise TMNError(f"Cannot write the folder {output_dir}: a file has that name.")
    model, data = output_dir / MODEL, output_dir / DATA
    for path, ours in [(model, (model / "meta.json").is_file()), (data, Corpus.is_corpus(data))]:
        if path.exists() and not ours and (path.is_file() or any(path.iterdir())):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    for path in (output_dir / name for name in _MARKS):
        if path.exists() and not _is_ours(path):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    # A converted folder is only read, even if it is the one that an earlier run wrote.
    for path in (model, data):
        check_output(path, *(file for file in inputs if file and not Corpus.is_corpus(file)))


def publish(
    nlp: Language,
    metrics: dict[str, Any] | None,
    job: Job,
    scratch: Path,
    output_dir: Path,
    converted: Path | None = None,
) -> None:
    """Write the results into `scratch`, and then move them into place, the model last.

    Args:
        converted: The folder that the job's corpus was read from. Without one, it is saved too.
    """
    folder = converted or output_dir / DATA
    nlp.config["paths"].update(
        {split: str(folder / f"{split}.spacy") for split in ("train", "dev")}
    )
    write_pipeline(nlp, scratch / "final", replaces=output_dir / MODEL)
    if not converted:
        job.corpus.save(scratch / DATA)
        copy_other_files(output_dir / DATA, scratch / DATA, ENTRIES)
        replace_path(scratch / DATA, output_dir / DATA)
    copy, previous = output_dir / _CONFIG, output_dir / MODEL / _CONFIG
    # A config.cfg that is not the previous model's is the user's own.
    if not copy.exists() or (previous.exists() and copy.read_bytes() == previous.read_bytes()):
        copy.write_bytes((scratch / "final" / _CONFIG).read_bytes())
    write_json(job.plan.to_dict(), output_dir / _PLAN)
    if metrics is not None:
        write_json(metrics, output_dir / METRICS)
    elif _is_ours(output_dir / METRICS):
        (output_dir / METRICS).unlink()
    replace_path(scratch / "final", output_dir / MODEL)


def _is_ours(path: Path) -> bool:
    return path.is_file() and _MARKS[path.name] in path.read_bytes()
