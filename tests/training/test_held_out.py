"""Scores that a user can trust: held-out texts, folds, and abstention that fails safe."""

import json
from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, kstest

import spacy_tmn
from spacy_tmn import TMNWarning
from spacy_tmn.data.splits import assign_folds
from spacy_tmn.display.progress import silent
from spacy_tmn.evaluation.calibration import fit_min_confidence
from spacy_tmn.evaluation.intervals import share_interval
from spacy_tmn.evaluation.predictions import decide
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Outputs
from spacy_tmn.training.calibration import calibrate_on
from spacy_tmn.training.targets import QualityTargets
from tests.display.commands import run_command
from tests.helpers import accuracy

QUICK = {"embeddings": "none", "steps": 40}


def read_metrics(model):
    return json.loads((model.parent / "metrics.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def careful(model_dir, held_out_file):
    return spacy_tmn.calibrate(model_dir, held_out_file, precision=0.9)


@pytest.mark.parametrize(("right", "n"), [(15, 15), (0, 3), (90, 100)])
def test_the_interval_is_wilsons(right, n):
    expected = binomtest(right, n).proportion_ci(method="wilson")
    assert share_interval(right, n) == pytest.approx(list(expected), abs=1e-4)


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.tuples(st.text("aA b", max_size=3), st.integers(0, 2)), min_size=1, max_size=30))
def test_copies_share_a_fold_and_folds_are_even(rows):
    texts, labels = zip(*rows, strict=True)
    folds = assign_folds(texts, np.eye(3, dtype=bool)[list(labels)], 3, 0)
    distinct = {
        (" ".join(text.lower().split()), fold) for text, fold in zip(texts, folds, strict=True)
    }
    assert len(distinct) == len(dict(distinct))
    assert np.ptp(np.bincount(list(dict(distinct).values()), minlength=3)) <= 1


def test_training_states_its_score_with_an_interval(model_dir, nlp, held_out_file):
    metrics = read_metrics(model_dir)
    low, high = metrics["accuracy_interval"]
    assert set(metrics) >= set(spacy_tmn.evaluate(nlp, held_out_file))
    assert nlp.meta["performance"]["cats_accuracy_low"] == pytest.approx(low)
    assert low < metrics["accuracy"] < high
    assert f"{metrics['n_texts']} held-out texts (95% interval: {low:.1%}" in nlp.meta["notes"]


@pytest.mark.slow
def test_folds_score_every_row_and_train_on_every_row(sample_rows, tmp_path):
    model = spacy_tmn.train(sample_rows[:300], tmp_path, folds=3, **QUICK)
    nlp, metrics = spacy.load(model), read_metrics(model)
    assert metrics["n_texts"] == 300
    assert metrics["accuracy"] < accuracy(nlp, sample_rows[:300]) - 0.15
    assert load_component(nlp).classifier.has_seen(row["text"] for row in sample_rows[:300]).all()


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [96, 1100])
def test_our_own_dev_is_learned_from_afterwards(n_rows, sample_rows, tmp_path):
    said = []
    state = load_component(
        spacy.load(spacy_tmn.train(sample_rows[:n_rows], tmp_path, log=said.append, **QUICK))
    ).classifier
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert (state.steps, len(state.trained_on)) == (plan["steps"] + plan["final_steps"], n_rows)
    assert f"on {plan['n_scored']} held-out texts" in "".join(said)
    assert ("--folds" in said[-1]) == (n_rows == 96)


def test_texts_that_were_trained_on_are_counted_and_set_aside(nlp, sample_rows):
    seen = [row | {"text": f" {row['text'].upper()}"} for row in sample_rows[:300]]
    seen = [
        row
        for row, flag in zip(
            seen, load_component(nlp).classifier.has_seen(r["text"] for r in seen), strict=True
        )
        if flag
    ]
    others = spacy_tmn.evaluate(nlp, sample_rows[1100:])
    with pytest.warns(TMNWarning, match=f"trained on {len(seen)} of these"):
        mixed = spacy_tmn.evaluate(nlp, seen + sample_rows[1100:])
    assert len(seen) == mixed["n_seen"] > 230
    assert (mixed["n_texts"], mixed["accuracy"]) == (others["n_texts"], others["accuracy"])
    assert mixed["all_texts"]["accuracy"] > mixed["accuracy"]
    with pytest.warns(TMNWarning, match="trained on all"):
        spacy_tmn.evaluate(nlp, seen)
    with pytest.warns(TMNWarning, match="not calibrated"):
        spacy_tmn.calibrate(nlp, seen, precision=0.9)
    assert load_component(nlp).calibration.min_confidence == 0.9


def test_a_target_that_cannot_be_shown_gives_a_cautious_cut_off(nlp, sample_rows):
    probs = np.linspace(0.6, 0.9, 15)[:, None]
    cut, shown = fit_min_confidence(probs, np.ones((15, 1)), probs > 0, 0.95)
    assert cut == pytest.approx(0.74, abs=0.01) and shown < 0.95
    with pytest.warns(TMNWarning, match="would take about 3,040 labels"):
        spacy_tmn.calibrate(nlp, sample_rows[1100:1120], precision=0.99)


@pytest.mark.slow
def test_the_target_brings_folds_and_survives_init_from_and_distill(sample_rows, tmp_path):
    first = spacy_tmn.train(sample_rows[:400], tmp_path / "a", precision=0.9, **QUICK)
    resumed = spacy_tmn.train(sample_rows[:450], tmp_path / "b", init_from=first, steps=40)
    student = spacy_tmn.distill(first, sample_rows[:800], tmp_path / "c", augment=0, **QUICK)
    assert read_metrics(first)["folds"] == read_metrics(resumed)["folds"] == 5
    assert read_metrics(resumed)["accuracy"] < 0.8  # The first model knows most rows by heart.
    for model in (first, resumed, student):
        calibration = load_component(spacy.load(model)).calibration
        assert calibration.precision == 0.9 and calibration.min_confidence > 0.2


def test_novelty_is_even_on_other_texts_and_high_on_other_subjects(model_dir, sample_rows):
    nlp = spacy_tmn.calibrate(model_dir, sample_rows[1100::2])
    usual = [doc._.novelty for doc in nlp.pipe(row["text"] for row in sample_rows[1101::2])]
    assert kstest(usual, "uniform").statistic < 0.2
    others = ["the striker scored twice in the final", "a recipe for lentil soup with garlic"]
    assert min(doc._.novelty for doc in nlp.pipe(others)) > 0.7
    assert nlp("")._.novelty == 1


def test_a_cut_off_fitted_to_noise_is_not_reported_as_precise(nlp):
    """The surest texts of any sample are right more often by chance, and a cut-off finds them."""
    classifier, n_labels, stated, own = load_component(nlp).classifier, 8, [], []
    for seed in range(10):
        rng, n = np.random.default_rng(seed), 60
        logits = rng.normal(size=(n, n_labels)).astype("float32")
        is_right = rng.random(n) < 0.5
        gold = np.eye(n_labels)[np.where(is_right, logits.argmax(1), logits.argmin(1))]
        known, texts = np.ones(n, bool), [f"text {number}" for number in range(n)]
        outputs = Outputs(
            logits, logits, known, known, rng.normal(size=n).astype("float32"), logits[:, None]
        )
        found = replace(decide(texts, outputs, classifier), gold=gold)
        with pytest.warns(TMNWarning):
            fair = calibrate_on(classifier, found, QualityTargets(0.6), silent)
        stated.append(fair.gold[fair.given])
        own.append(gold[decide(texts, outputs, classifier).given])
    assert np.concatenate(stated).mean() < np.concatenate(own).mean() - 0.02


def test_only_a_model_with_a_target_abstains_on_novel_texts(model_dir, held_out_file, sample_rows):
    nlp = spacy_tmn.calibrate(model_dir, held_out_file, precision=0.5)
    text = max(nlp.pipe(row["text"] for row in sample_rows[1100:]), key=lambda d: d._.novelty).text
    why = spacy_tmn.explain(nlp, text)
    assert why.novelty > 0.95 and "novel" in why.abstention
    assert "it is novel" in why._repr_html_()
    assert nlp(text)._.predicted_labels == [] != spacy.load(model_dir)(text)._.predicted_labels


def test_labels_below_the_target_are_named(careful, held_out_file, tmp_path):
    metrics = spacy_tmn.evaluate(careful, held_out_file)
    given = metrics["per_label_given"]
    assert metrics["below_target"] == [k for k in given if given[k]["precision"] < 0.9] != []
    careful.to_disk(tmp_path)
    assert "below the target" in run_command("evaluate", tmp_path, held_out_file)


@pytest.mark.slow
def test_two_models_are_compared(model_dir, held_out_file, sample_rows, tmp_path):
    weak = spacy_tmn.train(sample_rows[:60], tmp_path, embeddings="none", steps=5)
    found = spacy_tmn.evaluate(weak, held_out_file, against=model_dir)["against"]
    assert found["losses"] > found["wins"] and found["p"] < 0.001
    assert found["other_accuracy"] - found["accuracy"] == pytest.approx(-found["difference"])
    printed = run_command("evaluate", weak, held_out_file, "--against", model_dir)
    assert f"{model_dir} is better" in printed and found["changed_labels"][0]["label"] in printed
    assert "Neither" in run_command("evaluate", weak, held_out_file, "--against", weak)
