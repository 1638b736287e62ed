"""Training and scoring systems, one after another."""

import gc
from collections.abc import Callable, Iterable

import numpy as np

from ..errors import TMNError
from ..evaluation.coherence import topic_quality
from ..evaluation.scores import accuracy
from .results import Result, Results
from .systems import SYSTEMS, System
from .task import Split, Task


def run_systems(
    names: Iterable[str], task: Task, split: Split, results: Results, say: Callable[[str], None]
) -> dict[str, str]:
    """Save a result for each system that lacks one. Returns why any of them failed."""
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
    return str(error) if isinstance(error, TMNError) else f"{type(error).__name__}: {error}"


def _run(system: System, task: Task, split: Split) -> Result:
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
