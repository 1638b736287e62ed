"""Testing whether a share has stepped up or down at the start of some period."""

import numpy as np

from ...runtime.decisions import Array


def split_at(sums: Array, starts: Array) -> tuple[Array, Array]:
    """Add up (periods, columns) `sums` before each of the `starts`, and from it on."""
    before = sums.cumsum(0)[starts - 1]
    return before, (sums.sum(0) - before).clip(0)


def step_scores(counts: Array, totals: Array, starts: Array) -> Array:
    """Compute a (starts, columns) z score of the later share against the earlier, by the G-test.

    Args:
        counts, totals: (periods, columns), each count and the number of texts that it is among.
    """
    from scipy.special import rel_entr

    pooled = counts.sum(0) / totals.sum(0).clip(1)
    deviance, shares = np.zeros(()), []
    for count, total in zip(split_at(counts, starts), split_at(totals, starts), strict=True):
        share = (count / total.clip(1)).clip(0, 1)
        divergence = rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled)
        deviance = deviance + 2 * total * np.nan_to_num(divergence, posinf=0)
        shares.append(share)
    return np.sign(shares[1] - shares[0]) * np.sqrt(deviance.clip(0))


def least_score(false_alarms: float, n_tests: int) -> float:
    """Find the z score that any of `n_tests` passes by chance this often at most (Bonferroni)."""
    from scipy.stats import norm

    return float(norm.isf(false_alarms / 2 / max(n_tests, 1)))
