"""From saved predictions to scores, and a paired test against TMN."""

from typing import Any

from ..evaluation.scores import exact_matches, label_scores
from .results import Result
from .systems import REFERENCE
from .task import Bools, Split


def score_results(results: dict[str, Result], split: Split, labels: list[str]) -> dict[str, Any]:
    """Each system's row of the comparison."""
    from scipy.stats import binomtest

    chosen = {name: result.chosen(labels) for name, result in results.items()}
    right = {name: exact_matches(split.targets, given) for name, given in chosen.items()}
    rows = {}
    for name, result in results.items():
        interval = binomtest(int(right[name].sum()), len(split.docs)).proportion_ci(method="wilson")
        paired = REFERENCE in right and name != REFERENCE
        rows[name] = {
            **label_scores(split.targets, chosen[name], labels),
            "accuracy_interval": [float(interval.low), float(interval.high)],
            "against_tmn": paired_test(right[name], right[REFERENCE]) if paired else None,
            **{key: value for key, value in vars(result).items() if key != "predictions"},
        }
    return rows


def paired_test(right: Bools, reference: Bools) -> dict[str, float]:
    """McNemar's exact test, given which texts each of two systems got right.

    It asks whether other texts could reverse the order, not whether another seed could.
    """
    from scipy.stats import binomtest

    wins, losses = int((right & ~reference).sum()), int((~right & reference).sum())
    return {
        "difference": (wins - losses) / len(right),
        "wins": wins,
        "losses": losses,
        "p": float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
    }
