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
from thinc.api import CupyOps, get_current_ops

from ...errors import TMNError
from ...pipeline.loading import MODEL


def run_training(config: Config, folder: Path, *, quiet: bool, choose_best: bool) -> Path:
    """Train into `folder`, on the device in use, and return the best or last model's path."""
    # All that spaCy does with the id is to let CuPy share torch's memory.
    gpu_id = torch.cuda.current_device() if isinstance(get_current_ops(), CupyOps) else -1
    try:
        nlp = init_nlp(config, use_gpu=gpu_id)
    except (ConfigValidationError, RegistryError) as error:
        raise TMNError(f"The config is not valid. {str(error).strip()}") from error
    stdout = io.StringIO() if quiet else cast(IO[str], _WithoutSaveNotes(sys.stdout))
    train_nlp(nlp, folder, use_gpu=gpu_id, stdout=stdout)
    return folder / (MODEL if choose_best else "model-last")


class _WithoutSaveNotes:
    """spaCy reports what it saves, but into a folder that the user will never see."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        hidden = "Saved pipeline to" in text or "Aborting and saving" in text
        return len(text) if hidden else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
