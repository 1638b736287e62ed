"""spaCy's `cats_*` scores, over the texts that have labels, and accuracy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from spacy.scorer import Scorer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import registry

from ..evaluation.scores import accuracy, accuracy_interval
from ..runtime.decisions import top_label
from ..runtime.labels import TRUE_FROM, gold_array, is_labelled


def score_cats(
    examples: Iterable[Example],
    *,
    labels: Sequence[str],
    multi_label: bool,
    thresholds: Mapping[str, float],
    **_: Any,
) -> dict[str, Any]:
    """Score the best label, or those above their `thresholds`, whatever the confidence.

    Only the model's own `labels` are compared, and a text with just some other label counts as
    missed. With several labels a text, accuracy is the share of texts that have all their known
    labels right.
    """
    scored = [eg for eg in examples if is_labelled(eg.reference.cats, multi_label=multi_label)]
    if multi_label:
        scored = [eg for eg in scored if not eg.reference.cats.keys().isdisjoint(labels)]
    if not scored:
        return {"cats_score": None, "cats_accuracy": None}
    predicted_docs = {id(eg.predicted) for eg in scored}

    def get_cats(doc: Doc, attr: str = "cats") -> dict[str, float]:
        own = {label: doc.cats[label] for label in labels if label in doc.cats}
        if id(doc) not in predicted_docs:
            return own if multi_label or any(own.values()) else doc.cats
        if multi_label:  # Move each label's threshold to 0.5, since spaCy takes one for all.
            return {label: own.get(label, 0.0) - thresholds[label] + 0.5 for label in labels}
        return own

    references = [get_cats(eg.reference) for eg in scored]
    names = sorted({*labels, *(label for cats in references for label in cats)})
    gold = gold_array(references, names, multi_label=multi_label)
    predicted = (get_cats(eg.predicted) for eg in scored)
    probs = np.array([[cats.get(name, 0.0) for name in names] for cats in predicted])
    chosen = (probs >= TRUE_FROM if multi_label else top_label(probs)) & ~np.isnan(gold)
    in_use = list(compress(names, ((gold == 1) | chosen).any(0)))
    # A label that is neither in the data nor predicted would count as an F of 0.
    scores = Scorer.score_cats(
        scored, "cats", getter=get_cats, labels=in_use, multi_label=multi_label
    )
    for key in ("cats_f_per_type", "cats_auc_per_type"):
        scores[key] = dict(sorted(scores[key].items()))
    low, high = accuracy_interval(gold, chosen)
    # In a dict, since spaCy's tables would show a plain number as a percentage.
    interval = {"n_texts": len(scored), "low": low, "high": high}
    return scores | {"cats_accuracy": accuracy(gold, chosen), "cats_accuracy_interval": interval}


@registry.scorers("spacy_tmn.scorer.v1")
def make_scorer() -> Callable[..., dict[str, Any]]:
    return score_cats
