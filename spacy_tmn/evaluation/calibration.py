"""Fitting a `Calibration` on dev. Each part keeps its default until dev says otherwise."""

import numpy as np

from ..runtime.decisions import Mask, margin, probabilities, top_label
from .intervals import Z_95, wilson
from .predictions import Array
from .scores import micro_f1, precision_curve

_LOG_TEMPERATURE_SPREAD = 0.3
"""The standard deviation of the prior on a temperature or a blend's factor.
It outweighs a dev of a few dozen texts."""
_THRESHOLDS = np.arange(1, 20) / 20
_N_ROUNDS = 4
_LAST_GAP = 0.98
_N_QUANTILES = 201
_FEWEST_FOR_NOVELTY = 5
_CASCADE_LOSS = 0.002
"""The accuracy that a cascade may be expected to lose, which is less than another seed changes."""
FEWEST_FOR_CASCADE = 500
"""With fewer held-out texts, one more error would be more than that."""


def fit_temperature(logits: Array, gold: Array, *, multi_label: bool) -> float:
    """The most probable temperature, under a log-normal prior around 1.

    The prior keeps a dev without errors from driving every probability to 0 or 1.
    """
    from scipy.optimize import minimize_scalar

    logits = logits.astype(np.float64)

    def cost(log_temperature: float) -> float:
        likelihood = _log_likelihood(np.exp(-log_temperature) * logits, gold, multi_label)
        return 0.5 * (log_temperature / _LOG_TEMPERATURE_SPREAD) ** 2 - likelihood

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), method="bounded").x))


def fit_blend(parts: Array, gold: Array, *, multi_label: bool, fixed: Array | float = 0.0) -> Array:
    """The most probable positive factor for each of the (texts, parts, labels) of the logits."""
    from scipy.optimize import minimize

    def cost(log_factors: Array) -> float:
        logits = fixed + np.exp(log_factors) @ parts
        surprise = 0.5 * float(log_factors @ log_factors) / _LOG_TEMPERATURE_SPREAD**2
        return surprise - _log_likelihood(logits, gold, multi_label)

    return np.exp(minimize(cost, np.zeros(parts.shape[1]), method="L-BFGS-B").x)


def _log_likelihood(logits: Array, gold: Array, multi_label: bool) -> float:
    from scipy.special import log_expit, log_softmax

    if multi_label:
        return float(log_expit(np.where(gold == 1, logits, -logits)[~np.isnan(gold)]).sum())
    return float(log_softmax(logits, axis=1)[gold == 1].sum())


def fit_sure_margin(fast: Array, full: Array, *, multi_label: bool) -> float | None:
    """Find the lowest margin above which the `fast` logits can stand in for the `full` ones.

    A text's loss is how much less probable the full model finds the fast answer than its own.
    That is far less noisy than counting errors. As in conformal risk control, the next text is
    assumed to be a total loss. With too few texts, there is no margin.
    """
    probs = probabilities(full, multi_label=multi_label)
    if multi_label:
        losses = (np.abs(2 * probs - 1) * ((fast > 0) != (full > 0))).max(1)
    else:
        losses = probs.max(1) - probs[top_label(fast)]
    margins = margin(fast, multi_label=multi_label)
    surest_first = np.argsort(-margins)
    risks = (losses[surest_first].cumsum() + 1) / (len(losses) + 1)
    n_sure = int((risks <= _CASCADE_LOSS).sum())
    return float(margins[surest_first[n_sure - 1]]) if n_sure else None


def fit_thresholds(probs: Array, gold: Array, default: float = 0.5) -> tuple[float, ...]:
    """A threshold for each label, such that micro-F1 on dev is no lower than at `default`.

    Giving a label raises F1 if its chance of being right is over F1 / 2. Since F1 in turn
    depends on the thresholds, they are fitted a few times over.
    """
    fits = [[default] * probs.shape[1]]
    scores = [micro_f1(gold, probs >= default)]
    for _ in range(_N_ROUNDS):
        worth = np.nan_to_num(gold - scores[-1] / 2)
        fits.append([_move(p, w, default) for p, w in zip(probs.T, worth.T, strict=True)])
        scores.append(micro_f1(gold, probs >= np.array(fits[-1])))
    return tuple(fits[int(np.argmax(scores))])


def _move(probs: Array, worth: Array, default: float) -> float:
    """Leave `default` only for a gain of two standard errors, which a rare label cannot show."""
    changes = ((probs >= _THRESHOLDS[:, None]).astype(np.int8) - (probs >= default)) * worth
    gains = changes.sum(1) - 2 * np.sqrt((changes**2).sum(1))
    best = np.lexsort((np.abs(_THRESHOLDS - default), -gains.round(9)))[0]
    return float(_THRESHOLDS[best]) if gains[best] > 1e-9 else default


def fit_min_confidence(
    probs: Array, gold: Array, chosen: Mask, precision: float
) -> tuple[float, float]:
    """The lowest confidence from which `chosen` is as precise as asked, and what dev shows there.

    A cut that only just passes on dev fails on half of all new data, so what dev shows is
    taken to be the lower end of its 95% interval. If no cut passes,
    the one that comes closest is returned, or the median confidence if that is higher. With
    nothing to go by, a label must be as probable as the precision.
    """
    levels, n, right = precision_curve(probs, gold, chosen)
    if not len(levels):
        return precision, 0.0
    shown = wilson(right, n)[0]
    cut = np.flatnonzero(shown >= min(precision, shown.max()))[-1]
    if shown[cut] < precision:
        cut = min(cut, np.searchsorted(n, n[-1] / 2))
    # A little lower, so that rounding cannot move a text of dev across the cut.
    below = levels[cut + 1] if cut + 1 < len(levels) else _LAST_GAP * levels[cut]
    return float((levels[cut] + below) / 2), float(shown[cut])


def fit_recall_cut_off(probs: Array, recall: float) -> tuple[float, float]:
    """Find the highest probability that enough of a label's texts reach, and what dev shows there.

    As for precision, that is the lower end of the 95% interval. If no cut-off passes, the one
    returned lets all of these texts through, and any other with over 1 - `recall`.

    Args:
        probs: The label's probability for each text that has it, or 0 where it cannot be given.
    """
    levels = np.sort(probs[probs > 0])[::-1]
    shown = wilson(np.arange(1, len(levels) + 1), len(probs))[0]
    if shown.max(initial=0) < recall:
        return min(1 - recall, _LAST_GAP * float(levels.min(initial=1))), float(
            shown.max(initial=0)
        )
    cut = np.argmax(shown >= recall)
    return _LAST_GAP * float(levels[cut]), float(shown[cut])


def label_rows_needed(share: float) -> int:
    """Estimate how many held-out texts of a label can show its recall or its precision."""
    return texts_needed(share) // 2


def texts_needed(precision: float) -> int:
    """About how many held-out texts can show a precision.

    That is if half of them get a label, and those have half the errors that are allowed.
    """
    return max(10, int(round(8 * Z_95**2 * precision / (1 - precision), -1)))


def fit_familiarity(familiarity: Array) -> tuple[float, ...] | None:
    """The quantiles that novelty is read from."""
    if len(familiarity) < _FEWEST_FOR_NOVELTY:
        return None
    return tuple(np.quantile(familiarity, np.linspace(0, 1, _N_QUANTILES)).tolist())
