"""From any spaCy text classifier to a fast TMN that imitates it."""

import random
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language
from spacy.tokens import DocBin
from spacy.util import minibatch

from ..data.atomic import check_output, scratch_dir
from ..data.corpus.folder import Corpus
from ..data.corpus.languages import blank_pipeline
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.readers.docbin import read_docs
from ..errors import TMNError
from ..model.sentence_encoder import share_encoders
from ..pipeline.component import TopicMemoryCategorizer
from ..pipeline.loading import MODEL, device_of, load_on_device
from ..pipeline.predictor import make_docs
from ..pipeline.targets import SYNTHETIC
from ..runtime.tokens import tokenize
from ..training.teacher.augmentation import augment
from .train.fitting import fit_student
from .train.options import TrainOptions, takes_train_options
from .train.output import DATA, check_output_dir, publish
from .train.run import prepare_corpus, score_topics_on, settle_options
from .train.trainer import Trainer

NOT_DISTILLED = ("lang", "teacher", "label_names", "ignore_labels", "folds")
"""The options that the teacher decides, or that would let its soft labels leak into a score."""
_SHARD_SIZE = 20_000
_GOLD_SHARE = 0.5
"""How much of a labelled text's target is its label. The rest is the teacher's scores."""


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


def write_soft_labels(
    teacher: Language, corpus: Corpus, folder: Path, *, n_copies: int, seed: int
) -> Corpus:
    """Write a corpus with the same dev, in whose train every text has soft `cats`."""
    nlp = blank_pipeline(corpus.lang)
    docs = list(read_docs(corpus.train, nlp.vocab))
    tokens = [[token.text_with_ws for token in doc] for doc in docs if len(doc)]
    made_up = list(augment(tokens, n_copies, random.Random(seed)))
    texts = [doc.text for doc in docs] + made_up
    soft = replace(corpus, folder=folder, n_labelled=len(texts), n_unlabelled=0, n_test=0)
    soft.train.mkdir(parents=True)
    n_tokens = 0
    for number, shard in enumerate(minibatch(range(len(texts)), _SHARD_SIZE)):
        # A transformer wastes less on padding if its texts are of like length.
        shard.sort(key=lambda index: len(texts[index]))
        saved = DocBin(attrs=["ORTH"], store_user_data=True)
        for index, scored in zip(
            shard, teacher.pipe(make_docs(teacher, (texts[i] for i in shard))), strict=True
        ):
            doc = tokenize(nlp.make_doc, texts[index])
            gold = docs[index].cats if index < len(docs) else {}
            doc.cats = _targets(scored.cats, gold, corpus)
            if index >= len(docs):
                doc.user_data[SYNTHETIC] = True
            saved.add(doc)
            n_tokens += len(doc)
        saved.to_disk(soft.train / f"{number:06}.spacy")
    (shutil.copytree if corpus.dev.is_dir() else shutil.copyfile)(corpus.dev, soft.dev)
    soft = replace(soft, n_tokens=n_tokens)
    soft.save()
    return soft


def _targets(scores: dict[str, float], gold: dict[str, float], corpus: Corpus) -> dict[str, float]:
    if missing := [label for label in corpus.labels if label not in scores]:
        raise TMNError(
            f"The teacher gives no score for the labels {missing}, only for {list(scores)}. It "
            "must be a text classifier that was trained with the labels of this data."
        )
    total = 1.0 if corpus.multi_label else sum(scores[label] for label in corpus.labels)
    targets = {}
    for label in corpus.labels:
        score = scores[label] / total if total else 1 / len(corpus.labels)
        absent = 0.0 if gold and not corpus.multi_label else score
        targets[label] = min(1.0, score + _GOLD_SHARE * (gold.get(label, absent) - score))
    return targets
