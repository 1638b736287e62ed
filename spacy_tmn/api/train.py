"""From a file to a trained, calibrated pipeline."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language

from ..atomic import scratch_dir
from ..data.corpus.folder import Corpus
from ..data.datasets.public import PUBLIC_SETS
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError, warn
from ..model.device import use_device
from ..pipeline.component import find_component
from ..pipeline.loading import FACTORIES, MODEL, load_on_device, load_pipeline
from ..training.config import component_name, make_config, read_config
from ..training.loop import run_training
from ..training.options import TrainOptions, takes_train_options
from ..training.output import DATA, check_output_dir, publish
from .calibrate import calibrate
from .convert import convert


@takes_train_options()
def train(
    source: str | Path,
    output_dir: str | Path,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    train_options: TrainOptions,
) -> Path:
    """Train through spaCy's loop, and return the path of `output_dir`/model-best.

    Nothing in `output_dir` changes unless the whole run succeeds.

    Args:
        source: A labelled file, a public data set's name, or a folder made by `convert`.
        output_dir: Where the pipeline, its config and the converted data go.
        options: How to read the files.
        log: Called with messages. Without it, the training log is not printed either.

    The other keywords are the fields of `TrainOptions`.
    """
    output_dir = Path(output_dir)
    check_output_dir(output_dir, [source, train_options.dev, train_options.unlabelled])
    with use_device(train_options.gpu_id), scratch_dir(output_dir / MODEL) as scratch:
        settings, resumed = settle_options(source, train_options)
        corpus = prepare_corpus(source, scratch / DATA, settings, options, log)
        publish(train_on_corpus(corpus, scratch, settings, resumed, log), scratch, output_dir)
    return output_dir / MODEL


def settle_options(
    source: str | Path, settings: TrainOptions
) -> tuple[TrainOptions, Language | None]:
    """Fill in what the config or the model to go on from decides, and load that model."""
    config = read_config(settings.config)
    if config["components"][component_name(config)]["factory"] == FACTORIES[1]:
        settings = replace(settings, multi_label=True)
    if settings.init_from is None:
        has_language = Corpus.is_corpus(source) or source in PUBLIC_SETS
        if Path(settings.config).is_file() and not has_language:
            settings = replace(settings, lang=settings.lang or config.get("nlp", {}).get("lang"))
        return settings, None
    resumed = load_on_device(settings.init_from, -1)
    lang, multi_label = resumed.lang, find_component(resumed).multi_label
    differs = settings.lang not in (None, lang) or settings.multi_label not in (None, multi_label)
    if differs or settings.embeddings or settings.keep_case:
        raise TMNError(
            "With --init-from, the embeddings, the language and the kind of labels are the saved "
            "model's. Leave out --embeddings, --lang, --keep-case and --multi-label."
        )
    return replace(settings, lang=lang, multi_label=multi_label), resumed


def prepare_corpus(
    source: str | Path,
    folder: Path,
    settings: TrainOptions,
    options: ReadOptions,
    log: Callable[[str], None] | None,
    *,
    test_size: float = 0.0,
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
            min_labels=2 if settings.init_from is None else 1,
            log=log,
        )
    corpus = Corpus.open(source)
    if (
        settings.dev
        or settings.unlabelled
        or settings.lang not in (None, corpus.lang)
        or settings.multi_label not in (None, corpus.multi_label)
    ):
        raise TMNError(
            f"{source} is already converted (language {corpus.lang}, multi-label: "
            f"{corpus.multi_label}). Give --dev, --unlabelled, --lang and --multi-label to "
            "`spacy-tmn convert`, or give the original file."
        )
    return corpus


def train_on_corpus(
    corpus: Corpus,
    scratch: Path,
    settings: TrainOptions,
    resumed: Language | None = None,
    log: Callable[[str], None] | None = None,
) -> Language:
    """Train in the folder `scratch`, and return the best pipeline, calibrated on dev."""
    config = make_config(corpus, settings, resumed)
    with use_device(settings.gpu_id, config):
        nlp = load_pipeline(run_training(config, scratch, quiet=log is None))
        if corpus.n_dev:
            calibrate(nlp, corpus.dev, precision=settings.precision, log=log)
        elif settings.precision:
            warn("There is no dev, so --precision has no effect. Add rows, or give --dev.")
    return nlp
