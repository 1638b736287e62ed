"""TMN against the baselines, on one split of any data."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..api.convert import convert
from ..atomic import atomic_file, check_output, scratch_dir
from ..data.corpus.folder import Corpus
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError, warn
from ..training.loop import use_gpu
from .plot import plot
from .results import Results
from .runner import run_systems
from .summary import score_results
from .systems import select
from .tables import comparison_tables
from .task import Task


def compare_systems(
    source: str | Path,
    output_dir: str | Path,
    *,
    systems: str | Iterable[str] = "default",
    dev_only: bool = False,
    lang: str | None = None,
    multi_label: bool | None = None,
    embeddings: str | Path | None = None,
    steps: int | None = None,
    seed: int = 0,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Train and score systems, and write comparison.json, .md and .png in `output_dir`.

    Returns what comparison.json holds. Its "systems" are all those that `output_dir` has
    for this data and these settings, and "failures" says why any of this run's are missing.

    Args:
        source: A labelled file, a public data set's name, or a folder made by `convert`.
        systems: Names of systems and groups. See docs/compare.md.
        dev_only: Score on dev, and never read the test split.
        steps: For the neural systems. By default, as many as the data needs.
        seed: For training. The split is the same for every seed.
        log: Called with messages.
    """
    names, output_dir = select(systems), Path(output_dir)
    stem = output_dir / ("comparison-dev" if dev_only else "comparison")
    check_output(stem.with_suffix(".json"), source)
    use_gpu(gpu_id)
    with scratch_dir(stem) as scratch:
        corpus = open_corpus(
            source, scratch, lang=lang, multi_label=multi_label, options=options, log=log
        )
        vectors = str(embeddings) if embeddings else None
        task = Task(corpus, scratch, seed, steps, vectors, gpu_id)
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
            "settings": {"seed": seed, "steps": steps, "embeddings": vectors, "gpu_id": gpu_id},
            "systems": score_results(results.all(), split, corpus.labels),
            "failures": failures,
        }
    if report["systems"]:
        _write(report, stem)
    return report


def open_corpus(
    source: str | Path,
    scratch: Path,
    *,
    lang: str | None,
    multi_label: bool | None = None,
    options: ReadOptions,
    log: Callable[[str], None] | None,
) -> Corpus:
    """A converted folder as it is, or anything else converted into `scratch`."""
    if not Corpus.is_corpus(source):
        folder = scratch / "corpus"
        return convert(source, folder, lang=lang, multi_label=multi_label, options=options, log=log)
    corpus = Corpus.open(source)
    if lang not in (None, corpus.lang) or multi_label not in (None, corpus.multi_label):
        raise TMNError(
            f"{source} was converted for the language {corpus.lang} (multi-label: "
            f"{corpus.multi_label}). Convert it again as it is needed, or give the original file."
        )
    return corpus


def _write(report: dict[str, Any], stem: Path) -> None:
    with atomic_file(stem.with_suffix(".json")) as path:
        path.write_text(json.dumps(report, indent=2) + "\n", "utf-8")
    with atomic_file(stem.with_suffix(".md")) as path:
        path.write_text("\n".join(t.markdown() for t in comparison_tables(report)), "utf-8")
    try:
        with atomic_file(stem.with_suffix(".png")) as path:
            plot(report, path)
    except TMNError as error:
        warn(f"No plot was drawn. {error}")
