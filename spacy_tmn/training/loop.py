"""spaCy's own training loop, with short messages for what a user can get wrong."""

import io
import sys
from pathlib import Path
from typing import IO, Any, cast

import torch
from catalogue import RegistryError
from confection import Config, ConfigValidationError
from spacy.training.initialize import init_nlp
from spacy.training.loop import train as train_nlp
from thinc.api import require_gpu
from thinc.compat import has_cupy

from ..errors import TMNError


def use_gpu(gpu_id: int) -> None:
    """Run on this GPU from now on, or do nothing if the id is negative."""
    if gpu_id < 0:
        return
    if not has_cupy:
        cuda = (torch.version.cuda or "").partition(".")[0]
        steps = f"pip install cupy-cuda{cuda}x"
        if not cuda:
            steps = "install a CUDA build of torch, then cupy-cuda12x or cupy-cuda13x to match it"
        raise TMNError(f"--gpu-id {gpu_id} needs CuPy, which is not installed: {steps}.")
    if gpu_id >= torch.cuda.device_count():
        raise TMNError(
            f"--gpu-id {gpu_id}: torch sees {torch.cuda.device_count()} GPU(s). Check the driver "
            "and that torch is a CUDA build, or leave --gpu-id out to use the CPU."
        )
    require_gpu(gpu_id)


def run_training(config: Config, folder: Path, *, gpu_id: int, quiet: bool) -> Path:
    """Train into `folder`, and return the best model's path."""
    try:
        nlp = init_nlp(config, use_gpu=gpu_id)
    except (ConfigValidationError, RegistryError) as error:
        raise TMNError(f"The config is not valid. {str(error).strip()}") from error
    stdout = io.StringIO() if quiet else cast(IO[str], _WithoutSaveNotes(sys.stdout))
    train_nlp(nlp, folder, use_gpu=gpu_id, stdout=stdout)
    return folder / "model-best"


class _WithoutSaveNotes:
    """spaCy reports what it saves, but into a folder that the user will never see."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        hidden = "Saved pipeline to" in text or "Aborting and saving" in text
        return len(text) if hidden else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
