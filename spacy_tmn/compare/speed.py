"""How fast a saved pipeline is, beside the usual alternatives."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..data.atomic import check_output, write_json
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.progress import silent
from ..errors import TMNError
from ..pipeline.loading import load_pipeline
from ..runtime.kernel import IS_COMPILED
from ..training.settings import TrainOptions
from . import N_TEXTS, TIMED
from .harness import describe_failure, open_corpus
from .systems import split_names
from .task import Task
from .timing import prepare, time_systems


@takes_objects("source")
def measure_speed(
    model: str | Path,
    source: Data,
    *,
    systems: str | Iterable[str] = TIMED,
    n_texts: int = N_TEXTS,
    batch_size: int = 1000,
    repeats: int = 5,
    output: str | Path | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Time a saved pipeline and its peers in turns, in this process and on one thread.

    Args:
        source: A labelled file, a public data set's name, or a folder made by `convert`.
            The peers learn from its train split, and all are timed on its other texts.
        n_texts: The most texts to time.
        output: A JSON file for what is returned.
        log: Called with messages.
    """
    say, names = log or silent, split_names(systems)
    if unknown := [name for name in names if name not in TIMED]:
        raise TMNError(f"There is no system '{unknown[0]}' to time. Choose from {','.join(TIMED)}.")
    if min(n_texts, batch_size, repeats) < 1:
        raise TMNError("The texts, the batch size and the repeats must each be 1 or more.")
    check_output(output, source)
    nlp = load_pipeline(model)
    with tempfile.TemporaryDirectory() as folder:
        corpus = open_corpus(source, Path(folder), TrainOptions(lang=nlp.lang), options, log)
        task = Task(corpus, Path(folder), tune=False)
        texts = _unseen_texts(task)[:n_texts]
        saved, failures = {}, {}
        for name in names:
            say(f"{name}: preparing")
            try:
                saved[name] = prepare(name, task, nlp.path or Path(model))
            except Exception as error:  # Whatever one library raises, the others can be timed.
                failures[name] = describe_failure(error)
        del task, nlp  # Their Docs would slow every garbage collection.
        say(f"Timing {repeats} round(s)")
        report = {
            "model": str(model),
            "source": str(source),
            "n_texts": len(texts),
            "batch_size": batch_size,
            "repeats": repeats,
            "kernel": "compiled" if IS_COMPILED else "Python",
            "systems": time_systems(saved, texts, batch_size=batch_size, repeats=repeats),
            "failures": failures,
        }
    if output:
        write_json(report, Path(output))
    return report


def _unseen_texts(task: Task) -> list[str]:
    """Collect the distinct texts of test and dev that are not in train."""
    seen = set(task.train.texts)
    held_out = (task.test.texts if task.corpus.n_test else []) + task.dev.texts
    texts = [text for text in dict.fromkeys(held_out) if text not in seen]
    if not texts:
        raise TMNError("Every text is also in the train split. Give a file with more texts.")
    return texts
