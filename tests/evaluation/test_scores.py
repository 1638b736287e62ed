import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from spacy_tmn.evaluation.scores import (
    abstention_scores,
    calibration_error,
    confusion_cells,
    coverage_curve,
    label_scores,
    one_hot,
)

NAN = np.nan


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=20))
def test_scores_agree_with_scikit_learn(pairs):
    true, chosen = np.array(pairs).T
    scores = label_scores(one_hot(true, 5), one_hot(chosen, 5), list("abcde"))
    assert scores["accuracy"] == pytest.approx(accuracy_score(true, chosen))
    for average in ("macro", "micro"):
        assert scores[f"{average}_f1"] == pytest.approx(f1_score(true, chosen, average=average))


def test_unknown_cells_count_nowhere():
    gold = np.array([[1, NAN], [NAN, NAN], [0, 1]])
    chosen = np.ones((3, 2), dtype=bool)
    scores = label_scores(gold, chosen, ["a", "b"])
    assert (scores["accuracy"], scores["micro_f1"]) == (0.5, 0.8)
    assert [scores["per_label"]["b"][key] for key in ("precision", "recall", "f1", "support")] == [
        1
    ] * 4
    reached = abstention_scores(gold, chosen)
    assert (reached["coverage"], reached["precision"]) == (1, 2 / 3)


def test_a_missed_label_is_paired_with_the_wrong_one_or_with_none():
    gold = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]])
    chosen = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], dtype=bool)
    assert confusion_cells(gold, chosen) == {(0, 0): [0], (1, 2): [0], (0, 3): [1], (3, 1): [2]}


def test_calibration_error_and_curve_by_hand():
    probs = np.array([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.0, 1.0]])
    gold, best = one_hot([0, 1, 1, 1], 2), probs > 0.5
    assert calibration_error(probs, gold, best) == pytest.approx((0.8 + 0.4 + 0) / 4)
    points = [tuple(point.values()) for point in coverage_curve(probs, gold, best)]
    assert points == [(1.0, 0.25, 1.0), (0.9, 0.75, 2 / 3), (0.6, 1.0, 0.75)]


def test_with_no_label_chosen_there_is_no_precision():
    probs, gold = np.full((2, 2), 0.1), np.eye(2)
    assert calibration_error(probs, gold, probs > 0.5) is None
    assert coverage_curve(probs, gold, probs > 0.5) == []
    reached = abstention_scores(gold, probs > 0.5)
    assert (reached["coverage"], reached["precision"]) == (0, None)
