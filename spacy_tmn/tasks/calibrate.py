"""Making a pipeline's probabilities, and its decisions, mean what they say."""

from collections.abc import Callable, Mapping
from pathlib import Path

from spacy.language import Language

from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.progress import silent
from ..pipeline.component import Source, load_component
from ..pipeline.loading import save_pipeline
from ..training.targets import QualityTargets
from .classify import classify_file


@takes_objects("dev")
def calibrate(
    model: Source,
    dev: Data,
    output: str | Path | None = None,
    *,
    precision: float | None = None,
    recall: Mapping[str, float] | None = None,
    label_precision: Mapping[str, float] | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> Language:
    """Call the component's `calibrate` on a file, and return the pipeline.

    Args:
        model: A saved pipeline, or a loaded one, which is changed in place.
        dev: A labelled file that the model was not trained on.
        output: A folder to save the pipeline in. It may be the model's own.
        precision: Abstain so that this share of the labels given is right, as 0.95. By
            default, any target that the model has is kept, and 0 drops it.
        recall, label_precision: Targets for single labels, as {"urgent": 0.95}. They are kept
            and dropped in the same way.
        log: Called with what was fitted.
    """
    targets = QualityTargets(precision, recall or {}, label_precision or {})
    tmn = load_component(model)
    tmn.classifier.require_labels("Calibration")
    found = classify_file(tmn.detach().without_cascade(), dev, options)
    tmn.calibrate_on(found, targets, log or silent)
    if output is not None:
        save_pipeline(tmn.nlp, output)
    return tmn.nlp
