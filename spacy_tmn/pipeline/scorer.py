"""spaCy's `cats_*` scores, over the texts that have labels, and accuracy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from spacy.scorer import Scorer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import registry

from .targets import is_labelled


def score_cats(
    examples: Iterable[Example],
    *,
    labels: Sequence[str],
    multi_label: bool,
    thresholds: Mapping[str, float],
    **_: Any,
) -> dict[str, Any]:
    """Score the best label, or those above their `thresholds`, whatever the confidence.

    A gold label that the model lacks counts as missed. With several labels a text,
    accuracy is the share of texts that have all their known labels right.
    """
    scored = [eg for eg in examples if is_labelled(eg.reference.cats, multi_label=multi_label)]
    if not scored:
        return {"cats_score": None, "cats_accuracy": None}
    predicted_docs = {id(eg.predicted) for eg in scored}

    def get_cats(doc: Doc, attr: str = "cats") -> dict[str, float]:
        """Move each label's threshold to 0.5, since spaCy takes one for all."""
        if not multi_label or id(doc) not in predicted_docs:
            return doc.cats
        return {label: doc.cats.get(label, 0.0) - thresholds[label] + 0.5 for label in labels}

    def true_labels(cats: Mapping[str, float], among: Iterable[str]) -> set[str]:
        if multi_label:
            return {label for label in among if cats.get(label, 0.0) >= 0.5}
        return {max(among, key=lambda label: cats.get(label, 0.0))}

    n_right, in_use = 0, set()
    for eg in scored:
        cats = eg.reference.cats
        gold = true_labels(cats, cats)
        guess = true_labels(get_cats(eg.predicted), cats if multi_label else labels)
        n_right += gold == guess
        in_use |= gold | guess
    # A label that is neither in the data nor predicted would count as an F of 0.
    scores = Scorer.score_cats(
        scored, "cats", getter=get_cats, labels=sorted(in_use), multi_label=multi_label
    )
    for key in ("cats_f_per_type", "cats_auc_per_type"):
        scores[key] = dict(sorted(scores[key].items()))
    return scores | {"cats_accuracy": n_right / len(scored)}


@registry.scorers("spacy_tmn.scorer.v1")
def make_scorer() -> Callable[..., dict[str, Any]]:
    return score_cats
