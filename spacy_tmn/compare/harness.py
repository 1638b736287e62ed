"""TMN against the baselines, on one split of any data."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.atomic import atomic_file, check_output, scratch_dir, write_json, write_text
from ..data.corpus import Corpus
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError, warn
from ..pipeline.loading import use_device
from ..tasks.convert import TEST_SIZE
from ..tasks.train import read_corpus
from ..training.settings import TrainOptions, takes_settings
from .plot import plot
from .results import Results
from .runner import run_systems
from .summary import score_results
from .systems import select
from .tables import comparison_tables
from .task import Task

NOT_COMPARED = (
    "config",
    "init_from",
    "precision",
    "overrides",
    "label_names",
    "ignore_labels",
    "n_topics",
    "folds",
)
"""The options that each system sets for itself."""


@takes_objects("source", "dev", "unlabelled")
@takes_settings(without=NOT_COMPARED)
def compare_systems(
    source: Data,
    output_dir: str | Path,
    *,
    systems: str | Iterable[str] = "default",
    dev_only: bool = False,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train and score systems, and write comparison.json, .md and .png in `output_dir`.

    Returns what comparison.json holds. Its "systems" are all those that `output_dir` has
    for this data and these settings, and "failures" says why any of this run's are missing.

    Args:
        source: A labelled file, a public data set's name, or a folder made by `convert`.
        systems: Names of systems and groups. See docs/compare.md.
        dev_only: Score on dev, and never read the test split.
        options: How to read the files.
        log: Called with messages.

    The other keywords are fields of `TrainOptions`, for the neural systems. The split is
    the same for every seed.
    """
    train_options = TrainOptions(**settings)
    names, output_dir = select(systems), Path(output_dir)
    stem = output_dir / ("comparison-dev" if dev_only else "comparison")
    check_output(stem.with_suffix(".json"), source)
    with use_device(train_options.gpu_id), scratch_dir(stem) as scratch:
        task = Task(
            open_corpus(source, scratch, train_options, options, log), scratch, train_options
        )
        corpus = task.corpus
        split = task.dev if dev_only else task.test
        results = Results(output_dir / "results", task, split)
        failures = run_systems(names, task, split, results, log or (lambda message: None))
        report = {
            "source": str(source),
            "split": "dev" if dev_only else "test",
            "n_train": len(task.train.docs),
            "n_texts": len(split.docs),
            "labels": corpus.labels,
            "multi_label": corpus.multi_label,
            "settings": {
                "seed": task.seed,
                "steps": train_options.steps,
                "embeddings": task.embeddings,
                "gpu_id": train_options.gpu_id,
            },
            "systems": score_results(results.all(), split, corpus.labels),
            "failures": failures,
        }
    if report["systems"]:
        _write(report, stem)
    return report


def open_corpus(
    source: str | Path,
    scratch: Path,
    settings: TrainOptions,
    options: ReadOptions,
    log: Callable[[str], None] | None,
) -> Corpus:
    """A converted folder as it is, or anything else converted into `scratch` with a test split."""
    unseeded = replace(settings, seed=0)
    splits = read_corpus(source, unseeded, options, log, test_size=TEST_SIZE)
    return Corpus.open(source) if Corpus.is_corpus(source) else splits.save(scratch / "corpus")


def _write(report: dict[str, Any], stem: Path) -> None:
    write_json(report, stem.with_suffix(".json"))
    write_text("\n".join(t.markdown() for t in comparison_tables(report)), stem.with_suffix(".md"))
    try:
        with atomic_file(stem.with_suffix(".png")) as path:
            plot(report, path)
    except TMNError as error:
        warn(f"No plot was drawn. {error}")
