"""From a file to a trained, calibrated pipeline."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..atomic import check_output, replace_path, scratch_dir
from ..data.corpus.folder import Corpus
from ..data.datasets.public import PUBLIC_SETS
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError, warn
from ..pipeline.component import find_component
from ..pipeline.loading import FACTORIES, load_pipeline
from ..training.config import component_name, make_config, read_config
from ..training.loop import run_training, use_gpu
from .calibrate import calibrate, check_precision
from .convert import convert

MODEL = "model-best"
DATA = "training-data"
_CONFIG = "config.cfg"


def train(
    source: str | Path,
    output_dir: str | Path,
    *,
    dev: str | Path | None = None,
    unlabelled: str | Path | None = None,
    lang: str | None = None,
    embeddings: str | Path | None = None,
    multi_label: bool | None = None,
    config: str | Path = "default",
    init_from: str | Path | None = None,
    phrases: bool = False,
    class_weights: bool = False,
    precision: float | None = None,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> Path:
    """Train through spaCy's loop, and return the path of `output_dir`/model-best.

    Nothing in `output_dir` changes unless the whole run succeeds.

    Args:
        source: A labelled file, a public data set's name, or a folder made by `convert`.
        dev: A file to choose and calibrate the model on, in place of 16% of `source`.
        unlabelled: A file of further texts, for the topics and for self-training.
        embeddings: See docs/api.md. By default the config's.
        config: A config file, used as it stands, or the name of a shipped config,
            whose batch size and steps are scaled to the data.
        init_from: A saved pipeline to go on from, with its language and architecture.
        phrases: Let pairs such as "super bowl" be topic words.
        class_weights: Weigh each label by the inverse of its frequency.
        precision: Abstain so that this share of the labels given on dev is right.
        overrides: Config values by dotted key, such as {"training.dropout": 0.3}.
        log: Called with messages. Without it, the training log is not printed either.
    """
    output_dir = Path(output_dir)
    check_output_dir(output_dir, [source, dev, unlabelled])
    check_precision(precision)
    use_gpu(gpu_id)
    base = read_config(config)
    old = None if init_from is None else load_pipeline(init_from)
    if old is not None:
        lang, multi_label = _inherit(old, lang, multi_label, embeddings)
    elif Path(config).is_file() and not Corpus.is_corpus(source) and source not in PUBLIC_SETS:
        lang = lang or base.get("nlp", {}).get("lang")
    name = component_name(base)
    if base["components"][name]["factory"] == FACTORIES[1]:
        multi_label = True
    initialize = {"embeddings": embeddings, "init_from": init_from}
    settings: dict[str, Any] = {key: str(value) for key, value in initialize.items() if value}
    if phrases:
        settings["phrases"] = True
    weights = {f"components.{name}.class_weights": "balanced"} if class_weights else {}

    with scratch_dir(output_dir / MODEL) as scratch:
        corpus = prepare_corpus(
            source,
            scratch / DATA,
            dev=dev,
            unlabelled=unlabelled,
            lang=lang,
            multi_label=multi_label,
            options=options,
            seed=seed or 0,
            min_labels=2 if old is None else 1,
            log=log,
        )
        filled = make_config(
            config,
            corpus,
            seed=seed,
            steps=steps,
            initialize=settings,
            resumed=old,
            overrides=weights | dict(overrides or {}),
        )
        nlp = load_pipeline(run_training(filled, scratch, gpu_id=gpu_id, quiet=log is None))
        if corpus.n_dev:
            calibrate(nlp, corpus.dev, precision=precision, log=log)
        elif precision:
            warn("There is no dev, so --precision has no effect. Add rows, or give --dev.")
        _publish(nlp, scratch, output_dir)
    return output_dir / MODEL


def check_output_dir(output_dir: Path, inputs: list[str | Path | None]) -> None:
    """Refuse to replace what an earlier run did not write."""
    if output_dir.exists() and not output_dir.is_dir():
        raise TMNError(f"Cannot write the folder {output_dir}: a file has that name.")
    model, data = output_dir / MODEL, output_dir / DATA
    for path, ours in [(model, (model / "meta.json").is_file()), (data, Corpus.is_corpus(data))]:
        if path.exists() and not ours and (path.is_file() or any(path.iterdir())):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    # A converted folder is only read, even if it is the one that an earlier run wrote.
    for path in (model, data):
        check_output(path, *(file for file in inputs if file and not Corpus.is_corpus(file)))


def _inherit(
    old: Language, lang: str | None, multi_label: bool | None, embeddings: str | Path | None
) -> tuple[str | None, bool]:
    saved = (old.lang, find_component(old).multi_label)
    if embeddings or lang not in (None, saved[0]) or multi_label not in (None, saved[1]):
        raise TMNError(
            "With --init-from, the embeddings, the language and whether texts have several labels "
            "are the saved model's. Leave out --embeddings, --lang and --multi-label."
        )
    return saved


def prepare_corpus(source: str | Path, folder: Path, **settings: Any) -> Corpus:
    """Open a converted folder, or `convert` a file into `folder`, keeping no rows for test."""
    if not Corpus.is_corpus(source):
        return convert(source, folder, test_size=0.0, **settings)
    corpus = Corpus.open(source)
    fixed = {
        "dev": None,
        "unlabelled": None,
        "lang": corpus.lang,
        "multi_label": corpus.multi_label,
    }
    if any(settings.get(key) not in (None, value) for key, value in fixed.items()):
        raise TMNError(
            f"{source} is already converted (language {corpus.lang}, multi-label: "
            f"{corpus.multi_label}). Give --dev, --unlabelled, --lang and --multi-label to "
            "`spacy-tmn convert`, or train on the original file."
        )
    return corpus


def _publish(nlp: Language, scratch: Path, output_dir: Path) -> None:
    """Move the run's results into place, the model last."""
    has_data = (scratch / DATA).exists()
    if has_data:
        splits = {split: str(output_dir / DATA / f"{split}.spacy") for split in ("train", "dev")}
        nlp.config["paths"].update(splits)
    nlp.to_disk(scratch / "final")
    if has_data:
        replace_path(scratch / DATA, output_dir / DATA)
    copy, previous = output_dir / _CONFIG, output_dir / MODEL / _CONFIG
    # A config.cfg that is not the previous model's is the user's own.
    if not copy.exists() or (previous.exists() and copy.read_bytes() == previous.read_bytes()):
        copy.write_bytes((scratch / "final" / _CONFIG).read_bytes())
    replace_path(scratch / "final", output_dir / MODEL)
