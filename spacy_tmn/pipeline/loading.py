"""Opening a saved pipeline."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import spacy
from spacy.language import Language

from ..errors import TMNError
from ..model.device import needs_cupy, use_device

FACTORIES = ("textcat_tmn", "textcat_tmn_multilabel")
MODEL = "model-best"
"""The pipeline's folder in the output of training."""


def load_pipeline(model: str | Path | Language) -> Language:
    """Load a pipeline by folder or package name, with a short message if that fails."""
    if isinstance(model, Language):
        return model
    best = Path(model) / MODEL
    try:
        return spacy.load(best if best.is_dir() else model)
    except TMNError:
        raise
    except Exception as error:  # A damaged file can fail in any of spaCy's readers.
        cause = str(error).strip() or type(error).__name__
        raise TMNError(
            f"Cannot load the pipeline {model}: {cause} Give a folder made by `spacy-tmn train`, "
            "and check that it was copied whole."
        ) from error


def load_on_device(model: str | Path | Language, gpu_id: int) -> Language:
    """Load a pipeline for a GPU, or for the CPU with -1. A loaded one stays where it is."""
    with use_device(gpu_id):
        nlp = load_pipeline(model)
    if gpu_id < 0 or not needs_cupy(nlp.config):
        return nlp
    with use_device(gpu_id, nlp.config):
        return load_pipeline(model)


def device_of(
    model: str | Path | Language, nlp: Language, gpu_id: int
) -> AbstractContextManager[None]:
    """The block in which to run the `nlp` that `load_on_device` made of `model`."""
    return nullcontext() if model is nlp else use_device(gpu_id, nlp.config)
