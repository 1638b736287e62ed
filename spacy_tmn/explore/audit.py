"""Which labels are probably wrong: those that a model trained on the other rows finds unlikely."""

import numpy as np

from ..runtime.decisions import probabilities
from ..teacher.probe import fit_probe
from ..vocab.vectors import Floats, Ints

_C = 10.0
_DOUBTED_WEIGHT = 0.1
"""In the second round, the weight of a row whose label the first round found very unlikely."""


def out_of_fold(vectors: Floats, gold: Floats, folds: Ints, *, multi_label: bool) -> Floats:
    """Each text's (texts, labels) probabilities, by a probe fitted on the other folds.

    Wrong labels mislead the probe too, so a second round trusts the suspects less.
    """
    probs, weights = np.full(gold.shape, 0.5, np.float32), np.ones(len(gold), np.float32)
    centre = vectors.mean(0)
    for _ in range(2):
        for fold in np.unique(folds):
            rest = folds != fold
            probe = fit_probe(
                vectors[rest], centre, gold[rest], weights[rest], c=_C, multi_label=multi_label
            )
            probs[~rest] = probabilities(probe(vectors[~rest]), multi_label=multi_label)
        # A row keeps its full weight while its label is as likely as the likeliest answer.
        likeliest = 0.5 if multi_label else probs.max(1)
        weights = ((1 - suspicion(probs, gold, multi_label=multi_label)) / likeliest).clip(
            _DOUBTED_WEIGHT, 1
        )
    return probs


def suspicion(probs: Floats, gold: Floats, *, multi_label: bool) -> Floats:
    """The probability that the given label is wrong, or that the most doubtful of several is."""
    if multi_label:
        return np.nan_to_num(np.abs(probs - gold)).max(1)
    return 1 - (probs * gold).sum(1)
