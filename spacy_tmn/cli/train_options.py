"""The flags of the commands that train: one for each field of `TrainOptions`."""

import json
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from ..errors import TMNError
from ..training.options import TrainOptions
from .options import Dev, GpuId, IgnoreLabels, Lang, MultiLabel, Unlabelled, option, with_flags

_FLAGS = {
    "dev": Dev,
    "unlabelled": Unlabelled,
    "lang": Lang,
    "multi_label": MultiLabel,
    "embeddings": Annotated[
        str | None,
        option(
            "--embeddings",
            "NAME",
            "A Hugging Face model, a spaCy pipeline, a vector file, or none.",
        ),
    ],
    "config": Annotated[str, option("--config", "FILE", "A config file, or a shipped one's name.")],
    "init_from": Annotated[str | None, option("--init-from", "MODEL", "Go on from this pipeline.")],
    "teacher": Annotated[
        str | None,
        option(
            "--teacher",
            "NAME",
            "The sentence encoder that helps in training: auto, none, or a name.",
        ),
    ],
    "label_names": Annotated[
        Path | None, option("--label-names", "FILE", "Labels, one a line or with descriptions.")
    ],
    "ignore_labels": IgnoreLabels,
    "n_topics": Annotated[int | None, option("--n-topics", "N", "By default up to 50.", min=2)],
    "folds": Annotated[
        int | None, option("--folds", "N", "Score by cross-validation, and train on every label.")
    ],
    "phrases": Annotated[bool, option("--phrases", None, "Let pairs of words be topic words.")],
    "keep_case": Annotated[bool, option("--keep-case", None, "Read US and us as two words.")],
    "class_weights": Annotated[bool, option("--class-weights", None, "Weigh rare labels more.")],
    "precision": Annotated[
        float | None, option("--precision", "P", "Abstain to reach this precision, as 0.95.")
    ],
    "steps": Annotated[
        int | None, option("--steps", "N", "By default, as many as the data needs.", min=1)
    ],
    "overrides": Annotated[
        list[str] | None, option("--set", "KEY=VALUE", "A config value, as training.dropout=0.3.")
    ],
    "seed": Annotated[
        int | None, option("--seed", "N", "Seed.  [default: 0]", min=0, max=2**32 - 1)
    ],
    "gpu_id": GpuId,
}


def trains(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show a command's keyword `settings` as flags. It gets them as keywords for its function.

    Args:
        without: The fields of `TrainOptions` that the function does not take.
    """
    flags = [
        Parameter(f.name, Parameter.KEYWORD_ONLY, default=f.default, annotation=_FLAGS[f.name])
        for f in fields(TrainOptions)
        if f.name not in without
    ]
    return with_flags("settings", flags, _parse_flags)


def _parse_flags(**values: Any) -> dict[str, Any]:
    if "overrides" in values:
        values["overrides"] = _parse_overrides(values["overrides"])
    return values


def _parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    """Values are JSON, or else plain strings, as in spaCy's own overrides."""
    overrides = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise TMNError(f"--set takes KEY=VALUE, such as training.dropout=0.3, not '{pair}'.")
        try:
            overrides[key] = json.loads(value)
        except ValueError:
            overrides[key] = value
    return overrides
