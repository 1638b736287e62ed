"""From any spaCy text classifier to a fast TMN that imitates it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..atomic import check_output, replace_path, scratch_dir
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError
from ..pipeline.loading import load_pipeline
from ..training.distillation import write_soft_labels
from ..training.loop import use_gpu
from .train import DATA, MODEL, check_output_dir, prepare_corpus, train


def distill(
    teacher: str | Path | Language,
    source: str | Path,
    output_dir: str | Path,
    *,
    dev: str | Path | None = None,
    unlabelled: str | Path | None = None,
    augment: int = 4,
    embeddings: str | Path | None = None,
    multi_label: bool | None = None,
    config: str | Path = "default",
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> Path:
    """Train a student on the teacher's scores, and return `output_dir`/model-best.

    The student has the teacher's language. Its soft labels are kept in
    `output_dir`/training-data, on which `train` can make another without the teacher.

    Args:
        teacher: A pipeline that sets `doc.cats` for the labels of `source`.
        augment: How many made-up texts to add for each real one.

    The other arguments are those of `train`.
    """
    output_dir = Path(output_dir)
    check_output_dir(output_dir, [source, dev, unlabelled])
    if augment < 0:
        raise TMNError(f"--augment must be 0 or more, not {augment}.")
    use_gpu(gpu_id)
    nlp = load_pipeline(teacher)
    check_output(output_dir / MODEL, nlp.path)
    check_output(output_dir / DATA, source)
    with scratch_dir(output_dir / DATA) as scratch:
        corpus = prepare_corpus(
            source,
            scratch / "corpus",
            dev=dev,
            unlabelled=unlabelled,
            lang=nlp.lang,
            multi_label=multi_label,
            options=options,
            seed=seed or 0,
            log=log,
        )
        if log:
            n_texts = (corpus.n_labelled + corpus.n_unlabelled) * (1 + augment)
            log(f"The teacher is scoring {n_texts:,} texts")
        soft = write_soft_labels(nlp, corpus, scratch / DATA, n_copies=augment, seed=seed or 0)
        replace_path(soft.folder, output_dir / DATA)
    return train(
        output_dir / DATA,
        output_dir,
        embeddings=embeddings,
        config=config,
        steps=steps,
        overrides=overrides,
        seed=seed,
        gpu_id=gpu_id,
        log=log,
    )
