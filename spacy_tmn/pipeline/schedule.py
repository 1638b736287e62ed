"""Fitting the length of a run to the data, so that 300 rows and 30,000 need no tuning."""

import math
from dataclasses import replace
from typing import Any

from spacy_tmn_factories import DEFAULTS

from ..data.corpus.folder import Corpus
from .readers import MAX_UNLABELLED
from .teaching import teacher_helps

N_EVALUATIONS = 5
LEAST_DEV_TO_CHOOSE = 1000
"""With fewer dev texts, the best evaluation is more likely a lucky one than a better model."""
_DEFAULT_STEPS = 1000
"""What `_steps_needed` gives for a corpus of middling size, which shipped configs are set for."""
_MIN_STEPS = 200
_TAUGHT_STEPS = 500
"""A teacher brings thousands of texts, however few the corpus has."""
_WARM_SHARE = 0.6
_ROUNDING = 50
_BATCH_SIZES = {4000: 128, 1000: 64, 0: 32}
"""From this many texts on, this batch size."""
_BATCH_TOKENS = 3500
"""About how many tokens the batcher lets into a batch of long texts."""
_USUAL_EPOCHS = 20
"""By then the gold labels of a small corpus have been learned."""
_MIN_EPOCHS = 4
_MIN_SELF_TRAINING_EPOCHS = 3
_FEW_LABELS = 1000
_EARLIEST_SELF_TRAINING = 100
_WARMUP_PART = 20
"""The learning rate rises during one in this many of the steps."""


def scale_to_data(
    config: dict[str, Any], component: str, corpus: Corpus, *, is_taught: bool, is_warm: bool
) -> None:
    """Scale a shipped config's batch size and steps.

    Args:
        is_taught: Whether the run has a teacher.
        is_warm: Whether it goes on from a classifier, all of whose labels the corpus has.
    """
    if (n_unread := corpus.n_unlabelled - MAX_UNLABELLED) > 0:
        share = 1 - n_unread / (corpus.n_labelled + corpus.n_unlabelled)
        corpus = replace(corpus, n_unlabelled=MAX_UNLABELLED, n_tokens=int(share * corpus.n_tokens))
    training, settings = config["training"], config["components"][component]
    n_docs = corpus.n_labelled + corpus.n_unlabelled
    size = next(size for least, size in _BATCH_SIZES.items() if n_docs >= least)
    training["batcher"]["size"] = min(size, training["batcher"]["size"])
    if corpus.n_unlabelled and settings.get("self_training_start", 0) is not None:
        # Pseudo-labels are worth learning from once the gold labels have been learned.
        learned = _USUAL_EPOCHS * corpus.n_labelled // size
        settings["self_training_start"] = max(_EARLIEST_SELF_TRAINING, learned)
    needed = _steps_needed(corpus, size)
    if is_taught and teacher_helps(corpus.n_labelled, corpus.n_unlabelled, len(corpus.labels)):
        needed = round(max(needed, _TAUGHT_STEPS) * (_WARM_SHARE if is_warm else 1))
    steps = training["max_steps"] * needed / _DEFAULT_STEPS
    set_steps(config, component, round(steps / _ROUNDING) * _ROUNDING)


def set_steps(config: dict[str, Any], component: str, steps: int) -> None:
    """Set the number of steps, and all that depends on it.

    spaCy evaluates at multiples of a number, so up to four last steps go unevaluated.
    The learning rate is all but 0 by then.
    """
    training, settings = config["training"], config["components"][component]
    if settings.get("topic_steps") and training.get("max_steps"):
        settings["topic_steps"] = settings["topic_steps"] * steps // training["max_steps"]
    start = settings.get("self_training_start", DEFAULTS["self_training_start"])
    if start is not None:
        settings["self_training_start"] = min(start, (steps - settings.get("topic_steps", 0)) // 2)
    training.update(max_steps=steps, eval_frequency=max(1, steps // N_EVALUATIONS))
    schedule = training.get("optimizer", {}).get("learn_rate")
    if isinstance(schedule, dict) and "warmup_steps" in schedule:
        schedule.update(warmup_steps=steps // _WARMUP_PART, total_steps=steps)


def _steps_needed(corpus: Corpus, batch_size: int) -> int:
    n_docs = corpus.n_labelled + corpus.n_unlabelled
    epoch = math.ceil(max(n_docs / batch_size, corpus.n_tokens / _BATCH_TOKENS))
    epochs, usual = _MIN_EPOCHS, _DEFAULT_STEPS
    if corpus.n_labelled < min(_FEW_LABELS, corpus.n_unlabelled):
        # Self-training from so little settles sooner.
        epochs, usual = _MIN_SELF_TRAINING_EPOCHS, _DEFAULT_STEPS // 2
    return max(_MIN_STEPS, epochs * epoch, min(usual, _USUAL_EPOCHS * epoch))
