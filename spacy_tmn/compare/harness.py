"""Training TMN and the baselines on one split, saving each result, and scoring them all."""

import gc
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import atomic_file, check_output, scratch_dir, write_json, write_text
from ..data.corpus import Corpus
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.progress import Log, silent
from ..errors import TMNError, warn
from ..evaluation.coherence import topic_quality
from ..evaluation.intervals import paired_test
from ..evaluation.scores import accuracy, accuracy_interval, exact_matches, label_scores
from ..pipeline.loading import use_device
from ..tasks.convert import TEST_SIZE
from ..tasks.train import read_corpus
from ..training.settings import TrainOptions, takes_settings
from . import NOT_COMPARED, REFERENCE
from .report import comparison_tables, plot
from .systems import SYSTEMS, System, select
from .task import Bools, Split, Task, fingerprint


@takes_objects("source", "dev", "unlabelled")
@takes_settings(without=NOT_COMPARED)
def compare_systems(
    source: Data,
    output_dir: str | Path,
    *,
    systems: str | Iterable[str] = "default",
    dev_only: bool = False,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Log | None = None,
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
        corpus = open_corpus(source, scratch, train_options, options, log)
        task = Task(corpus, scratch, train_options)
        split = task.dev if dev_only else task.test
        results = Results(output_dir / "results", task, split)
        failures = run_systems(names, task, split, results, log or silent)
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
    log: Log | None,
) -> Corpus:
    """Open a converted folder, or convert any other source into `scratch` with a test split."""
    unseeded = replace(settings, seed=0)
    splits = read_corpus(source, unseeded, options, log, test_size=TEST_SIZE)
    return Corpus.open(source) if Corpus.is_corpus(source) else splits.save(scratch / "corpus")


def _write(report: dict[str, Any], stem: Path) -> None:
    write_json(report, stem.with_suffix(".json"))
    markdown = "\n".join(table.markdown() for table in comparison_tables(report))
    write_text(markdown, stem.with_suffix(".md"))
    try:
        with atomic_file(stem.with_suffix(".png")) as path:
            plot(report, path)
    except TMNError as error:
        warn(f"No plot was drawn. {error}")


@dataclass(frozen=True)
class Result:
    """Records one system's predictions on a split, and what they cost."""

    train_seconds: float
    """The time of training, including tuning."""
    train_cpu_seconds: float
    texts_per_second: float
    choices: dict[str, Any]
    topics: list[list[str]] | None
    coherence: dict[str, float] | None
    predictions: list[list[str]]
    """The labels given to each text, in the split's order."""

    def chosen(self, labels: list[str]) -> Bools:
        """Return the predictions as a (texts, labels) mask."""
        return np.array([[label in row for label in labels] for row in self.predictions])


class Results:
    """Keeps results between runs, in files named NAME.KEY.json.

    The key is a hash of the data and the settings. Each file is written once and whole, so
    processes can share the folder without a lock.
    """

    def __init__(self, folder: Path, task: Task, split: Split) -> None:
        self.folder = folder
        self.task = task
        self._run = [version("spacy-tmn"), task.digest(split), task.seed]

    def save(self, name: str, result: Result) -> None:
        write_text(json.dumps(asdict(result)), self._path(name))

    def find(self, name: str) -> Result | None:
        """Find a saved result of this system, under its own name or another."""
        key = self._key(name)
        for path in self.folder.glob(f"*.{key}.json"):
            if result := _read(path):
                return result
        if twin := SYSTEMS[name].twin:
            twin_name, n_topics = twin
            result = self.find(twin_name)
            if result and len(result.topics or []) == n_topics:
                return result
        return None

    def all(self) -> dict[str, Result]:
        """Read the results for this data and these settings, whichever run made them."""
        names = {path.name.partition(".")[0] for path in self.folder.glob("*.json")}
        found = {name: _read(self._path(name)) for name in SYSTEMS if name in names}
        return {name: result for name, result in found.items() if result}

    def _key(self, name: str) -> str:
        return fingerprint([self._run, SYSTEMS[name].settings(self.task)])

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.{self._key(name)}.json"


def _read(path: Path) -> Result | None:
    """Read a result. If it is absent or damaged, return None, so that it is made again."""
    try:
        return Result(**json.loads(path.read_text("utf-8")))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def run_systems(
    names: Iterable[str], task: Task, split: Split, results: Results, say: Log
) -> dict[str, str]:
    """Train each system that has no saved result, and return why any of them failed."""
    failures = {}
    for name in names:
        try:
            if result := results.find(name):
                say(f"{name}: using a saved result")
            else:
                say(f"{name}: training")
                result = _run(SYSTEMS[name], task, split)
                right = accuracy(split.targets, result.chosen(task.corpus.labels))
                say(f"{name}: {right:.1%} right, trained in {result.train_seconds:.0f} s")
        except Exception as error:  # Whatever one library raises, the other systems can run.
            failures[name] = describe_failure(error)
            say(f"{name}: failed")
            continue
        results.save(name, result)
    return failures


def describe_failure(error: Exception) -> str:
    """Word an error for the report. One that is not ours needs its type."""
    return str(error) if isinstance(error, TMNError) else f"{type(error).__name__}: {error}"


def _run(system: System, task: Task, split: Split) -> Result:
    """Train a system, predict the split, and score its topics."""
    with task.timed() as training:
        model = system.fit(task)
    texts, labels = split.texts, task.corpus.labels
    gc.collect()  # Or clearing up after training would count as prediction.
    with task.timed() as predicting:
        chosen = model.decide(model.scores(texts))
    coherence = None
    if model.topics:
        reference = ([token.text for token in doc] for doc in task.all_docs)
        quality = topic_quality(model.topics, reference)
        coherence = {key: quality[key] for key in ("npmi", "c_v", "diversity")}
    threshold = {} if model.threshold is None else {"threshold": model.threshold}
    return Result(
        train_seconds=training.seconds,
        train_cpu_seconds=training.cpu_seconds,
        texts_per_second=len(texts) / predicting.seconds,
        choices=(model.choices or {}) | threshold,
        topics=model.topics,
        coherence=coherence,
        predictions=[[labels[column] for column in np.flatnonzero(row)] for row in chosen],
    )


def score_results(results: dict[str, Result], split: Split, labels: list[str]) -> dict[str, Any]:
    """Score each system's predictions, and test them against TMN's."""
    chosen = {name: result.chosen(labels) for name, result in results.items()}
    right = {name: exact_matches(split.targets, given) for name, given in chosen.items()}
    rows = {}
    for name, result in results.items():
        paired = REFERENCE in right and name != REFERENCE
        rows[name] = {
            **label_scores(split.targets, chosen[name], labels),
            "accuracy_interval": accuracy_interval(split.targets, chosen[name]),
            "against_tmn": paired_test(right[name], right[REFERENCE]) if paired else None,
            **{key: value for key, value in vars(result).items() if key != "predictions"},
        }
    return rows
