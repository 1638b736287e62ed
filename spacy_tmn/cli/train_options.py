"""The flags of the commands that train: one for each field of `TrainOptions`."""

import json
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter
from typing import Annotated, Any

from ..errors import TMNError
from ..training.options import TrainOptions
from .options import Dev, GpuId, Lang, MultiLabel, Unlabelled, option, with_flags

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
