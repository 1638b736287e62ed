"""From a saved pipeline to the fastest way of predicting with it."""

from pathlib import Path

from spacy.language import Language

from ..pipeline.loading import load_on_device
from ..pipeline.predictor import make_predictor
from ..runtime.predictor import Predictor


def load(path: str | Path | Language) -> Predictor:
    """A `Predictor` on the CPU, for a pipeline's folder, its package's name, or the pipeline."""
    return make_predictor(load_on_device(path, -1))
