"""Opening a saved pipeline, and finding our component in it."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import spacy
from spacy.language import Language

from ..errors import TMNError

if TYPE_CHECKING:
    from .component import TopicMemoryCategorizer

FACTORIES = ("textcat_tmn", "textcat_tmn_multilabel")


def find_component(nlp: Language, name: str | None = None) -> "TopicMemoryCategorizer":
    """The pipeline's TMN component: the one called `name` if there is one, else the first."""
    found = [key for key in nlp.pipe_names if nlp.get_pipe_meta(key).factory in FACTORIES]
    if not found:
        raise TMNError(
            f"The pipeline has no TMN component, only {nlp.pipe_names}. Give one made by "
            "`spacy-tmn train`, such as OUTDIR/model-best."
        )
    return cast("TopicMemoryCategorizer", nlp.get_pipe(name if name in found else found[0]))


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
