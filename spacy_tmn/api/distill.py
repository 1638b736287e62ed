"""From any spaCy text classifier to a fast TMN that imitates it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language

from ..atomic import check_output, scratch_dir
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError
from ..model.sentence_encoder import share_encoders
from ..pipeline.component import TopicMemoryCategorizer
from ..pipeline.loading import MODEL, device_of, load_on_device
from ..training.distillation import write_soft_labels
from ..training.fitting import fit_student
from ..training.options import TrainOptions, takes_train_options
from ..training.output import DATA, check_output_dir, publish
from ..training.run import Trainer
from .objects import Data, takes_objects
from .train import prepare_corpus, score_topics_on, settle_options

NOT_DISTILLED = ("lang", "teacher", "label_names", "ignore_labels", "folds")
"""The options that the teacher decides, or that would let its soft labels leak into a score."""


@takes_objects("source", "dev", "unlabelled")
@takes_train_options(without=NOT_DISTILLED)
def distill(
    teacher: str | Path | Language,
    source: Data,
    output_dir: str | Path,
    *,
    augment: int = 4,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    train_options: TrainOptions,
) -> Path:
    """Train a student on the teacher's scores, and return `output_dir`/model-best.

    The student has the teacher's language and precision target. Its soft labels are kept in
    `output_dir`/training-data, on which `train` can make another without the teacher.

    Args:
        teacher: A pipeline that sets `doc.cats` for the labels of `source`.
        augment: How many made-up texts to add for each real one.

    The other arguments are those of `train`.
    """
    output_dir, gpu_id = Path(output_dir), train_options.gpu_id
    check_output_dir(output_dir, [source, train_options.dev, train_options.unlabelled])
    if augment < 0:
        raise TMNError(f"--augment must be 0 or more, not {augment}.")
    nlp = load_on_device(teacher, gpu_id)
    check_output(output_dir / MODEL, nlp.path)
    check_output(output_dir / DATA, source)
    tmns = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, TopicMemoryCategorizer)]
    target = train_options.precision or next((tmn.calibration.precision for tmn in tmns), None)
    settings = replace(train_options, lang=nlp.lang, teacher="none", precision=target)
    settings, resumed = settle_options(source, settings)
    with scratch_dir(output_dir / MODEL) as scratch:
        corpus = prepare_corpus(
            source, scratch / "corpus", settings, options, log, may_lack_labels=bool(resumed)
        )
        if log:
            n_texts = (corpus.n_labelled + corpus.n_unlabelled) * (1 + augment)
            log(f"The teacher is scoring {n_texts:,} texts")
        with device_of(teacher, nlp, gpu_id):
            soft = write_soft_labels(
                nlp, corpus, scratch / DATA, n_copies=augment, seed=settings.seed or 0
            )
        with share_encoders(log):
            student, metrics = fit_student(Trainer(soft, scratch, settings, resumed), tmns, log)
        metrics = metrics and metrics | {"topics": score_topics_on(student, corpus)}
        publish(student, metrics, soft, scratch, output_dir)
    return output_dir / MODEL
