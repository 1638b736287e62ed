"""Filling in the report's template."""

from collections.abc import Sequence
from typing import Any

from spacy.language import Language

from ..display.html import STYLE, explanation_html, heat_map, highlighted_text
from ..display.metrics import label_lines, topic_lines
from ..display.terminal import printable, shorten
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
    return _load_template().render(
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


def _load_template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("spacy_tmn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals["explanation_style"] = Markup(STYLE)
    environment.filters.update(
        percent=lambda share, digits=0: f"{share:.{digits}%}",
        number="{:,}".format,
        shorten=shorten,
        explained=lambda why: Markup(explanation_html(why)),
        highlighted=lambda why: Markup(highlighted_text(why)),
        heat_map=lambda why: Markup(heat_map(why)),
    )
    return environment.get_template("report.html")
