"""Fitting the sentence encoder's part of `--config encoder`."""

import numpy as np

from ..model.sentence_head import SentenceHead, SentenceSpec, encoder_files
from ..training.teacher.fitting import Evidence
from ..training.teacher.probe import Probe

_TEXTS_A_LABEL = (10, 300)
_WEIGHTS = ((0.4, 0.6), (0.6, 0.15), (0.2, 0.45))
"""Those of the network, the probe and the vote, at each of the `_TEXTS_A_LABEL`."""


def fit_sentence_head(spec: SentenceSpec, probe: Probe, evidence: Evidence) -> SentenceHead:
    """With few labels the probe counts most. With many, the network and the vote do."""
    voters = evidence.labelled & bool(spec.n_neighbours)
    votes = np.where(np.isnan(evidence.gold), evidence.prior, evidence.gold)[voters]
    size = np.log(max(1.0, evidence.labelled.sum() / evidence.gold.shape[1]))
    weights = [np.interp(size, np.log(_TEXTS_A_LABEL), ends) for ends in _WEIGHTS]
    # A label that has only its name would lose every vote.
    weights[2] *= bool(votes.any(0).all())
    return SentenceHead(
        spec,
        encoder_files(spec.name),
        probe,
        evidence.vectors[voters],
        votes,
        np.array(weights, np.float32),
        multi_label=evidence.multi_label,
    )
