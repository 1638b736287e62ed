"""How far a score could move on other texts of the same kind."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.decisions import Mask
from .predictions import Array

Z_95 = 1.96
_N_RESAMPLES = 500


def wilson(right: Any, n: Any, z: float = Z_95) -> tuple[Any, Any]:
    """Wilson's interval for a share, `z` standard errors wide on each side. Takes arrays too."""
    middle = right + z * z / 2
    spread = z * np.sqrt(right * (n - right) / np.maximum(n, 1) + z * z / 4)
    return (middle - spread) / (n + z * z), (middle + spread) / (n + z * z)


def share_interval(right: float, n: float) -> list[float]:
    """The 95% interval of a share."""
    return np.clip(wilson(right, n), 0, 1).round(12).tolist()


def bootstrap(counts: Array, score: Callable[[Array], Array]) -> list[float]:
    """The 95% interval of a score of summed `counts`, which have one row a text.

    Resampling gives a perfect score an interval of no width, so the result is widened to at
    least the `share_interval` of the same value.
    """
    from scipy.sparse import csr_array

    rng, sparse, n = np.random.default_rng(0), csr_array(counts.T), len(counts)
    sums = [sparse @ np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(_N_RESAMPLES)]
    low, high = np.quantile(score(np.array(sums)), [0.025, 0.975])
    least = share_interval(n * float(score(counts.sum(0)[None])[0]), n)
    return [min(float(low), least[0]), max(float(high), least[1])]


def paired_test(right: Mask, reference: Mask) -> dict[str, float]:
    """McNemar's exact test, given which texts each of two systems got right.

    It tells whether the other system could win on other texts, but not with another seed.
    """
    from scipy.stats import binomtest

    wins, losses = int((right & ~reference).sum()), int((~right & reference).sum())
    return {
        "difference": (wins - losses) / len(right),
        "wins": wins,
        "losses": losses,
        "p": float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
    }
