"""From a pipeline and a file to one page about them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import atomic_file, check_output
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.writers import csv_link
from ...display.html import environment
from ...display.metrics import (
    describe_confusions,
    describe_seen,
    interval,
    label_lines,
    topic_lines,
)
from ...display.topics import topic_map
from ...evaluation.calibration import fit_min_confidence
from ...evaluation.predictions import Predictions
from ...evaluation.scores import abstention_scores, coverage_curve
from ...evaluation.topics import merge_topics, profile_topics
from ...pipeline.component import Source, load_model
from ...runtime.decisions import NOVEL_FROM
from ...runtime.model import Model
from ..classify import classify_file
from ..evaluate import score_predictions
from .examples import (
    SURE_FROM,
    Mistake,
    choose_examples,
    explain_mistakes,
    find_mistakes,
    mistakes_by_label,
    novel_groups,
)

_N_TYPICAL_TEXTS = 3
_PRECISIONS = (0.8, 0.9, 0.95, 0.98, 0.99)


@takes_objects("file", "reference")
def write_report(
    model: Source | Model,
    file: Data,
    output: str | Path = "report.html",
    *,
    reference: Data = None,
    texts: Sequence[str] = (),
    title: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Path:
    """Write an HTML report that works offline, and return its path. It quotes texts of `file`.

    For a file without labels, it shows what the model makes of the texts, and no scores.

    Args:
        reference: The texts to measure topic coherence on, by default those of `file`.
        texts: Texts to explain, besides those that the report picks.
        title: The page's heading. By default it has the file's name.
        options: How to read `file`.
    """
    check_output(output, file, reference)
    model = load_model(model)
    source = "standard input" if str(file) == "-" else Path(str(file)).name
    # Opened first, so that a bad path fails before the work is done.
    with atomic_file(Path(output)) as path:
        predictions = classify_file(model, file, options, require_labels=None)
        page = render_page(
            model,
            predictions,
            metrics=score_predictions(model, predictions, reference, options),
            texts=[texts] if isinstance(texts, str) else texts,
            title=title or f"Report on {source}",
            source=source,
        )
        path.write_text(page, "utf-8")
    return Path(output)


def render_page(
    model: Model,
    predictions: Predictions,
    *,
    metrics: dict[str, Any],
    texts: Sequence[str],
    title: str,
    source: str,
) -> str:
    """Make the whole page.

    Args:
        metrics: What `evaluate` returns. Without labels, it has only the key "topics".
        texts: Texts to explain, besides those that the report picks.
        source: The file's name.
    """
    topics = merge_topics(model.get_topics(), model.topic_names)
    examples = [("Your text", model.explain(text)) for text in texts]
    context = {
        "title": title,
        "source": source,
        "n_texts": len(predictions.texts),
        "metrics": metrics,
        "has_labels": bool(model.labels),
        "is_scored": "accuracy" in metrics,
        "topic_lines": topic_lines(metrics["topics"]),
        "topics": profile_topics(topics, predictions, _N_TYPICAL_TEXTS),
    }
    if model.labels:
        context["examples"] = examples + choose_examples(model, predictions)
        context["topic_map"] = topic_map(topics, predictions)
        context |= (
            _describe_scores(model, predictions, metrics)
            if context["is_scored"]
            else _describe_routing(model, predictions)
        )
    return environment().get_template("report.html").render(context)


def _describe_scores(
    model: Model, predictions: Predictions, metrics: dict[str, Any]
) -> dict[str, Any]:
    scored, mistakes = predictions.select(predictions.scored), find_mistakes(predictions)
    return {
        "interval": interval,
        "seen": describe_seen(metrics) if metrics["n_seen"] else None,
        "label_lines": label_lines(metrics),
        "label_errors": mistakes_by_label(find_mistakes(scored), scored.labels),
        "confusions": describe_confusions(scored),
        "curve": coverage_curve(scored.probs, scored.gold, scored.best),
        "cut_offs": [_cut_off(scored, precision) for precision in _PRECISIONS],
        "n_errors": len(mistakes),
        "errors": explain_mistakes(model, mistakes),
        "errors_csv": csv_link(list(map(_as_row, mistakes))),
        "sure_from": SURE_FROM,
    }


def _describe_routing(model: Model, predictions: Predictions) -> dict[str, Any]:
    counts = zip(predictions.labels, predictions.given.sum(0).tolist(), strict=True)
    has_novelty = not np.isnan(predictions.novelty).all()
    return {
        "routed": sorted(counts, key=lambda pair: -pair[1]),
        "n_abstained": int((~predictions.given.any(1)).sum()),
        "n_novel": int((predictions.novelty > NOVEL_FROM).sum()) if has_novelty else None,
        "novel_from": NOVEL_FROM,
        "novel_groups": novel_groups(model, predictions),
    }


def _cut_off(scored: Predictions, precision: float) -> dict[str, Any]:
    """Find the cut-off that `calibrate` would choose for a precision, if it ignored novelty."""
    cut, shown = fit_min_confidence(scored.probs, scored.gold, scored.best, precision)
    reached = abstention_scores(scored.gold, scored.best & (scored.probs >= cut))
    return reached | {"target": precision, "cut": cut, "is_shown": shown >= precision}


def _as_row(mistake: Mistake) -> dict[str, Any]:
    return {
        "row": mistake.row,
        "text": mistake.text,
        "label": "|".join(mistake.true),
        "predicted_label": "|".join(mistake.predicted),
        "probability": round(mistake.probability, 4),
        "trained_on": mistake.seen,
        "check_label": mistake.probability >= SURE_FROM,
    }
