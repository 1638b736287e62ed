"""Estimating how many texts have each label, from sums of a classifier's answers.

Counting each text's top label understates rare labels. Adding up the probabilities leans toward
the held-out texts' shares. Undoing that lean in full, as EM does (Saerens et al., 2002), also
multiplies the model's bias on texts that differ a little from those that it was tested on. So the
lean is undone only as far as the shift exceeds that bias, and the result is mixed with the count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..runtime.decisions import Array, probabilities
from .intervals import Z_95

_BIAS_SPREAD = 0.5
"""The standard deviation of the prior on the bias that calibration fits for a label."""
_GROUP_BIAS = 0.3
"""The standard deviation of a label's log-odds between real groups, such as two countries."""
_UNKNOWN_BIAS = 0.5
"""The variance of a label's bias if no held-out text shows it."""
_SHIFTS = np.array([0.125, 0.25, 0.5, 1.0, 2.0])
"""The standard deviations that the true shifts of the labels' log-odds may have."""
_FULL_WEIGHT = 0.8
_HALF_TRUST = 10
"""The corrected probabilities' weight against the plain count, and the number of held-out texts
with which they get half of it. A wrong correction then does little harm."""
_LEAST_SHARE = 1e-6
_LEAST_PART = 1e-3
_LARGEST_SHIFT = 2.0
_SIGNIFICANT = 0.05

_INTERVAL_WEIGHT = 2.0
_ESTIMATE_WEIGHT = 20.0
"""For each predicted class, the model counts as this many checked rows: few for an interval, which
must hold when the model is wrong, and more for the estimate, which one odd row should not sway."""
_UNEXPECTED = 0.3
"""This many rows more are added to each side, for errors that the model never expects."""
_N_DRAWS = 2000
_N_RAKING_ROUNDS = 100


@dataclass(frozen=True)
class Tally:
    """Sums of a model's answers, with one row for each part of a file, or for each text.

    Attributes:
        n_texts: (parts, 1), as are the other counts of texts.
        n_wordless: The texts with no known word.
        n_novel, n_unusual: Of the others, the novel ones, and those that come next in novelty.
        n_seen: The texts that the model was trained on, with or without a label.
        given: (parts, classes), the texts that `predict` gives each class.
        top: The texts that it would give the class if it never abstained.
        expected, variance: The sums of each class's probability p, and of p(1 - p).
        expected_in_top: The sum of p over the class's `top` texts.
        topics: (parts, topics), the texts that each topic leads.
    """

    n_texts: Array
    n_wordless: Array
    n_novel: Array
    n_unusual: Array
    n_seen: Array
    given: Array
    top: Array
    expected: Array
    variance: Array
    expected_in_top: Array
    topics: Array

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(np.add, self._sums(), other._sums()))

    def __sub__(self, other: "Tally") -> "Tally":
        pairs = zip(self._sums(), other._sums(), strict=True)
        return Tally(*((own - theirs).clip(0) for own, theirs in pairs))

    def __mul__(self, weights: float | Array) -> "Tally":
        return Tally(*(sums * weights for sums in self._sums()))

    def __getitem__(self, rows: Any) -> "Tally":
        return Tally(*(sums[rows] for sums in self._sums()))

    @classmethod
    def join(cls, tallies: list["Tally"]) -> "Tally":
        return cls(*map(np.concatenate, zip(*(tally._sums() for tally in tallies), strict=True)))

    def total(self) -> "Tally":
        """Add all rows up into one."""
        return Tally(*(sums.sum(0, keepdims=True) for sums in self._sums()))

    def merge(self, parts: Array, n_parts: int) -> "Tally":
        """Add each row to the one of its part. A row whose part is -1 is left out."""
        from scipy.sparse import csr_array

        rows = np.flatnonzero(parts >= 0)
        members = csr_array((np.ones(len(rows)), (parts[rows], rows)), (n_parts, len(parts)))
        return Tally(*(members @ sums for sums in self._sums()))

    def of_classes(self, columns: slice) -> "Tally":
        """Keep only some of the classes."""
        names = ("given", "top", "expected", "variance", "expected_in_top")
        return replace(self, **{name: getattr(self, name)[:, columns] for name in names})

    def per_text(self, sums: Array) -> Array:
        """Divide each row of `sums` by its number of texts. An empty part gets 0."""
        return sums / np.where(self.n_texts > 0, self.n_texts, 1)

    def _sums(self) -> Iterator[Array]:
        return iter(vars(self).values())


def fit_biases(logits: Array, gold: Array, *, multi_label: bool) -> tuple[Array, Array]:
    """Fit a bias for each label's calibrated logit. Also returns the mean probabilities with them.

    With them, each label's probabilities add up to about its true count (Alexandari et al., 2020).
    """
    from scipy.optimize import root

    def gradient(biases: Array) -> Array:
        errors = probabilities(logits + biases, multi_label=multi_label) - gold
        return np.nansum(errors, 0) + biases / _BIAS_SPREAD**2

    biases = root(gradient, np.zeros(logits.shape[1])).x
    return biases, probabilities(logits + biases, multi_label=multi_label).mean(0)


def bias_variance(tally: Tally, n_held_out: int, of_group: float = _GROUP_BIAS) -> Array:
    """Estimate the variance of the error in each class's log-odds, on a real group of texts.

    An error of b adds about b · `tally.variance` to the class's count.

    Args:
        of_group: The standard deviation of the part that no number of held-out texts removes.
    """
    information = n_held_out * tally.per_text(tally.variance)
    return of_group**2 + 1 / (information + 1 / _UNKNOWN_BIAS)


def correct(tally: Tally, source: Array, n_held_out: int, *, multi_label: bool) -> Array:
    """Estimate the (parts, labels) counts.

    Args:
        source: The labels' shares among the held-out texts.
    """
    from scipy.special import expit, logit, softmax

    shares, source = _clip_share(tally.per_text(tally.expected)), _clip_share(source)
    # The part of a label's variance that the texts explain is how far its share follows a shift.
    unexplained = tally.per_text(tally.variance) / (shares * (1 - shares))
    unexplained = unexplained.clip(_LEAST_PART, 1 - _LEAST_PART)
    explained = 1 - unexplained

    # What is observed is explained · shift + unexplained · bias + chance.
    observed = logit(shares) - logit(source)
    sampling = 1 / max(n_held_out, 1) + 1 / tally.n_texts.clip(1)
    chance = sampling * explained / (source * (1 - source))
    noise = unexplained**2 * bias_variance(tally, n_held_out) + chance

    # All labels together show how large the shifts are (empirical Bayes).
    spreads = _SHIFTS[:, None, None] ** 2
    variances = explained**2 * spreads + noise
    log_likelihoods = -0.5 * (observed**2 / variances + np.log(variances)).sum(-1, keepdims=True)
    gains = (softmax(log_likelihoods, 0) * explained * spreads / variances).sum(0)

    corrected = expit(logit(shares) + unexplained * gains * observed)
    if multi_label:
        corrected *= tally.n_texts
    else:
        corrected *= tally.top.sum(1, keepdims=True) / corrected.sum(1, keepdims=True)
    weight = _FULL_WEIGHT * n_held_out / (n_held_out + _HALF_TRUST)
    return (1 - weight) * tally.top + weight * corrected


def margins(tally: Tally, source: Array, n_held_out: int) -> Array:
    """Say how far off each of the (parts, classes) estimates may be, 19 times in 20.

    Beside chance and the model's bias, it allows for half of the shift that `correct` could
    undo, and for half of the gap between the plain count and the summed probabilities.
    """
    from scipy.special import logit

    shift = logit(_clip_share(tally.per_text(tally.expected))) - logit(_clip_share(source))
    shift = shift.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    log_odds = bias_variance(tally, n_held_out) + (shift / 2) ** 2
    gap = (tally.top - tally.expected) / 2
    return Z_95 * np.sqrt(tally.variance + tally.variance**2 * log_odds + gap**2)


def _clip_share(shares: Array) -> Array:
    return shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)


def combine(counts: Array, tally: Tally, checked: Tally, n_strata: float) -> tuple[Array, Array]:
    """Improve one part's counts with a random sample of its texts, and bound them.

    Each class has two strata: the texts whose top class it is, and the others.

    Args:
        counts: (1, classes), the model's own estimates.
        checked: The sample's tally, with the true classes in place of the probabilities.
        n_strata: How many classes the model predicts, as from `perplexity`.

    Returns:
        The (classes,) counts, and their (2, classes) 95% intervals.
    """
    sizes = np.vstack([tally.top, tally.n_texts - tally.top])
    n_checked = np.vstack([checked.top, checked.n_texts - checked.top])
    n_true = np.vstack([checked.expected_in_top, checked.expected - checked.expected_in_top])
    n_left = (sizes - n_checked).clip(0).round().astype(int)

    in_top = counts * tally.expected_in_top / tally.expected.clip(_LEAST_SHARE)
    in_top = np.minimum(in_top, tally.top)
    rates = (np.vstack([in_top, counts - in_top]) / sizes.clip(1)).clip(0, 1)
    strata = np.array([[1], [max(n_strata - 1, 1)]])

    rng, weight = np.random.default_rng(0), _INTERVAL_WEIGHT * strata
    hits = n_true + weight * rates + _UNEXPECTED
    misses = n_checked - n_true + weight * (1 - rates) + _UNEXPECTED
    draws = rng.binomial(n_left, rng.beta(hits, misses, (_N_DRAWS, *hits.shape)))
    bounds = np.quantile((n_true + draws).sum(1), [0.025, 0.975], 0)

    weight = _ESTIMATE_WEIGHT * strata
    estimates = (n_true + n_left * (n_true + weight * rates) / (n_checked + weight)).sum(0)
    return estimates.clip(*bounds), bounds


def perplexity(counts: Array) -> float:
    """Say how many classes of equal size would be as varied as those with these `counts`."""
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-shares @ np.log(shares)))


def rows_to_halve(n_checked: int, n_texts: int, n_strata: float) -> int:
    """Estimate how many more checked rows would halve the intervals of `combine`."""
    weight = n_checked + _INTERVAL_WEIGHT * n_strata
    variance = max(0, n_texts - n_checked) / weight  # It is the rows left, over the rows known.
    return round(3 * variance * weight / (4 + variance))


def rake(counts: Array, totals: Array, sizes: Array, *, multi_label: bool) -> Array:
    """Scale (parts, classes) counts to the classes' `totals`, within the parts' `sizes`."""
    counts = counts + 1e-9
    for _ in range(_N_RAKING_ROUNDS):
        counts *= totals / counts.sum(0).clip(1e-30)
        if multi_label:
            counts = np.minimum(counts, sizes)
        else:
            counts *= sizes / counts.sum(1, keepdims=True).clip(1e-30)
    return counts


def compare_parts(counts: Array, low: Array, high: Array, tally: Tally) -> Array:
    """Tell where a class has a higher (1) or lower (-1) share in a part than in all the others.

    The difference must exceed chance and the model's bias between groups, and the others' share
    must lie outside the part's range from `low` to `high`. If all parts have the same share, a
    class is wrongly marked in any of them about 1 time in 10 to 20.
    """
    from scipy.stats import norm

    if len(counts) < 2:
        return np.zeros(counts.shape, int)
    others = tally.total() - tally
    own_share, other_share = tally.per_text(counts), others.per_text(counts.sum(0) - counts)
    middle = ((own_share + other_share) / 2).clip(0, 1)
    variance = sum(
        middle * (1 - middle) / side.n_texts + (_GROUP_BIAS * side.per_text(side.variance)) ** 2
        for side in (tally, others)
    )
    limit = norm.isf(_SIGNIFICANT / 2 / len(counts)) * np.sqrt(variance)
    is_higher = other_share + _LEAST_SHARE < np.minimum(own_share - limit, tally.per_text(low))
    is_lower = other_share - _LEAST_SHARE > np.maximum(own_share + limit, tally.per_text(high))
    return is_higher.astype(int) - is_lower
