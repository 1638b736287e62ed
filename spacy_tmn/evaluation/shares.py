"""How many texts have each label, which is not how many the classifier gives it to.

Errors flow from common labels to rare ones, so counting predictions inflates what is rare and
flattens every change. Each text here has one of K classes.
"""

import numpy as np

from ..runtime.decisions import Array, probabilities

_BIAS_SPREAD = 0.5
"""The standard deviation of the prior on a label's bias."""
_MAX_ROUNDS = 200
_SETTLED = 1e-5
_INTERVAL_WEIGHT = 4.0
ESTIMATE_WEIGHT = 20.0
"""Within a predicted class, the model counts as this many checked rows: few for an interval, which
must hold when the model is wrong, and more for the estimate, which one odd row should not sway."""
_UNEXPECTED = 0.5
"""This many rows more are spread over all classes, for errors that the model never expects."""
_N_DRAWS = 1000
_N_RAKING_ROUNDS = 100


def fit_biases(logits: Array, gold: Array, *, multi_label: bool) -> tuple[Array, Array]:
    """A bias for each label's calibrated logit, and the mean probabilities that result.

    With them, each label's probabilities add up to about its true count (Alexandari et al., 2020).
    """
    from scipy.optimize import root

    def gradient(biases: Array) -> Array:
        errors = probabilities(logits + biases, multi_label=multi_label) - gold
        return np.nansum(errors, 0) + biases / _BIAS_SPREAD**2

    biases = root(gradient, np.zeros(logits.shape[1])).x
    return biases, probabilities(logits + biases, multi_label=multi_label).mean(0)


def adjust(probs: Array, weights: Array, source: Array, leaning: Array) -> Array:
    """The (texts, K) probabilities under the texts' own shares, by EM (Saerens et al., 2002).

    Args:
        weights: How many texts each row stands for.
        source: The shares under which `probs` are calibrated.
        leaning: Counts that are added to the texts' own, as a prior.
    """
    ratios, shares = probs / source, leaning / leaning.sum()
    for _ in range(_MAX_ROUNDS):
        counts = shares * ((weights / (ratios @ shares)) @ ratios)
        shares, before = (counts + leaning) / (weights.sum() + leaning.sum()), shares
        if np.abs(shares - before).max() < _SETTLED:
            break
    return ratios * shares / (ratios @ shares)[:, None]


def combine(
    expected: Array, checked: Array, rng: np.random.Generator, weight: float = ESTIMATE_WEIGHT
) -> tuple[Array, Array]:
    """The (K,) estimated counts, and (draws, K) counts that the evidence allows.

    Args:
        expected: (strata, K), the counts that the model expects within each predicted class.
        checked: (strata, K), the true classes of a random sample of those texts.
        weight: As how many checked rows the model counts in each stratum, for the estimate.
    """
    sizes, n_checked = expected.sum(1), checked.sum(1)
    left, means = (sizes - n_checked).clip(0), expected / sizes.clip(1e-9)[:, None]
    shares = (checked + weight * means) / (n_checked + weight)[:, None]
    draws = np.tile(checked.sum(0), (_N_DRAWS, 1))
    for stratum in np.flatnonzero(left):
        weights = checked[stratum] + _INTERVAL_WEIGHT * means[stratum] + _UNEXPECTED / len(means.T)
        draws += rng.multinomial(round(left[stratum]), rng.dirichlet(weights, _N_DRAWS))
    return checked.sum(0) + left @ shares, draws


def perplexity(counts: Array) -> float:
    """How many classes of equal size would be as varied as those with these `counts`."""
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-shares @ np.log(shares)))


def rows_to_halve(n_checked: int, sizes: Array) -> int:
    """About how many more checked rows would halve the intervals, for strata of these `sizes`."""
    total, weight = sizes.sum(), n_checked + _INTERVAL_WEIGHT * perplexity(sizes)
    variance = max(0, total - n_checked) / weight  # It is the rows left, over the rows known.
    return round(3 * variance * weight / (4 + variance))


def rake(counts: Array, totals: Array) -> Array:
    """Scale (groups, K) counts to these `totals` of the classes. Each group keeps its size."""
    sizes, counts = counts.sum(1, keepdims=True), counts + 1e-9
    for _ in range(_N_RAKING_ROUNDS):
        counts *= totals / counts.sum(0).clip(1e-30)
        counts *= sizes / counts.sum(1, keepdims=True).clip(1e-30)
    return counts
