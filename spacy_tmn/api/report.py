"""From a pipeline and a file to one page about them."""

from collections.abc import Sequence
from pathlib import Path

from spacy.language import Language

from ..atomic import atomic_file, check_output
from ..batch.classify import classify_file
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..pipeline.loading import load_pipeline
from ..report.page import render_page
from .evaluate import score_predictions
from .objects import Data, takes_objects


@takes_objects("file", "reference")
def write_report(
    model: str | Path | Language,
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
    """
    check_output(output, file, reference)
    nlp = load_pipeline(model)
    # Opened first, so that a bad path fails before the work is done.
    with atomic_file(Path(output)) as path:
        predictions = classify_file(nlp, file, options, require_labels=None)
        page = render_page(
            nlp,
            predictions,
            metrics=score_predictions(nlp, predictions, reference, options),
            texts=[texts] if isinstance(texts, str) else texts,
            title=title or "Text classification report",
            source="standard input" if str(file) == "-" else Path(str(file)).name,
        )
        path.write_text(page, "utf-8")
    return Path(output)
