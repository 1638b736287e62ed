"""Logistic regression on sentence vectors. Unlike scikit-learn's, it takes soft labels."""

from typing import Any

import numpy as np

from ...runtime.sentence_head import Probe
from ...runtime.vectors import Floats, unit

C = 10.0
"""The usual inverse strength of the regularisation."""
_MAX_ITERATIONS = 60
_BIAS_INPUT = 1.0
"""Independent labels need a bias. It is the weight of one more input, which has this value."""


def fit_probe(
    vectors: Floats,
    centre: Floats,
    targets: Floats,
    row_weights: Floats,
    *,
    c: float,
    multi_label: bool,
    offset: Floats | float = 0.0,
    start: Probe | None = None,
) -> Probe:
    """Fit a linear probe that minimises the weighted cross entropy plus |W|² / 2c.

    Args:
        vectors: (texts, width).
        centre: Is taken off each vector.
        targets: (texts, labels), with NaN where a label of a `multi_label` text is unknown.
        row_weights: How many examples each text counts as.
        c: The inverse strength of the regularisation, as in scikit-learn.
        offset: Is added to each text's logits, and is not fitted.
        start: An earlier fit with that offset, to go on from.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, log_softmax

    inputs = np.pad(unit(vectors - centre), [(0, 0), (0, 1)])
    inputs[:, -1] = _BIAS_INPUT * multi_label
    scales = (row_weights[:, None] * ~np.isnan(targets)).astype(np.float32)
    targets = np.nan_to_num(targets).astype(np.float32)
    first = np.zeros((inputs.shape[1], targets.shape[1]))
    if start is not None:
        first = np.vstack([start.weights, (start.bias - offset) / _BIAS_INPUT])

    def cost(flat: Floats) -> tuple[float, Any]:
        weights = flat.reshape(first.shape).astype(np.float32)
        logits = inputs @ weights + np.float32(offset)
        if multi_label:
            losses, probs = np.logaddexp(0, logits) - targets * logits, expit(logits)
        else:
            log_probs = log_softmax(logits, 1)
            losses, probs = -targets * log_probs, np.exp(log_probs)
        gradient = inputs.T @ (scales * (probs - targets)) + weights / c
        penalty = flat @ flat / (2 * c)
        return (scales * losses).sum(dtype=float) + penalty, gradient.astype(float).ravel()

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-5}
    found = minimize(cost, first.ravel(), jac=True, method="L-BFGS-B", options=options).x
    weights = found.reshape(first.shape).astype(np.float32)
    return Probe(centre, weights[:-1], _BIAS_INPUT * weights[-1] + np.float32(offset))
