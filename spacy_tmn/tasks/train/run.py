"""From a file to a trained, calibrated pipeline."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language

from ...data.atomic import scratch_dir
from ...data.corpus import Corpus
from ...data.labels import read_label_names, read_label_shares
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.public import PUBLIC_SETS
from ...errors import TMNError
from ...pipeline.component import find_component
from ...pipeline.loading import FACTORIES, MODEL, load_on_device, use_device
from ...runtime.state import STATE_FILE
from ..classify import options_for
from ..convert import convert
from .config import component_name, read_config
from .job import Job
from .options import TrainOptions, takes_train_options
from .output import DATA, check_output_dir, publish


@takes_objects("source", "dev", "unlabelled", "label_names", "stop_words")
@takes_train_options()
def train(
    source: Data,
    output_dir: str | Path,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    train_options: TrainOptions,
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
    output_dir = Path(output_dir)
    check_output_dir(
        output_dir, [source, train_options.dev, train_options.unlabelled, train_options.label_names]
    )
    with use_device(train_options.gpu_id), scratch_dir(output_dir / MODEL) as scratch:
        settings, resumed = settle_options(source, train_options)
        options = options_for(resumed, options)
        corpus = prepare_corpus(
            source, scratch / DATA, settings, options, log, may_lack_labels=True
        )
        _check_labels(corpus, source, settings)
        _keep_classifier(corpus, source, settings, output_dir / MODEL)
        job = Job(corpus, settings, resumed, log, keeps_dev_out=has_own_dev(source, settings))
        nlp, metrics = job.run(scratch)
        publish(nlp, metrics, job, scratch, output_dir)
    return output_dir / MODEL


def has_own_dev(source: str | Path, settings: TrainOptions) -> bool:
    """Whether the user has set dev aside, or it is a split of ours that can be learned from."""
    return settings.dev is not None or Corpus.is_corpus(source) or source in PUBLIC_SETS


def _check_labels(corpus: Corpus, source: str | Path, settings: TrainOptions) -> None:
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
    corpus: Corpus, source: str | Path, settings: TrainOptions, model: Path
) -> None:
    """A sheet that nobody has filled in must not turn a classifier into a topic model."""
    if corpus.labels or settings.label_names or settings.init_from or settings.ignore_labels:
        return
    states = (path.read_bytes() for path in model.glob(f"*/{STATE_FILE}"))
    if any(b'"labels": []' not in state for state in states):
        raise TMNError(
            f"{source} has no labels, so a model with only topics would replace the classifier in "
            f"{model}. Fill in the labels, choose another folder, or confirm with --ignore-labels."
        )


def settle_options(
    source: str | Path, settings: TrainOptions
) -> tuple[TrainOptions, Language | None]:
    """Fill in what the config or the model to go on from decides, and load that model."""
    config = read_config(settings.config)
    if settings.label_names:
        read_label_names(settings.label_names)  # So that a mistake in it shows at once.
        read_label_shares(settings.label_names)
    if config["components"][component_name(config)]["factory"] == FACTORIES[1]:
        settings = replace(settings, multi_label=True)
    if settings.init_from is None:
        has_language = Corpus.is_corpus(source) or source in PUBLIC_SETS
        if not has_language:
            settings = replace(settings, lang=settings.lang or config.get("nlp", {}).get("lang"))
        return settings, None
    resumed = load_on_device(settings.init_from, -1)
    old = find_component(resumed)
    lang, multi_label = resumed.lang, old.multi_label if old.labels else settings.multi_label
    if settings.n_topics not in (None, old.classifier.network.sizes.n_topics):
        raise TMNError("With --init-from, the topics are the saved model's. Leave out --n-topics.")
    settings = replace(settings, precision=settings.precision or old.calibration.precision)
    differs = settings.lang not in (None, lang) or settings.multi_label not in (None, multi_label)
    if differs or settings.embeddings or settings.keep_case:
        raise TMNError(
            "With --init-from, the embeddings, the language and the kind of labels are the saved "
            "model's. Leave out --embeddings, --lang, --keep-case and --multi-label."
        )
    # For a single-label model the rows decide, so that a mismatch gets its own message.
    return replace(settings, lang=lang, multi_label=multi_label or settings.multi_label), resumed


def prepare_corpus(
    source: str | Path,
    folder: Path,
    settings: TrainOptions,
    options: ReadOptions,
    log: Callable[[str], None] | None,
    *,
    test_size: float = 0.0,
    may_lack_labels: bool = False,
) -> Corpus:
    """Open a converted folder, or else `convert` the `source` into `folder`."""
    if not Corpus.is_corpus(source):
        return convert(
            source,
            folder,
            dev=settings.dev,
            unlabelled=settings.unlabelled,
            lang=settings.lang,
            multi_label=settings.multi_label,
            options=options,
            test_size=test_size,
            seed=settings.seed or 0,
            min_labels=0 if may_lack_labels else 2,
            ignore_labels=settings.ignore_labels,
            parent_column=settings.parent_column,
            log=log,
        )
    corpus = Corpus.open(source)
    if (
        settings.dev
        or settings.unlabelled
        or (settings.ignore_labels and corpus.labels)
        or (settings.parent_column and not corpus.parents)
        or settings.lang not in (None, corpus.lang)
        or settings.multi_label not in (None, corpus.multi_label)
    ):
        raise TMNError(
            f"{source} is already converted (language {corpus.lang}, multi-label: "
            f"{corpus.multi_label}). Give --dev, --unlabelled, --lang, --multi-label and "
            "--parent-column to `spacy-tmn convert`, or give the original file."
        )
    return corpus
