"""How far the teacher trusts the terms, the neighbours and the labels' shares on these texts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.decisions import Mask, probabilities
from ...runtime.vectors import Floats, Ints
from ..terms import TERMS_SCALE, fit_ridge
from .graph import smooth
from .probe import C, fit_probe

NEIGHBOURS_SHARE = 0.6
_N_FOLDS = 5
_FEWEST_LABELLED = 30
_MOST_SCORED = 1000
_USUAL_NEIGHBOURS = 0.6
"""Where spreading helps, the neighbours have at least this share of the fitted weight."""
_LEAST_WEIGHT = 0.05
_MOST_PRIOR = 1.5
_BIAS_OF_SAMPLE = (1.5, 2.5)
"""Over this range of `sampling_bias`, the labelled texts cease to look like a random sample."""


@dataclass(frozen=True)
class Trust:
    """Holds the weights of the teacher's sources of evidence, beside its probe.

    Attributes:
        terms: A factor on the ridge regression's logits.
        neighbours: The share of a text's pseudo-label that is spread from its neighbours.
        prior: A factor on the logarithms of the labels' shares. Where labels are hard to tell
            apart, a probe without them gives rare labels far too often.
    """

    terms: float = 1.0
    neighbours: float = NEIGHBOURS_SHARE
    prior: float = 0.0


def fit_trust(
    features: Floats, terms: Any, targets: Floats, weights: Floats, graph: Any, term_scale: float
) -> Trust:
    """Weigh the sources by how well they predict held-out labels, in cross-validation.

    Args:
        features, terms, targets, weights: Of the texts, and then of the labels' names. An
            unlabelled text weighs 0.
        graph: Links the texts.
        term_scale: How much the terms count otherwise.
    """
    n_texts = graph.shape[0]
    labelled = np.flatnonzero(weights[:n_texts])
    if len(labelled) < _FEWEST_LABELLED:
        return Trust()
    # Rows are often sorted by label, which a fold must not follow.
    shuffled = np.random.default_rng(0).permutation(labelled)
    folds = np.array_split(shuffled, _N_FOLDS)[: 1 + _MOST_SCORED * _N_FOLDS // len(labelled)]
    found = [_hold_out(fold, features, terms, targets, weights, graph) for fold in folds]
    probe, ridge, prior, neighbours = np.concatenate(found, 1)
    ridge, gold = term_scale * ridge, targets[np.concatenate(folds)]

    of_probe, of_terms, of_prior = _stack([probe, ridge, prior], gold, usual=[1, 1, 0])
    own, _, of_neighbours = _stack([probe + ridge, prior, neighbours], gold, usual=[0.5, 0, 1])
    of_text = max(_LEAST_WEIGHT, (of_probe + of_terms) / 2)
    helpful = of_neighbours / max(_LEAST_WEIGHT, own + of_neighbours) / _USUAL_NEIGHBOURS
    bias = sampling_bias(features[:n_texts], weights[:n_texts] > 0)
    return Trust(
        terms=of_terms / of_text,
        neighbours=NEIGHBOURS_SHARE * min(1.0, helpful),
        prior=min(_MOST_PRIOR, of_prior / of_text)
        * float(np.interp(bias, _BIAS_OF_SAMPLE, (1, 0))),
    )


def sampling_bias(vectors: Floats, chosen: Mask) -> float:
    """Measure how far the mean of the `chosen` vectors is from that of the others.

    It is the squared distance over the one that chance gives, so about 1 for a random sample.
    """
    distance = ((vectors[chosen].mean(0) - vectors[~chosen].mean(0)) ** 2).sum()
    by_chance = vectors.var(0).sum() * (1 / chosen.sum() + 1 / (~chosen).sum())
    return float(distance / max(by_chance, 1e-12))


def _hold_out(
    rows: Ints, features: Floats, terms: Any, targets: Floats, weights: Floats, graph: Any
) -> Floats:
    """Compute the (sources, rows, labels) logits for labelled `rows`, without their labels."""
    n_texts, known = graph.shape[0], weights > 0
    known[rows] = False
    origin = np.zeros(features.shape[1], np.float32)
    fitted = fit_probe(
        features[known], origin, targets[known], weights[known], c=C, multi_label=False
    )
    probe = fitted(features[:n_texts])
    ridge = TERMS_SCALE * terms[:n_texts] @ fit_ridge(terms[known], targets[known], weights[known])

    is_known, gold = known[:n_texts], targets[:n_texts]
    guesses = probabilities(probe + ridge, multi_label=False).astype(np.float32)
    spread = smooth(np.where(is_known[:, None], gold, guesses), graph, NEIGHBOURS_SHARE)
    neighbours = np.log((graph[rows] @ spread).clip(min=1e-6))
    prior = np.broadcast_to(np.log(gold[is_known].sum(0) + 0.5), neighbours.shape)
    return np.stack([probe[rows], ridge[rows], prior, neighbours])


def _stack(sources: list[Floats], gold: Floats, usual: list[float]) -> list[float]:
    """Fit the sources' most probable weights, under a standard normal prior around the `usual`."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    logits = np.stack(sources, 1)

    def cost(weights: Floats) -> float:
        likelihood = (gold * log_softmax(weights @ logits, 1)).sum()
        return float(((weights - usual) ** 2).sum() / 2 - likelihood)

    return list(map(float, minimize(cost, usual, bounds=[(0, None)] * len(usual)).x))
