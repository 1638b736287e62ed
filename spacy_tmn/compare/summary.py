"""From saved predictions to scores, and a paired test against TMN."""

from typing import Any

from ..evaluation.intervals import paired_test
from ..evaluation.scores import accuracy_interval, exact_matches, label_scores
from .results import Result
from .systems import REFERENCE
from .task import Split


def score_results(results: dict[str, Result], split: Split, labels: list[str]) -> dict[str, Any]:
    """Each system's row of the comparison."""
    chosen = {name: result.chosen(labels) for name, result in results.items()}
    right = {name: exact_matches(split.targets, given) for name, given in chosen.items()}
    rows = {}
    for name, result in results.items():
        paired = REFERENCE in right and name != REFERENCE
        rows[name] = {
            **label_scores(split.targets, chosen[name], labels),
            "accuracy_interval": accuracy_interval(split.targets, chosen[name]),
            "against_tmn": paired_test(right[name], right[REFERENCE]) if paired else None,
            **{key: value for key, value in vars(result).items() if key != "predictions"},
        }
    return rows
