import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_tmn.evaluation.calibration import (
    fit_blend,
    fit_min_confidence,
    fit_temperature,
    fit_thresholds,
)
from spacy_tmn.evaluation.scores import abstention_scores, micro_f1, one_hot
from spacy_tmn.runtime.decisions import probabilities


def simulate(n_texts, *, multi_label=False, seed=0):
    """Logits, and labels drawn with just the probabilities that they give."""
    rng = np.random.default_rng(seed)
    logits = 3 * rng.normal(size=(n_texts, 4))
    if multi_label:
        return logits, logits + rng.logistic(size=logits.shape) > 0
    return logits, one_hot((logits + rng.gumbel(size=logits.shape)).argmax(1), 4)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_a_known_temperature_is_recovered(multi_label, temperature):
    logits, gold = simulate(4000, multi_label=multi_label)
    fitted = fit_temperature(temperature * logits, gold, multi_label=multi_label)
    assert fitted == pytest.approx(temperature, rel=0.06)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_blend_restores_the_true_terms_and_silences_noise(multi_label):
    logits, gold = simulate(4000, multi_label=multi_label)
    part, noise = 2 * np.random.default_rng(1).normal(size=(2, *logits.shape))
    terms = np.stack([(logits - part) / 2, 2 * part, noise], 1)
    assert fit_blend(terms, gold, multi_label=multi_label) == pytest.approx([2, 0.5, 0], abs=0.12)


def test_a_small_dev_without_errors_leaves_the_temperature_near_one():
    gold = one_hot(np.arange(12) % 4, 4)
    assert 0.6 < fit_temperature(4.0 * gold, gold, multi_label=False) < 1


def test_only_a_label_with_enough_evidence_gets_its_own_threshold():
    gold = np.zeros((500, 2))
    gold[:200, 0] = gold[:3, 1] = 1
    assert fit_thresholds(0.05 + 0.32 * gold, gold) == (0.35, 0.5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.floats(-4, 4), st.integers(0, 1000))
def test_thresholds_never_lower_micro_f1(n_texts, shift, seed):
    logits, gold = simulate(n_texts, multi_label=True, seed=seed)
    probs = probabilities(logits + shift, multi_label=True)
    thresholds = np.array(fit_thresholds(probs, gold))
    assert micro_f1(gold, probs >= thresholds) >= micro_f1(gold, probs >= 0.5)


def test_the_precision_holds_on_new_texts():
    logits, gold = simulate(12_000)
    probs, best = probabilities(logits, multi_label=False), one_hot(logits.argmax(1), 4)
    cut, shown = fit_min_confidence(probs[:4000], gold[:4000], best[:4000], 0.95)
    reached = abstention_scores(gold[4000:], (best & (probs >= cut))[4000:])
    assert shown >= 0.95
    assert 0.94 < reached["precision"] < 0.97


@pytest.mark.parametrize(("n_texts", "is_enough"), [(10, False), (70, False), (80, True)])
def test_a_few_right_answers_do_not_show_a_high_precision(n_texts, is_enough):
    gold = one_hot(np.zeros(n_texts), 2)
    probs = gold * np.linspace(0.6, 0.99, n_texts)[:, None]
    cut, shown = fit_min_confidence(probs, gold, gold, 0.95)
    assert (shown >= 0.95) == is_enough
    assert cut == pytest.approx(0.6 if is_enough else 0.8, abs=0.01)


@pytest.mark.parametrize(("shape", "target"), [((4, 1), 0.9), ((6, 0.7), 0.95), ((2, 1.5), 0.8)])
def test_a_precision_that_is_shown_is_rarely_missed(shape, target):
    rng, n_runs, n_shown, n_missed = np.random.default_rng(0), 800, 0, 0
    traffic = rng.beta(*shape, 50_000)  # Each text's chance of being labelled rightly.
    for n_texts in rng.choice([200, 1000], n_runs):
        probs = rng.choice(traffic, (n_texts, 1))
        gold = (rng.random(probs.shape) < probs).astype(float)
        cut, shown = fit_min_confidence(probs, gold, probs > 0, target)
        n_shown += shown >= target
        n_missed += shown >= target and traffic[traffic >= cut].mean() < target
    assert n_shown > n_runs / 4
    assert n_missed <= 0.05 * n_shown
