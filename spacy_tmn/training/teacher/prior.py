"""How common each label is among the texts. With few labels, nothing else matters as much."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.decisions import Mask
from ...runtime.vectors import Floats

_LEAST_COUNT = 1e-3
_ESTIMATE_WEIGHT = 20.0
"""Beside the rows that were drawn at random, the other rows' shares count as this many rows."""
_STATED_TOLERANCE = 1.2


@dataclass(frozen=True)
class Prior:
    """What is known of the labels' shares.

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
        """The prior that some rows give.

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

        drawn, n_drawn = np.nansum(gold[is_random], 0), (~np.isnan(gold[is_random])).sum(0)
        shares = (drawn + _ESTIMATE_WEIGHT * shares) / (n_drawn + _ESTIMATE_WEIGHT)
        is_stated = ~np.isnan(stated)
        # A count of n has a standard error of about 1 / √n in its logarithm.
        tolerances = np.where(is_stated, _STATED_TOLERANCE, np.exp(1 / np.sqrt(drawn + 0.5)))
        known = np.where(is_stated, stated.clip(_LEAST_COUNT, 1 - _LEAST_COUNT), shares)
        prior = cls(known, tolerances, is_stated)
        return prior if multi_label else prior.with_estimate(shares)

    def with_estimate(self, sizes: Floats) -> "Prior":
        """With what the stated shares leave divided among the other labels by their `sizes`."""
        shares, free = self.shares.copy(), ~self.is_stated
        left = max(_LEAST_COUNT, 1 - shares[self.is_stated].sum())
        shares[free] = left * sizes[free] / sizes[free].sum()
        return replace(self, shares=shares / shares.sum())
