"""All the scores of a classifier, as `spacy-tmn evaluate` writes them."""

from typing import Any

from ..runtime.decisions import Calibration
from .predictions import Predictions
from .scores import abstention_scores, calibration_error, confusion_cells, label_scores


def measure(predictions: Predictions, calibration: Calibration) -> dict[str, Any]:
    """Accuracy and F1 judge the best labels; coverage and precision judge those given."""
    gold, best = predictions.gold, predictions.best
    names = [*predictions.labels, None]
    cells = sorted(confusion_cells(gold, best).items(), key=lambda cell: (-len(cell[1]), cell[0]))
    scores = label_scores(gold, best, predictions.labels)
    per_label = scores.pop("per_label")
    return {
        "n_texts": int(predictions.labelled.sum()),
        "multi_label": predictions.multi_label,
        **scores,
        "ece": calibration_error(predictions.probs, gold, best),
        **abstention_scores(gold, predictions.given),
        "target_precision": calibration.precision,
        "min_confidence": calibration.min_confidence,
        "temperature": calibration.temperature,
        "per_label": per_label,
        "confusions": [
            {"true": names[true], "predicted": names[chosen], "count": len(texts)}
            for (true, chosen), texts in cells
            if true != chosen
        ],
    }
