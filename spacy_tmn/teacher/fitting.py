"""The teacher: a probe that is fitted on the labels, and then on its own smoothed predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.decisions import probabilities
from ..vocab.vectors import Floats, Ints, unit
from .graph import neighbour_graph, smooth
from .probe import Probe, fit_probe

C = 10.0
"""The inverse strength of the probe's regularisation."""
NAME_WEIGHT = 2.0
"""As how many examples a label's name counts."""
_N_ROUNDS = 4
_SHARPENING = 4.0
_N_BALANCING_STEPS = 3
_CUT_SHIFT = 0.5
"""How far an independent label's threshold moves to where its prior would put it."""
_TOLERANCE = 1.5
"""A label's share may differ from its prior by this factor before it is corrected."""
_NAMES_ONLY_TOLERANCE = 1.15
"""Without examples, a name that is near to many texts would take them all."""
_UNLABELLED_WEIGHT = 2.0
"""All unlabelled texts together weigh this many times the labelled ones."""
_LEAST_WEIGHT_A_LABEL = 10.0
"""With fewer examples a label than this, the unlabelled texts weigh as if there were as many."""
_MISLEADING_RANK = 0.4
"""Names are ignored if a text is nearer to this share of the others than to its own label's."""


@dataclass(frozen=True)
class Evidence:
    """What the teacher learns from.

    Attributes:
        vectors: (texts, width), of the real texts.
        gold: (texts, labels), with NaN for unknown, and so all NaN for an unlabelled text.
        names: (names, width), of the labels' names and descriptions.
        name_labels: The label of each of those.
        prior: Each label's expected share of the texts.
        multi_label: Whether a text can have any number of labels.
    """

    vectors: Floats
    gold: Floats
    names: Floats
    name_labels: Ints
    prior: Floats
    multi_label: bool

    @property
    def labelled(self) -> Any:
        return ~np.isnan(self.gold).all(1)


def fit_teacher(evidence: Evidence) -> tuple[Probe, Floats]:
    """The probe, and its (texts, labels) soft labels for the texts of the `evidence`."""
    vectors, gold, labelled = evidence.vectors, evidence.gold, evidence.labelled
    # Names alone cannot show how often labels come together, so each text is given one.
    multi_label = evidence.multi_label and bool(labelled.any())
    centre, n_labels = vectors.mean(0), gold.shape[1]
    inputs = np.vstack([vectors[labelled], evidence.names])
    targets = np.vstack([gold[labelled], np.eye(n_labels, dtype=np.float32)[evidence.name_labels]])
    weights = np.concatenate([np.ones(labelled.sum()), _weigh_names(evidence, centre)])
    probe = fit_probe(inputs, centre, targets, weights, c=C, multi_label=multi_label)
    soft = probabilities(probe(vectors), multi_label=multi_label).astype(np.float32)
    if labelled.all():
        return probe, soft

    graph, n_unlabelled = neighbour_graph(unit(vectors - centre)), (~labelled).sum()
    total = _UNLABELLED_WEIGHT * max(weights.sum(), _LEAST_WEIGHT_A_LABEL * n_labels)
    inputs = np.vstack([inputs, vectors[~labelled]])
    weights = np.concatenate([weights, np.full(n_unlabelled, min(1.0, total / n_unlabelled))])
    tolerance = _TOLERANCE if labelled.any() else _NAMES_ONLY_TOLERANCE
    for _ in range(_N_ROUNDS):
        spread = smooth(np.where(np.isnan(gold), soft, gold), graph)
        pseudo = _sharpen(spread, evidence.prior, tolerance, multi_label=multi_label)
        all_targets = np.vstack([targets, pseudo[~labelled]])
        probe = fit_probe(
            inputs, centre, all_targets, weights, c=C, multi_label=multi_label, start=probe
        )
        soft = probabilities(probe(vectors), multi_label=multi_label).astype(np.float32)
    return probe, pseudo


def _weigh_names(evidence: Evidence, centre: Floats) -> Floats:
    """A name stands in for all the rows of a label that has none. Misleading ones count for 0."""
    true, labels = evidence.gold == 1, evidence.name_labels
    counts = true.sum(0)
    typical = np.median(counts[counts > 0]) if counts.any() else 0.0
    rows, columns = np.nonzero(true[:, labels])
    weight = NAME_WEIGHT
    if len(rows) and len(labels) > 1:
        cosines = unit(evidence.vectors[rows] - centre) @ unit(evidence.names - centre).T
        n_nearer = (cosines > cosines[np.arange(len(rows)), columns, None]).sum(1)
        weight *= n_nearer.mean() / (len(labels) - 1) < _MISLEADING_RANK
    alone = np.maximum(NAME_WEIGHT, typical / np.bincount(labels, minlength=1)[labels])
    return np.where(counts[labels] > 0, weight, alone).astype(np.float32)


def _sharpen(probs: Floats, prior: Floats, tolerance: float, *, multi_label: bool) -> Floats:
    """Raise the odds to a power, and move each label's mean towards its prior."""
    probs = probs.clip(1e-6, 1 - 1e-6)
    logits = _SHARPENING * np.log(probs / (1 - probs) if multi_label else probs)
    if multi_label:
        # A label's best texts are its likeliest ones, however low a few examples leave them.
        cuts = [
            np.quantile(column, 1 - share) for column, share in zip(logits.T, prior, strict=True)
        ]
        logits -= _CUT_SHIFT * np.array(cuts, dtype=np.float32)
    else:
        for _ in range(_N_BALANCING_STEPS):
            excess = probabilities(logits, multi_label=False).mean(0) / (prior / prior.sum())
            logits -= np.log(excess / excess.clip(1 / tolerance, tolerance))
    return probabilities(logits, multi_label=multi_label).astype(np.float32)
