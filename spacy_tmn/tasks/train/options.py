"""What a user can say about a training run, for every function that trains."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from ...errors import TMNError
from ...evaluation.calibration import check_precision

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """How to train. `train`, `distill` and `compare_systems` take these as keywords.

    Attributes:
        dev: A file to score and calibrate the model on. It is not trained on.
        unlabelled: A file of further texts, for the topics and for self-training.
        lang: A spaCy language code. By default "en", or a public set's own language.
        multi_label: By default, whether any row has several labels.
        embeddings: A Hugging Face model, a spaCy pipeline, a vector file, "auto" or "none".
            By default the config's.
        config: A config file, or the name of a shipped one. Its batch size and steps are
            scaled to the data if it says `scale_to_data = true` under [system].
        init_from: A saved pipeline to go on from, with its language and architecture.
        teacher: The sentence encoder that helps in training, "auto" or "none". By default
            the config's.
        tune_teacher: Fine-tune that encoder on the labels. `config="encoder"` saves the tuned one.
        label_names: A file of labels, with or without descriptions. They need no rows.
        ignore_labels: Read every row of the input as unlabelled.
        parent_column: The column with each label's parent, for two levels of labels.
        boilerplate: "auto" learns which passages many texts share, and leaves those, quoted
            replies and logs out of the topics and the network. By default the config's.
        stop_words: A file of more words that are never topic words.
        n_topics: K. By default as many as the data can fill, up to 50.
        folds: Score and calibrate on out-of-fold predictions, then train on every label.
        phrases: Let pairs such as "super bowl" be topic words.
        keep_case: Read "US" and "us" as two words.
        class_weights: Weigh each label by the inverse of its frequency.
        precision: Abstain so that this share of the labels given is right.
        steps: The number of optimizer steps. By default, as many as the data needs.
        overrides: Config values by dotted key, such as {"training.dropout": 0.3}.
        seed: For all random choices. By default the config's.
        gpu_id: A GPU's number, or -1 for the CPU.
    """

    dev: str | Path | None = None
    unlabelled: str | Path | None = None
    lang: str | None = None
    multi_label: bool | None = None
    embeddings: str | Path | None = None
    config: str | Path = "default"
    init_from: str | Path | None = None
    teacher: str | Path | None = None
    label_names: str | Path | None = None
    ignore_labels: bool = False
    n_topics: int | None = None
    folds: int | None = None
    phrases: bool = False
    keep_case: bool = False
    class_weights: bool = False
    precision: float | None = None
    steps: int | None = None
    overrides: Mapping[str, Any] | None = None
    seed: int | None = None
    gpu_id: int = -1
    parent_column: str | None = None
    boilerplate: Literal["auto", "keep"] | None = None
    stop_words: str | Path | None = None
    tune_teacher: bool = False

    def __post_init__(self) -> None:
        vars(self).update(_without_numpy(vars(self)))
        check_precision(self.precision)
        if self.folds is not None and self.folds < 2:
            raise TMNError(f"--folds must be 2 or more, not {self.folds}.")


def _without_numpy(value: Any) -> Any:
    """NumPy's numbers, as a grid search passes them, as Python's, which a config can hold."""
    if isinstance(value, Mapping):
        return {key: _without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def takes_train_options(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Show a function's keyword `train_options` as one keyword for each field.

    Args:
        without: The fields that make no sense for the function.
    """
    names = [field.name for field in fields(TrainOptions) if field.name not in without]

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def run(*args: Any, **keywords: Any) -> Result:
            given = {name: keywords.pop(name) for name in names if name in keywords}
            return function(*args, **keywords, train_options=TrainOptions(**given))

        own, added = inspect.signature(function), inspect.signature(TrainOptions).parameters
        kept = [part for name, part in own.parameters.items() if name != "train_options"]
        signature = own.replace(parameters=[*kept, *(added[name] for name in names)])
        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return decorate
