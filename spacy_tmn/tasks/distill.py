"""From any spaCy text classifier to a fast TMN that imitates it."""

import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import DocBin
from spacy.util import minibatch

from ..data.atomic import check_output, scratch_dir
from ..data.corpus import Corpus
from ..data.formats import read_docs
from ..data.languages import blank_pipeline
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.progress import Log, Progress, silent
from ..errors import TMNError
from ..pipeline.component import find_components
from ..pipeline.loading import MODEL, device_of, load_on_device
from ..runtime.decisions import Mask
from ..runtime.labels import match_labels
from ..runtime.reader import Reader, tokenize
from ..runtime.vectors import Floats
from ..training.augmentation import make_up
from ..training.dataset import SYNTHETIC, Dataset, Kind, TrainingRow
from ..training.labels import LabelColumns
from ..training.settings import TrainOptions, takes_settings
from .classify import options_for
from .train import DATA, Job, check_output_dir, has_own_dev, prepare_corpus, publish, settle_options

_JOINED_SHARE = 0.5
_DROPPED_SHARE = 0.25
"""The share of made-up texts that have another's second half, and of words that they drop."""
NOT_DISTILLED = ("lang", "teacher", "tune_teacher", "label_names", "ignore_labels", "folds")
"""The options that the teacher decides, or that would let its soft labels leak into a score."""
_SHARD_SIZE = 20_000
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

    The student has the teacher's language and precision target. Its soft labels are kept in
    `output_dir`/training-data, on which `train` can make another without the teacher.

    Args:
        teacher: A pipeline that sets `doc.cats` for the labels of `source`.
        augment: How many made-up texts to add for each real one.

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
    target = train_options.precision or next((tmn.calibration.precision for tmn in tmns), None)
    settings = replace(train_options, lang=nlp.lang, teacher="none", precision=target)
    settings, resumed = settle_options(source, settings)
    with scratch_dir(output_dir / MODEL) as scratch:
        corpus = prepare_corpus(
            source,
            scratch / "corpus",
            settings,
            options_for(resumed and resumed.classifier, options),
            log,
            may_lack_labels=bool(resumed),
        )
        with device_of(teacher, nlp, gpu_id):
            soft = write_soft_labels(
                PipelineTeacher(nlp, log or silent), corpus, scratch / DATA, augment
            )
        job = Job(
            soft,
            settings,
            resumed,
            log,
            keeps_dev_out=has_own_dev(source, settings),
            may_fold=False,
        )
        student, metrics = job.run(scratch, [tmn.classifier.trained_on for tmn in tmns])
        publish(student, metrics, job, scratch, output_dir)
    return output_dir / MODEL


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


def write_soft_labels(
    teacher: PipelineTeacher, corpus: Corpus, folder: Path, n_copies: int
) -> Corpus:
    """Write a corpus with the same dev, in whose train every text has soft `cats`.

    Args:
        n_copies: How many made-up texts to add for each real one.
    """
    nlp = blank_pipeline(corpus.lang)
    columns = LabelColumns(corpus.labels, multi_label=corpus.multi_label)
    given = (TrainingRow(doc.text, doc.cats, doc) for doc in read_docs(corpus.train, nlp.vocab))
    reader = Reader(corpus.lang, keep_case=True, own_tokens=False, tokenizer=nlp.tokenizer)
    data = Dataset.read(given, columns, reader)
    rows = np.flatnonzero(data.is_given)
    words, _ = make_up(
        data, rows, n_copies * len(rows), _drop_words, joined_share=_JOINED_SHARE, longest=None
    )
    data = data.add(Kind.SYNTHETIC, words)
    scores = teacher.soft_labels(data, np.ones(len(data), bool))
    targets = np.where(
        np.isnan(data.gold), scores, scores + _GOLD_SHARE * (data.gold - scores)
    ).clip(0, 1)

    soft = replace(corpus, folder=folder, n_labelled=len(data), n_unlabelled=0, n_test=0)
    soft.train.mkdir(parents=True)
    for number, shard in enumerate(minibatch(range(len(data)), _SHARD_SIZE)):
        saved = DocBin(attrs=["ORTH"], store_user_data=True)
        for row in shard:
            doc = tokenize(nlp.make_doc, data.texts[row])
            doc.cats = dict(zip(data.labels, targets[row].tolist(), strict=True))
            doc.user_data = {} if data.is_real[row] else {SYNTHETIC: True}
            saved.add(doc)
        saved.to_disk(soft.train / f"{number:06}.spacy")
    (shutil.copytree if corpus.dev.is_dir() else shutil.copyfile)(corpus.dev, soft.dev)
    soft = replace(soft, n_tokens=len(data.corpus.tokens))
    soft.save()
    return soft


def _drop_words(words: list[str], rng: random.Random) -> list[str]:
    return [word for word in words if rng.random() >= _DROPPED_SHARE]
