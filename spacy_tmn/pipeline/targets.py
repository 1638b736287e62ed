"""The gold `cats` of training examples: checked, counted, and as targets."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from spacy.tokens import Doc
from spacy.training import Example

from ..errors import TMNError
from ..runtime.labels import cats_to_array, is_labelled
from ..runtime.vectors import Floats

SYNTHETIC = "spacy_tmn.synthetic"
"""Set in a reference Doc's `user_data`, this keeps a made-up text from the topic model."""

_MAX_TOTAL = 1.01
"""Single-label cats may add up to this, which allows for rounding."""


def check_cats(doc: Doc, *, multi_label: bool) -> None:
    values = doc.cats.values()
    if not all(isinstance(value, int | float | np.number) and 0 <= value <= 1 for value in values):
        raise TMNError(f"The cats of {doc.text[:60]!r} must be numbers from 0 to 1: {doc.cats}")
    if not multi_label and sum(values) > _MAX_TOTAL:
        true = [label for label, value in doc.cats.items() if value]
        raise TMNError(
            f"The text {doc.text[:60]!r} has several labels ({true}), and textcat_tmn gives one "
            "label a text. Use the component textcat_tmn_multilabel (--multi-label)."
        )


@dataclass
class LabelCounts:
    """How often each label is true, and how often it is known to be true or false."""

    multi_label: bool
    true: dict[str, float] = field(default_factory=dict)
    known: Counter[str] = field(default_factory=Counter)
    n_labelled: int = 0

    def add(self, doc: Doc) -> None:
        check_cats(doc, multi_label=self.multi_label)
        self.n_labelled += is_labelled(doc.cats, multi_label=self.multi_label)
        self.known.update(doc.cats.keys())
        for label, value in doc.cats.items():
            self.true[label] = self.true.get(label, 0.0) + float(value)

    @property
    def has_negatives(self) -> bool:
        return sum(self.true.values()) < self.known.total()

    def prior(self, labels: Sequence[str], named: Collection[str] = ()) -> list[float]:
        """Each label's share of the texts, never quite 0.

        A label that is `named` and has no text is taken to be as common as the typical one.
        """
        shares = np.array([self.true.get(label, 0.0) for label in labels]) + 1e-3
        seen = np.array([self.true.get(label, 0.0) > 0 for label in labels], dtype=bool)
        if self.multi_label:
            shares /= np.array([self.known[label] for label in labels]) + 2e-3
        typical = np.median(shares[seen]) if seen.any() else 1 / max(2, len(labels))
        shares[~seen & np.array([label in named for label in labels], dtype=bool)] = typical
        return (shares if self.multi_label else shares / shares.sum()).tolist()


def gold_targets(docs: Sequence[Doc], labels: Sequence[str], *, multi_label: bool) -> Floats:
    """The (texts, labels) targets of labelled Docs, with NaN for unknown."""
    try:
        targets = cats_to_array([doc.cats for doc in docs], labels, multi_label=multi_label)
    except KeyError as error:
        raise TMNError(
            f"The label {error} is not among the component's ({', '.join(labels)}). To add "
            "labels to a trained model, use init_from under [initialize], or --init-from."
        ) from None
    if multi_label:
        return targets
    totals = targets.sum(1, keepdims=True)
    for index in np.flatnonzero(~(totals <= _MAX_TOTAL)).tolist():
        check_cats(docs[index], multi_label=False)
    return targets / totals


def synthetic_example(doc: Doc, cats: dict[str, float]) -> Example:
    """An example of a made-up text, which the topic model does not see."""
    doc.cats = cats
    doc.user_data = {SYNTHETIC: True}
    return Example(doc, doc)
