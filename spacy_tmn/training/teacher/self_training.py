"""The teacher: a probe that is fitted on the labels, and then on its own smoothed predictions."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...evaluation.shares import perplexity
from ...runtime.decisions import Mask, probabilities
from ...runtime.sentence_head import Probe, lift
from ...runtime.terms import TermIndex
from ...runtime.vectors import Floats, Ints, unit
from ..dataset import Dataset, Kind
from ..terms import TERMS_SCALE, count_terms, fit_lsa, fit_ridge
from .graph import neighbour_graph, smooth
from .probe import C, fit_probe
from .trust import Trust, fit_trust

_LEAST_COUNT = 1e-3
_ESTIMATE_WEIGHT = 20.0
"""Beside the rows that were drawn at random, the other rows' shares count as this many rows."""
_STATED_TOLERANCE = 1.2
NAME_WEIGHT = 2.0
"""As how many examples a label's name counts."""
_N_ROUNDS = 5
_AUGMENTED_SHARPENING = 2.0
_NAMES_ONLY_NEIGHBOURS_SHARE = 0.8
_AGREEMENT = (0.5, 0.65)
_TERMS_A_TEXT = (30, 90)
"""The ranges of `_doubt`'s two signs over which it moves between 0 and 1."""
_NAME_SHARPNESS = 3.0
"""With names alone and doubtful vectors, a text's cosine with a name counts this much in every
round. Otherwise the labels drift to whatever divides the texts most."""
_EVENNESS = (0.6, 0.9)
"""The nearest names' perplexity, as a share of the labels, from skewed classes to equal ones.
Vague names alone bring it down to about 0.85."""
_EVEN_SHARE = 0.3
"""A name that draws no text still counts as having this share of an average name's texts."""
_SHARPENING = 4.0
_OFFSET_RANGE = (1, 3)
"""Where the shares move the logits this far apart, the commonest label should be given more often
than it is true. The probabilities are then balanced before they are sharpened, and not after."""
_N_BALANCING_STEPS = 3
_MOSTLY = 0.9
_TOP_LOGIT_FLOOR = 0.5
"""If `_MOSTLY` texts have a label, a text's best independent label gets at least this logit.
From a few examples, a probe ranks labels well, but finds them all unlikely."""
_UNLABELLED_WEIGHT = 2.0
"""All unlabelled texts together weigh this many times the labelled ones."""
_LEAST_WEIGHT_A_LABEL = 10.0
"""With fewer examples a label than this, the unlabelled texts weigh as if there were as many."""
_MISLEADING_RANK = 0.4
"""Names are ignored if a text is nearer to this share of the others than to its own label's."""


@dataclass(frozen=True)
class Prior:
    """Holds what is known of the labels' shares. With few labels, nothing matters as much.

    Attributes:
        shares: Each label's expected share of the texts, which is never quite 0.
        tolerances: By what factor each true share may differ from that. With no random row it is
            about 4, since people often label as many rows of a rare label as of a common one.
        is_stated: Whether the user has stated the share.
    """

    shares: Floats
    tolerances: Floats
    is_stated: Mask

    @classmethod
    def of(
        cls,
        gold: Floats,
        is_random: Mask,
        stated: Floats,
        named: Collection[int],
        *,
        multi_label: bool,
    ) -> "Prior":
        """Estimate the prior from the labelled rows, and from the shares that the user states.

        Args:
            gold: (texts, labels), with NaN for unknown.
            is_random: Whether each text was drawn at random from the user's file.
            stated: The shares that the user expects, with NaN for the others.
            named: Labels that the user has named. One with no row is taken to be a typical one.
        """
        counts = np.nansum(gold, 0, dtype=float)
        shares, seen = counts + _LEAST_COUNT, counts > 0
        if multi_label:
            shares /= (~np.isnan(gold)).sum(0) + 2 * _LEAST_COUNT
        typical = np.median(shares[seen]) if seen.any() else 1 / max(2, len(counts))
        shares[[label for label in named if not seen[label]]] = typical
        shares /= 1 if multi_label else shares.sum()

        drawn = np.nansum(gold[is_random], 0)
        n_drawn = (~np.isnan(gold[is_random])).sum(0)
        shares = (drawn + _ESTIMATE_WEIGHT * shares) / (n_drawn + _ESTIMATE_WEIGHT)
        is_stated = ~np.isnan(stated)
        tolerances = np.where(is_stated, _STATED_TOLERANCE, _tolerances(drawn))
        known = np.where(is_stated, stated.clip(_LEAST_COUNT, 1 - _LEAST_COUNT), shares)
        prior = cls(known, tolerances, is_stated)
        return prior if multi_label else prior.with_estimate(shares)

    def narrow(self, counts: Floats, trust: float) -> "Prior":
        """Move the tolerances this far, from 0 to 1, to those of `counts` drawn at random."""
        tight = np.minimum(self.tolerances, _tolerances(counts))
        return replace(self, tolerances=self.tolerances ** (1 - trust) * tight**trust)

    def with_estimate(self, sizes: Floats) -> "Prior":
        """Divide what the stated shares leave among the other labels, by their `sizes`."""
        shares, free = self.shares.copy(), ~self.is_stated
        left = max(_LEAST_COUNT, 1 - shares[self.is_stated].sum())
        shares[free] = left * sizes[free] / sizes[free].sum()
        return replace(self, shares=shares / shares.sum())


def _tolerances(counts: Floats) -> Floats:
    """A count of n has a standard error of about 1 / √n in its logarithm."""
    return np.exp(1 / np.sqrt(counts + 0.5))


@dataclass(frozen=True)
class Evidence:
    """Holds what the teacher learns from.

    Attributes:
        vectors: (texts, width), of the real texts.
        gold: (texts, labels), with NaN for unknown, and so all NaN for an unlabelled text.
        names: (names, width), of the labels' names and descriptions.
        name_labels: The label of each of those.
        terms: The sparse TF-IDF of the texts and then of the names.
        prior: What is known of the labels' shares.
        multi_label: Whether a text can have any number of labels.
    """

    vectors: Floats
    gold: Floats
    names: Floats
    name_labels: Ints
    terms: Any
    prior: Prior
    multi_label: bool

    @property
    def labelled(self) -> Any:
        return ~np.isnan(self.gold).all(1)

    @property
    def floor(self) -> float:
        """Choose `Probe.floor`, which is finite if nearly all multi-label texts have a label."""
        has_label = (self.gold[self.labelled] == 1).any(1)
        is_usual = self.multi_label and len(has_label) and has_label.mean() >= _MOSTLY
        return _TOP_LOGIT_FLOOR if is_usual else -np.inf


class ProbeTeacher:
    """Makes pseudo-labels with a linear probe on the dataset's sentence vectors.

    Args:
        prior: What is known of the labels' shares.
        index: The terms that count beside the vectors.

    Attributes:
        probe, evidence: What the last call has fitted, and on what.
    """

    probe: Probe
    evidence: Evidence

    def __init__(self, prior: Prior, index: TermIndex) -> None:
        self._prior, self._index = prior, index

    def soft_labels(self, data: Dataset, rows: Mask) -> Floats:
        """Make (texts, labels) pseudo-labels from the `rows` alone, with NaN where it has none."""
        kinds, usable = data.kinds[data.encoded], rows[data.encoded]
        is_name = usable & (kinds == Kind.NAME)
        is_augmented = usable & (kinds == Kind.AUGMENTED)
        is_text = usable & ~is_name & ~is_augmented
        texts, names = data.encoded[is_text], data.encoded[is_name]
        self.evidence = Evidence(
            vectors=data.sentence_vectors[is_text],
            gold=data.gold[texts],
            names=data.sentence_vectors[is_name],
            name_labels=data.gold[names].argmax(1),
            terms=count_terms(self._index, data.cleaned(np.append(texts, names))),
            prior=self._prior,
            multi_label=data.multi_label,
        )
        soft = np.full_like(data.gold, np.nan)
        self.probe, soft[texts] = fit_teacher(self.evidence)
        logits = _AUGMENTED_SHARPENING * self.probe(data.sentence_vectors[is_augmented])
        multi_label = data.multi_label and bool(self.evidence.labelled.any())
        soft[data.encoded[is_augmented]] = probabilities(logits, multi_label=multi_label)
        return soft


def fit_teacher(evidence: Evidence) -> tuple[Probe, Floats]:
    """Fit a probe on sentence vectors, and return it with the texts' soft pseudo-labels."""
    gold, labelled = evidence.gold, evidence.labelled
    centre = evidence.vectors.mean(0)
    # Names alone cannot show how often labels come together, so each text is given one.
    multi_label = evidence.multi_label and bool(labelled.any())
    vectors = np.vstack([evidence.vectors, evidence.names])
    name_targets = np.eye(gold.shape[1], dtype=np.float32)[evidence.name_labels]
    targets = np.vstack([gold, name_targets])
    weights = np.concatenate([labelled, _weigh_names(evidence, centre)])
    soft, offset = np.nan_to_num(gold), np.zeros(gold.shape[1], np.float32)
    if not labelled.all():
        lexical = fit_lsa(evidence.terms)(evidence.terms)
        features = unit(np.hstack([unit(vectors - centre), lexical]))
        soft, offset = _self_train(features, targets, weights, evidence, multi_label)
    probe = fit_probe(
        vectors, centre, targets, weights, c=C, multi_label=multi_label, offset=offset
    )
    return replace(probe, floor=evidence.floor), soft


def _self_train(
    features: Floats, targets: Floats, weights: Floats, evidence: Evidence, multi_label: bool
) -> tuple[Floats, Floats]:
    """Pseudo-label the unlabelled texts, and fit again on the result, for a few rounds.

    Their rows of `targets` and `weights` are filled in. Returns the soft labels, and the offset
    that the probe had for the labels' shares.
    """
    gold, known = evidence.gold, weights > 0
    origin = np.zeros(features.shape[1], np.float32)
    fit = partial(fit_probe, centre=origin, c=C, multi_label=multi_label)
    probe = fit(features[known], targets=targets[known], row_weights=weights[known])
    ridge = fit_ridge(evidence.terms[known], targets[known], weights[known])

    texts = features[: len(gold)]  # The names follow them.
    graph = neighbour_graph(texts)
    doubt = _doubt(probe(texts).argmax(1), graph, evidence.terms)
    trust, nearness = Trust(), np.ones_like(gold)
    if not evidence.labelled.any():
        share = doubt * trust.neighbours + (1 - doubt) * _NAMES_ONLY_NEIGHBOURS_SHARE
        trust, cosines = Trust(neighbours=share), _match_names(evidence)
        nearness = np.exp(doubt * _NAME_SHARPNESS * cosines)
        evidence = replace(evidence, prior=_prior_from_names(evidence.prior, cosines, graph))
    elif not multi_label:
        trust = fit_trust(features, evidence.terms, targets, weights, graph, doubt)
        prior = evidence.prior.narrow(np.nansum(gold, 0), min(1.0, trust.prior))
        evidence = replace(evidence, prior=prior)
    log_shares = np.log(evidence.prior.shares.clip(min=0.5 / max(1, known.sum())))
    offset = (trust.prior * (log_shares - log_shares.mean())).astype(np.float32)
    if trust.prior:
        probe = fit(
            features[known], targets=targets[known], row_weights=weights[known], offset=offset
        )

    unlabelled = np.flatnonzero(~evidence.labelled)
    total = _UNLABELLED_WEIGHT * max(weights.sum(), _LEAST_WEIGHT_A_LABEL * gold.shape[1])
    weights[unlabelled] = min(1.0, total / len(unlabelled))
    power = float(np.interp(np.ptp(offset), _OFFSET_RANGE, (_SHARPENING, 1)))
    sharpen = _sharpen_each if multi_label else partial(_sharpen, balanced_at=power)
    term_scale = doubt * trust.terms * TERMS_SCALE
    for n_done in range(_N_ROUNDS):
        if n_done:
            probe = fit(features, targets=targets, row_weights=weights, offset=offset, start=probe)
            ridge = fit_ridge(evidence.terms, targets, weights) if term_scale else ridge
        logits = probe(texts) + term_scale * (evidence.terms @ ridge)[: len(gold)]
        probs = probabilities(logits, multi_label=multi_label).astype(np.float32)
        spread = smooth(np.where(np.isnan(gold), probs, gold), graph, trust.neighbours)
        spread = spread.clip(1e-6, 1 - 1e-6) * nearness
        soft = sharpen(spread, evidence)
        targets[unlabelled] = soft[unlabelled]
    return soft, offset


def _doubt(guesses: Ints, graph: Any, terms: Any) -> float:
    """Estimate how much the sentence vectors miss, from 0 to 1. At 0, terms would only harm.

    The signs are that neighbours' `guesses` agree little beyond chance, or that texts are long.
    """
    links = graph.tocoo()
    agreeing = links.data[guesses[links.row] == guesses[links.col]].sum() / len(guesses)
    chance = ((np.bincount(guesses) / len(guesses)) ** 2).sum()
    kappa = (agreeing - chance) / max(1 - chance, 1e-9)
    by_neighbours = np.interp(kappa, _AGREEMENT, (1, 0))
    by_length = np.interp(terms.nnz / terms.shape[0], _TERMS_A_TEXT, (0, 1))
    return float(max(by_neighbours, by_length))


def _match_names(evidence: Evidence) -> Floats:
    """Compute (texts, labels) cosines with the nearer of each label's name and description."""
    cosines = np.zeros((evidence.gold.shape[1], len(evidence.vectors)), np.float32)
    np.maximum.at(cosines, evidence.name_labels, evidence.names @ evidence.vectors.T)
    return cosines.T


def _prior_from_names(prior: Prior, cosines: Floats, graph: Any) -> Prior:
    """Estimate the labels' shares from the name nearest to each text and its neighbours.

    A vague name draws too many texts or too few, so skewed counts go by their square roots,
    and nearly even ones are taken to be even.
    """
    nearest = smooth(cosines, graph, _NAMES_ONLY_NEIGHBOURS_SHARE).argmax(1)
    counts = np.bincount(nearest, minlength=cosines.shape[1])
    power = np.interp(perplexity(counts) / len(counts), _EVENNESS, (0.5, 0))
    prior = prior.with_estimate((counts + _EVEN_SHARE * counts.mean()) ** power)
    # Without examples, a label whose name is vague would lose its texts to the others.
    return replace(prior, tolerances=np.ones_like(prior.tolerances))


def _weigh_names(evidence: Evidence, centre: Floats) -> Floats:
    """Weigh each name as a training example.

    A name stands in for all the rows of a label that has none. Misleading names weigh 0.
    """
    true, labels = evidence.gold == 1, evidence.name_labels
    counts = true.sum(0)
    typical = np.median(counts[counts > 0]) if counts.any() else 0.0
    rows, columns = np.nonzero(true[:, labels])
    weight = NAME_WEIGHT
    if len(rows) and len(labels) > 1:
        cosines = unit(evidence.vectors[rows] - centre) @ unit(evidence.names - centre).T
        own_cosines = cosines[np.arange(len(rows)), columns, None]
        n_nearer = (cosines > own_cosines).sum(1)
        if n_nearer.mean() / (len(labels) - 1) >= _MISLEADING_RANK:
            weight = 0.0
    n_names = np.bincount(labels, minlength=1)[labels]
    alone = np.maximum(NAME_WEIGHT, typical / n_names)
    return np.where(counts[labels] > 0, weight, alone).astype(np.float32)


def _sharpen(probs: Floats, evidence: Evidence, balanced_at: float) -> Floats:
    """Raise the probabilities to a power. At `balanced_at`, each label's mean is near its prior."""
    logits, prior = balanced_at * np.log(probs), evidence.prior
    for _ in range(_N_BALANCING_STEPS):
        excess = probabilities(logits, multi_label=False).mean(0) / prior.shares
        logits -= np.log(excess / excess.clip(1 / prior.tolerances, prior.tolerances))
    return probabilities(_SHARPENING / balanced_at * logits, multi_label=False).astype(np.float32)


def _sharpen_each(probs: Floats, evidence: Evidence) -> Floats:
    """Raise the odds to a power, once texts have about as many labels as the labelled ones."""
    logits = lift(np.log(probs / (1 - probs)), evidence.floor)
    if np.isinf(evidence.floor):
        logits -= np.quantile(logits, 1 - evidence.prior.shares.mean())
    return probabilities(_SHARPENING * logits, multi_label=True).astype(np.float32)
