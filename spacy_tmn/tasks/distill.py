"""From any spaCy text classifier to a fast TMN that imitates it."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..data.atomic import check_output, scratch_dir
from ..data.corpus import Splits
from ..data.languages import blank_pipeline
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.store import Row
from ..display.progress import Log, Progress, silent
from ..errors import TMNError
from ..pipeline.component import TopicMemoryCategorizer, find_components
from ..pipeline.loading import MODEL, device_of, load_on_device
from ..runtime.decisions import Mask
from ..runtime.labels import label_key, match_labels
from ..runtime.reader import Reader, tokenize
from ..runtime.vectors import Floats
from ..training.augmentation import make_variants
from ..training.dataset import Dataset, Kind, TrainingRow
from ..training.labels import LabelColumns
from ..training.settings import TrainOptions, takes_settings
from ..training.targets import QualityTargets
from .classify import options_for
from .train import DATA, Job, check_output_dir, publish, read_corpus, settle_options

_JOINED_SHARE = 0.5
_DROPPED_SHARE = 0.25
"""The share of augmented texts that have another's second half, and of words that they drop."""
NOT_DISTILLED = (
    "lang",
    "teacher",
    "teach",
    "tune_teacher",
    "label_names",
    "ignore_labels",
    "folds",
)
"""The options that the teacher decides, or that would let its soft labels leak into a score."""
_GOLD_SHARE = 0.5
"""How much of a labelled text's target is its label. The rest is the teacher's scores."""


@takes_objects("source", "dev", "unlabelled")
@takes_settings(without=NOT_DISTILLED)
def distill(
    teacher: str | Path | Language,
    source: Data,
    output_dir: str | Path,
    *,
    augment: int = 4,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    **keywords: Any,
) -> Path:
    """Train a student on the teacher's scores, and return `output_dir`/model-best.

    The student has the teacher's language and targets. Its soft labels are kept in
    `output_dir`/training-data, on which `train` can make another without the teacher.

    Args:
        teacher: A pipeline that sets `doc.cats` for the labels of `source`.
        augment: How many augmented texts to add for each real one.

    The other arguments are those of `train`.
    """
    train_options = TrainOptions(**keywords)
    output_dir, gpu_id = Path(output_dir), train_options.gpu_id
    check_output_dir(output_dir, [source, train_options.dev, train_options.unlabelled])
    if augment < 0:
        raise TMNError(f"--augment must be 0 or more, not {augment}.")
    nlp = load_on_device(teacher, gpu_id)
    check_output(output_dir / MODEL, nlp.path)
    check_output(output_dir / DATA, source)
    tmns = find_components(nlp)
    settings = replace(train_options, lang=nlp.lang, teach=False)
    settings, resumed = settle_options(settings)
    options = options_for(resumed and resumed.classifier, options)
    inherited = [name for tmn in tmns for name in tmn.classifier.feature_columns]
    options = replace(options, usual_features=(*options.usual_features, *inherited))
    corpus = read_corpus(source, settings, options, log, min_labels=0 if resumed else 2)
    settings = replace(settings, **vars(_inherit_targets(settings, tmns, corpus.labels)))
    with device_of(teacher, nlp, gpu_id):
        soft = add_soft_labels(PipelineTeacher(nlp, log or silent), corpus, augment)
    job = Job(soft, settings, resumed, log, may_fold=False)
    with scratch_dir(output_dir / MODEL) as scratch:
        student, metrics = job.run(scratch, [tmn.classifier.trained_on for tmn in tmns])
        publish(student, metrics, job, scratch, output_dir)
    return output_dir / MODEL


def _inherit_targets(
    settings: TrainOptions, teachers: list[TopicMemoryCategorizer], labels: list[str]
) -> QualityTargets:
    """Add the teacher's targets for the student's `labels` to those that were asked for."""
    asked = QualityTargets.of(settings)
    if not teachers:
        return asked
    taught = teachers[0].calibration
    keys = set(map(label_key, labels))
    recall, label_precision = (
        {label: share for label, share in shares.items() if label_key(label) in keys}
        for shares in (taught.recall, taught.label_precision)
    )
    precision = taught.precision if asked.precision is None else asked.precision
    return QualityTargets(
        precision, {**recall, **asked.recall}, {**label_precision, **asked.label_precision}
    )


@dataclass(frozen=True)
class PipelineTeacher:
    """A trained spaCy pipeline that gives soft labels."""

    nlp: Language
    log: Log

    def soft_labels(self, data: Dataset, rows: Mask) -> Floats:
        # A transformer wastes less on padding if its texts are of like length.
        order = sorted(np.flatnonzero(rows), key=lambda row: len(data.texts[row]))
        self.log(f"The teacher is scoring {len(order):,} texts")
        soft, progress = np.full_like(data.gold, np.nan), Progress(len(order))
        docs = self.nlp.pipe(tokenize(self.nlp.make_doc, data.texts[row]) for row in order)
        names: dict[str, str] = {}
        for done, (row, doc) in enumerate(zip(order, docs, strict=True), 1):
            names = names or match_labels(data.labels, doc.cats)
            if missing := [label for label in data.labels if names[label] not in doc.cats]:
                raise TMNError(
                    f"The teacher gives no score for the labels {missing}, only for "
                    f"{list(doc.cats)}. It must be a text classifier that was trained with the "
                    "labels of this data."
                )
            soft[row] = [doc.cats[name] for name in names.values()]
            if progress.is_due():
                self.log(f"  {done:,} done, {progress.time_left(done)}")
        if data.multi_label:
            return soft
        soft = soft.clip(min=np.finfo(np.float32).tiny)
        return soft / soft.sum(1, keepdims=True)


def add_soft_labels(teacher: PipelineTeacher, corpus: Splits, n_copies: int) -> Splits:
    """Make a corpus with the same dev, in whose train every text has soft `cats`.

    Args:
        n_copies: How many augmented texts to add for each real one.
    """
    nlp = blank_pipeline(corpus.lang)
    columns = LabelColumns(corpus.labels, multi_label=corpus.multi_label)
    given = (TrainingRow(row.text, row.cats, features=row.features) for row in corpus.train)
    reader = Reader(corpus.lang, keep_case=True, own_tokens=False, tokenizer=nlp.tokenizer)
    data = Dataset.read(given, columns, reader)
    rows = np.flatnonzero(data.is_given)
    words, _ = make_variants(
        data, rows, n_copies * len(rows), _drop_words, joined_share=_JOINED_SHARE, longest=None
    )
    data = data.add(Kind.SYNTHETIC, words)
    scores = teacher.soft_labels(data, np.ones(len(data), bool))
    targets = np.where(
        np.isnan(data.gold), scores, scores + _GOLD_SHARE * (data.gold - scores)
    ).clip(0, 1)

    train = [
        Row(text, dict(zip(data.labels, target.tolist(), strict=True)), not is_real, features)
        for text, target, is_real, features in zip(
            data.texts, targets, data.is_real, [*data.features, *[{}] * len(words)], strict=True
        )
    ]
    return replace(corpus, train=train, test=[], n_labelled=len(train), n_unlabelled=0)


def _drop_words(words: list[str], rng: random.Random) -> list[str]:
    return [word for word in words if rng.random() >= _DROPPED_SHARE]
