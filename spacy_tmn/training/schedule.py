"""Fitting the length of a run to the data, so that 300 rows and 30,000 need no tuning."""

import math
from typing import Any

from ..data.corpus.folder import Corpus

_DEFAULT_STEPS = 1000
"""What `_steps_needed` gives for a corpus of middling size, which shipped configs are set for."""
_N_EVALUATIONS = 5
_FEW_LABELS = 1000


def scale_to_data(config: dict[str, Any], component: str, corpus: Corpus) -> None:
    """Scale a shipped config's batch size and steps."""
    training, settings = config["training"], config["components"][component]
    n_docs = corpus.n_labelled + corpus.n_unlabelled
    size = 128 if n_docs >= 4000 else 64 if n_docs >= 1000 else 32
    training["batcher"]["size"] = min(size, training["batcher"]["size"])
    factor = _steps_needed(corpus, size) / _DEFAULT_STEPS
    set_steps(config, component, round(training["max_steps"] * factor / 50) * 50)
    if corpus.n_unlabelled and settings.get("self_training_start", 0) is not None:
        # Guesses are worth learning from once the gold labels have been learned.
        seen_often = 20 * corpus.n_labelled // size
        settings["self_training_start"] = min(max(100, seen_often), training["max_steps"] // 2)


def set_steps(config: dict[str, Any], component: str, steps: int) -> None:
    """Set the number of steps, and what depends on it. The last step is evaluated."""
    training, settings = config["training"], config["components"][component]
    if settings.get("topic_steps") and training.get("max_steps"):
        settings["topic_steps"] = settings["topic_steps"] * steps // training["max_steps"]
    n_evaluations = next(n for n in range(_N_EVALUATIONS, 0, -1) if steps % n == 0)
    training.update(max_steps=steps, eval_frequency=steps // n_evaluations)
    schedule = training.get("optimizer", {}).get("learn_rate")
    if isinstance(schedule, dict) and "warmup_steps" in schedule:
        schedule.update(warmup_steps=steps // 20, total_steps=steps)


def _steps_needed(corpus: Corpus, batch_size: int) -> int:
    n_docs = corpus.n_labelled + corpus.n_unlabelled
    epoch = math.ceil(max(n_docs / batch_size, corpus.n_tokens / 3500))
    if corpus.n_labelled < min(_FEW_LABELS, corpus.n_unlabelled):
        # Self-training from so little has settled by then.
        return max(200, 3 * epoch, min(_DEFAULT_STEPS // 2, 20 * epoch))
    return max(200, 4 * epoch, min(_DEFAULT_STEPS, 20 * epoch))
