"""The settings of a training run, from a call's keywords and with what they name loaded."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch

from spacy_tmn_settings import FIELDS, Function, Settings, keyword_parameters, shows, unset

from ..errors import TMNError
from ..nn.device import CPU
from ..nn.network import ModelSpec
from ..runtime.model import Model
from .targets import QualityTargets


class TrainOptions(Settings):
    """The keywords of one call of `train`. Those that it leaves to the config are None."""

    label_names: Any
    stop_words: Any

    def __init__(self, **keywords: Any) -> None:
        values = {name: unset(name) for name in FIELDS} | _without_numpy(keywords)
        for name in ("feature_columns", "drop_labels"):
            values[name] = [values[name]] if isinstance(values[name], str) else values[name]
        super().__init__(**values)
        QualityTargets.of(self)  # This checks them.
        for name, value in self.given.items():
            least = FIELDS[name].metadata["flag"].get("min")
            if least is not None and value < least:
                raise TMNError(f"--{name.replace('_', '-')} must be {least} or more, not {value}.")

    @property
    def given(self) -> dict[str, Any]:
        values = vars(self).items()
        return {name: v for name, v in values if v is not None and v is not unset(name)}


def takes_settings(*, without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Give a function's `**settings` a keyword for each setting, but for those it is `without`."""
    parameters = keyword_parameters(name for name in FIELDS if name not in without)

    def decorate(function: Function) -> Function:
        @functools.wraps(shows(parameters)(function))
        def checked(*args: Any, **keywords: Any) -> Any:
            inspect.signature(function).bind(*args, **keywords)
            return function(*args, **keywords)

        return cast(Function, checked)

    return decorate


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """All the settings of a run, with what follows from them before the data is seen.

    Attributes:
        model: The config's model block.
        encoder: The sentence encoder that `teacher` or the model block names, if any.
        saved: The model that `init_from` names.
        context_width: The width of the model's tok2vec, once that layer is initialised.
        scaled: The settings that the plan may fit to the data.
        stops_early: Whether the config has a `patience`, so that dev texts choose the last step.
        may_fold: Whether a target for precision or recall may turn folds on.
        keeps_dev_out: Whether the user has set dev aside. If not, it is a split of our own.
        text_columns, parents, random_texts: As in `Corpus`.
    """

    model: ModelSpec
    multi_label: bool
    rename: Any = ()
    encoder: str | None = None
    saved: Model | None = field(default=None, repr=False)
    context_width: int = 0
    device: torch.device = CPU
    scaled: Collection[str] = ()
    stops_early: bool = False
    may_fold: bool = True
    keeps_dev_out: bool = True
    text_columns: Collection[str] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    random_texts: Collection[int] = ()

    @property
    def start(self) -> Model | None:
        """The model whose weights training goes on from."""
        return self.saved if self.keep_weights else None

    @property
    def saves_tuned_encoder(self) -> bool:
        """Whether the model keeps a tuned encoder. Its network then need not learn all of that."""
        return self.tune_teacher and self.model.sentence is not None


def _without_numpy(value: Any) -> Any:
    """Turn NumPy's numbers, as a grid search passes them, into those that a config can hold."""
    if isinstance(value, Mapping):
        return {key: _without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
