"""Running a pipeline over texts, keeping arrays and not Docs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..evaluation.predictions import Predictions
from ..model.forward import Outputs
from .loading import find_component


def prepare_docs(nlp: Language, texts: Iterable[str]) -> Iterator[Doc]:
    """Docs as they reach the TMN component, so with the output of a transformer before it."""
    own = [pipe for _, pipe in nlp.pipeline].index(find_component(nlp))
    return nlp.pipe(texts, disable=nlp.pipe_names[own:])


def classify_texts(nlp: Language, texts: Sequence[str]) -> Predictions:
    tmn = find_component(nlp)
    batches = minibatch(prepare_docs(nlp, texts), nlp.batch_size)
    parts = [tmn.predict(docs) for docs in batches]
    outputs = Outputs(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Outputs))
    )
    probs = tmn.get_probabilities(outputs)
    best, given = (
        calibration.decide(probs, multi_label=tmn.multi_label, threshold=tmn.cfg["threshold"])
        for calibration in (replace(tmn.calibration, min_confidence=0.0), tmn.calibration)
    )
    return Predictions(
        texts=list(texts),
        labels=tmn.label_data,
        multi_label=tmn.multi_label,
        probs=probs,
        gold=np.full(probs.shape, np.nan, dtype=np.float32),
        best=best,
        given=given & outputs.has_words[:, None],
        **vars(outputs),
    )
