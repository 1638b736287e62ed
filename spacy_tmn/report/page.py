"""Filling in the report's template."""

from collections.abc import Sequence
from typing import Any

from spacy.language import Language

from ..display.html import environment
from ..display.metrics import label_lines, topic_lines
from ..evaluation.predictions import Predictions
from ..evaluation.scores import coverage_curve
from ..evaluation.topics import profile_topics
from ..pipeline.classify import explain_text
from ..pipeline.component import find_component
from .examples import confident_errors, typical_successes, wrong_cells
from .matrices import confusion_matrix, shown_columns, topic_map

_N_TYPICAL_TEXTS = 3


def render_page(
    nlp: Language,
    predictions: Predictions,
    *,
    metrics: dict[str, Any],
    texts: Sequence[str],
    title: str,
    source: str,
) -> str:
    """The whole page. Its size depends on the labels and topics, and hardly on the texts."""
    columns = shown_columns(predictions)
    chosen = [explain_text(nlp, text) for text in texts]
    return (
        environment(__package__)
        .get_template("report.html")
        .render(
            title=title,
            source=source,
            metrics=metrics,
            label_lines=label_lines(metrics),
            topic_lines=topic_lines(metrics["topics"]),
            confusion=confusion_matrix(predictions, columns),
            curve=coverage_curve(predictions.probs, predictions.gold, predictions.best),
            topics=profile_topics(find_component(nlp).get_topics(), predictions, _N_TYPICAL_TEXTS),
            topic_map=topic_map(predictions, columns),
            n_errors=int(wrong_cells(predictions).any(1).sum()),
            errors=confident_errors(nlp, predictions),
            examples=chosen + typical_successes(nlp, predictions),
        )
    )
