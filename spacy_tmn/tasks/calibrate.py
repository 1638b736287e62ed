"""Making a pipeline's probabilities, and its decisions, mean what they say."""

from collections.abc import Callable
from pathlib import Path

from spacy.language import Language

from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.progress import silent
from ..errors import warn
from ..evaluation.calibration import check_precision
from ..pipeline.component import Source, load_component
from ..pipeline.loading import save_pipeline
from ..training.calibration import calibrate_on
from .classify import classify_file


@takes_objects("dev")
def calibrate(
    model: Source,
    dev: Data,
    output: str | Path | None = None,
    *,
    precision: float | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> Language:
    """Fit the temperature, thresholds, novelty and abstention, and return the pipeline.

    Args:
        model: A saved pipeline, or a loaded one, which is changed in place.
        dev: A labelled file that the model was not trained on.
        output: A folder to save the pipeline in. It may be the model's own.
        precision: Abstain so that this share of the labels given is right, as 0.95.
        log: Called with what was fitted.
    """
    check_precision(precision)
    tmn = load_component(model)
    tmn.classifier.require_labels("Calibration")
    predictions = classify_file(tmn.detach(), dev, options)
    if n_seen := (predictions.seen & predictions.labelled).sum():
        warn(f"{dev}: the model was trained on {n_seen:,} of these texts, which are left out.")
    target = tmn.calibration.precision
    calibrate_on(tmn.classifier, predictions, precision, log or silent)
    if target is not None and tmn.calibration.precision is None:
        warn(f"The pipeline no longer abstains. To keep its target, give --precision {target:g}.")
    if output is not None:
        save_pipeline(tmn.nlp, output)
    return tmn.nlp
