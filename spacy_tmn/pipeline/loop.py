"""What spaCy's training loop is given: the readers, the batcher, the log, and calibration."""

import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from rich.console import Console
from rich.progress import Progress
from spacy.attrs import LOWER
from spacy.language import Language
from spacy.training import Corpus, Example
from spacy.util import minibatch, registry, resolve_dot_names

from ..data.corpus import SYNTHETIC
from ..errors import warn
from ..evaluation.coherence import describe_collapse
from ..training.batches import make_batches
from ..training.dataset import is_wanted
from ..training.labels import true_labels
from ..training.plan import MAX_UNLABELLED
from .component import TopicMemoryCategorizer, find_components

CALIBRATE = "spacy_tmn.calibrate.v1"
LogStep = Callable[[dict[str, Any] | None], None]
N_EVALUATIONS = 5
"""How often `spacy-tmn train` has spaCy's loop evaluate."""
_LEAST_DEV_TO_CHOOSE = 1000
"""With fewer dev texts, the best evaluation is more likely a lucky one than a better model."""
_WIDTH = 10
_POOL_SIZE = 50_000
"""How many examples of a stream are sorted and shuffled together."""


@registry.readers("spacy_tmn.Corpus.v1")
def make_corpus_reader(
    *, path: Path | None, max_unlabelled: int = MAX_UNLABELLED
) -> Callable[[Language], Iterator[Example]]:
    """As `spacy.Corpus.v1`, but with only the first `max_unlabelled` Docs that have no cats."""

    def read(nlp: Language) -> Iterator[Example]:
        from ..data.formats import read_docs

        assert path is not None
        n_unlabelled, corpus = 0, Corpus(path)
        for doc in read_docs(Path(path), nlp.vocab):
            n_unlabelled += not doc.cats
            if doc.cats or n_unlabelled <= max_unlabelled:
                yield from corpus.make_examples(nlp, [doc])

    return read


@registry.readers("spacy_tmn.read_label_names.v1")
def read_label_names_v1(*, path: Path) -> dict[str, str]:
    """The labels of a `--label-names` file, each with its description."""
    from ..data.labels import read_label_names

    return read_label_names(path)


@registry.readers("spacy_tmn.read_label_shares.v1")
def read_label_shares_v1(*, path: Path) -> dict[str, float]:
    """The shares that a `--label-names` file gives."""
    from ..data.labels import read_label_shares

    return read_label_shares(path)


@registry.readers("spacy_tmn.read_words.v1")
def read_words_v1(*, path: Path) -> list[str]:
    """The words of a `--stop-words` file."""
    from ..data.labels import read_word_list

    return read_word_list(path)


@registry.batchers("spacy_tmn.batcher.v1")
def make_batcher(
    size: int = 128, max_tokens: int = 4096, min_labelled: int = 32
) -> Callable[[Iterable[Example]], Iterator[list[Example]]]:
    """Batches of up to `size` texts and `max_tokens` tokens once padded.

    Where labels are few, labelled texts are repeated so that `min_labelled` of
    every `size` have one. Of a text that comes many times, each epoch takes a few copies.
    """
    return partial(_batches, size=size, max_tokens=max_tokens, min_labelled=min_labelled)


def _batches(
    examples: Iterable[Example], *, size: int, max_tokens: int, min_labelled: int
) -> Iterator[list[Example]]:
    for pooled in minibatch(examples, _POOL_SIZE):
        seen: Counter[Hashable] = Counter()
        pool = [
            eg
            for eg in _limit_synthetic(pooled)
            if is_wanted(
                seen, (hash(eg.predicted.to_array(LOWER).tobytes()), true_labels(eg.reference.cats))
            )
        ]
        for batch in make_batches(
            np.array([len(example) for example in pool]),
            np.array([bool(example.reference.cats) for example in pool]),
            np.random.default_rng(random.getrandbits(64)),
            size=size,
            max_tokens=max_tokens,
            min_labelled=min_labelled,
        ):
            yield [pool[row] for row in batch]


def _limit_synthetic(examples: list[Example]) -> list[Example]:
    """Keep the real texts, and as many of those that `distill` has added."""
    real = [eg for eg in examples if SYNTHETIC not in eg.reference.user_data]
    added = [eg for eg in examples if SYNTHETIC in eg.reference.user_data]
    return real + random.sample(added, min(len(added), len(real)))


@registry.callbacks(CALIBRATE)
def make_calibrator(
    precision: float | None = None,
    recall: dict[str, float] | None = None,
    label_precision: dict[str, float] | None = None,
) -> Callable[[Language], Language]:
    """Calibrate the TMN components on dev before each save, for any of these targets."""
    targets = {"precision": precision, "recall": recall, "label_precision": label_precision}

    def calibrate(nlp: Language) -> Language:
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["dev_corpus"]])
        examples = list(corpus(nlp))
        for tmn in find_components(nlp):
            if tmn.labels and tmn.name not in config["training"]["frozen_components"]:
                tmn.calibrate_checkpoint(examples, **targets)
        return nlp

    return calibrate


@registry.loggers("spacy_tmn.ConsoleLogger.v1")
def make_logger(progress_bar: bool = True) -> Callable[..., tuple[LogStep, Callable[[], None]]]:
    """Log each evaluation. Losses are means over the steps since the last one."""

    def start(
        nlp: Language, stdout: IO[str] = sys.stdout, stderr: IO[str] = sys.stderr
    ) -> tuple[LogStep, Callable[[], None]]:
        log = _Log(nlp, stdout, progress_bar)
        return log.step, log.finish

    return start


class _Log:
    def __init__(self, nlp: Language, stdout: IO[str], progress_bar: bool) -> None:
        training = nlp.config.interpolate()["training"]
        self.max_steps = training["max_steps"]
        schedule = training["optimizer"].get("learn_rate")
        if isinstance(schedule, dict) and schedule.get("total_steps", math.inf) < self.max_steps:
            warn(
                f"The learning rate reaches 0 at step {schedule['total_steps']} of "
                f"{self.max_steps}. Set training.optimizer.learn_rate.total_steps to max_steps."
            )
        self.n_steps = self.n_evaluated = 0
        self.dev: dict[str, Any] | None = None
        self.ours = find_components(nlp)
        self.losses: dict[str, str] = {}
        for name, pipe in nlp.pipeline:
            if isinstance(pipe, TopicMemoryCategorizer):
                suffix = f" {name}" if len(self.ours) > 1 else ""
                self.losses[name] = f"LABEL LOSS{suffix}"
                self.losses[f"{name}_topics"] = f"TOPIC LOSS{suffix}"
            elif getattr(pipe, "is_trainable", False):
                self.losses[name] = f"LOSS {name}"
        self.scores = [key for key, value in training["score_weights"].items() if value is not None]
        names = [key.removeprefix("cats_").upper() for key in self.scores]
        header = ["STEP", "EPOCH", *self.losses.values(), *names, "SECONDS"]
        self.widths = [max(_WIDTH, len(title)) for title in header]
        console = Console(
            file=stdout, markup=False, highlight=False, soft_wrap=True, force_jupyter=False
        )
        hidden = not (progress_bar and console.is_terminal)
        self.progress = Progress(console=console, transient=True, disable=hidden)
        self.task = self.progress.add_task("Training", total=self.max_steps or None)
        self._print(header)
        self.progress.start()

    def step(self, info: dict[str, Any] | None) -> None:
        self.n_steps += 1
        self.progress.advance(self.task)
        if info is None:
            return
        dev = info["other_scores"].get("cats_accuracy_interval")
        self.dev = dev or self.dev
        n_steps, self.n_evaluated = self.n_steps - self.n_evaluated, self.n_steps
        step = f"{info['step']}/{self.max_steps}" if self.max_steps else info["step"]
        losses = [f"{info['losses'].get(key, 0.0) / n_steps:.2f}" for key in self.losses]
        values = [info["other_scores"].get(key) for key in self.scores]
        scores = ["-" if value is None else f"{100 * value:.2f}" for value in values]
        self._print([step, info["epoch"], *losses, *scores, info["seconds"]])

    def finish(self) -> None:
        if not self.progress.disable:
            self.progress.stop()
        if sys.exception() is not None:
            return
        if self.dev:
            self.progress.console.print(
                f"These scores are of {self.dev['n_texts']:,} dev texts. The last accuracy has a "
                f"95% interval of {self.dev['low']:.1%} to {self.dev['high']:.1%}."
                + (
                    " Too few to choose a step by: the last is the safer model."
                    if self.dev["n_texts"] < _LEAST_DEV_TO_CHOOSE
                    else ""
                )
            )
        has_scores = self.dev is not None or not self.ours
        if has_scores and self.n_steps - self.n_evaluated >= min(
            N_EVALUATIONS, max(1, self.n_evaluated)
        ):
            warn(
                f"The last {self.n_steps - self.n_evaluated} of {self.n_steps} steps were never "
                "evaluated, so only model-last has them. Under [training], set max_epochs to 0 "
                "and make max_steps a multiple of eval_frequency."
            )
        for pipe in self.ours:
            if problem := describe_collapse([topic["words"] for topic in pipe.get_topics()]):
                warn(problem)

    def _print(self, cells: list[Any]) -> None:
        pairs = zip(cells, self.widths, strict=True)
        self.progress.console.print("  ".join(f"{cell:>{width}}" for cell, width in pairs))
