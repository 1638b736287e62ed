"""Opening a saved pipeline."""

from pathlib import Path

import spacy
from spacy.language import Language

from ..errors import TMNError

FACTORIES = ("textcat_tmn", "textcat_tmn_multilabel")


def load_pipeline(model: str | Path | Language) -> Language:
    """Load a pipeline by folder or package name, with a short message if that fails."""
    if isinstance(model, Language):
        return model
    best = Path(model) / "model-best"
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
