"""Options of the commands that train."""

import json
from typing import Annotated, Any

import typer

from ..errors import TMNError

Config = Annotated[
    str, typer.Option("--config", metavar="FILE", help="A config file, or a shipped one's name.")
]
Embeddings = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A Hugging Face model, a spaCy pipeline, a vector file, or none."
    ),
]
Steps = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="By default, as many as the data needs.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A config value, as training.dropout=0.3."),
]
RunSeed = Annotated[
    int | None,
    typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Seed.  [default: 0]"),
]
GpuId = Annotated[int, typer.Option("--gpu-id", "-g", metavar="N", help="A GPU, or -1 for CPU.")]


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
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
