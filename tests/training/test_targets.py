"""Targets for the recall and the precision of single labels."""

import json
from dataclasses import replace

import numpy as np
import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.display.progress import silent
from spacy_tmn.evaluation.calibration import fit_recall_cut_off
from spacy_tmn.evaluation.metrics import measure
from spacy_tmn.evaluation.predictions import decide
from spacy_tmn.pipeline.component import load_component, load_model
from spacy_tmn.runtime.decisions import Outputs
from spacy_tmn.training.calibration import calibrate_on
from spacy_tmn.training.targets import QualityTargets
from tests.conftest import write_jsonl
from tests.display.commands import run_command
from tests.helpers import make_examples

pytestmark = pytest.mark.filterwarnings("ignore::spacy_tmn.TMNWarning")


def simulate(model, n_texts, seed):
    """Predictions of a middling classifier. The first two labels are rare and hard."""
    rng, n_labels = np.random.default_rng(seed), len(model.labels)
    shares = np.array([1, 1] + [3] * (n_labels - 2))
    gold = np.eye(n_labels)[rng.choice(n_labels, n_texts, p=shares / shares.sum())]
    if model.multi_label:
        gold = (rng.random(gold.shape) < shares / 20).astype(float)
    leads = np.where(shares == 1, 2.5, 3.5) + 0.7 * model.multi_label
    logits = (leads * (gold * leads + rng.normal(size=gold.shape)) - leads**2 / 2) + np.log(shares)
    logits = (logits - 3 * model.multi_label).astype(np.float32)
    yes, topics = np.ones(n_texts, bool), np.ones((n_texts, 1), np.float32)
    outputs = Outputs(logits, topics, yes, yes, rng.random(n_texts), logits[:, None])
    texts = [f"text {seed} {number}" for number in range(n_texts)]
    return replace(decide(texts, outputs, model), gold=gold)


def calibrate_and_test(model, targets, seed=0):
    calibrate_on(model, simulate(model, 3000, seed), targets, silent)
    test = simulate(model, 10_000, seed=99)
    return test, measure(test, model)


def test_a_recall_that_dev_shows_seldom_fails_on_new_texts():
    rng = np.random.default_rng(0)
    fits = [fit_recall_cut_off(rng.random(rng.integers(35, 300)), 0.9) for _ in range(500)]
    assert all(shown >= 0.9 for _, shown in fits)
    assert np.mean([1 - cut < 0.9 for cut, _ in fits]) < 0.05


@pytest.mark.parametrize("fixture", ["nlp", "multi_label_nlp"])
def test_all_targets_hold_together_on_new_texts(fixture, request):
    model = load_model(request.getfixturevalue(fixture))
    urgent, second, third = model.labels[:3]
    targets = QualityTargets(0.85, {urgent: 0.85, second: 0.8}, {third: 0.97})
    test, metrics = calibrate_and_test(model, targets)
    reached = metrics["label_targets"]
    assert reached[urgent]["recall"] >= 0.85 and reached[second]["recall"] >= 0.8
    assert reached[third]["precision"] >= 0.97 and metrics["precision"] >= 0.85
    assert metrics["coverage"] > 0.5
    assert model.multi_label or test.given.sum(1).max() == 1

    test, _ = calibrate_and_test(model, QualityTargets(0.85))
    assert test.given[test.gold[:, 0] == 1, 0].mean() < 0.85


def test_a_recalled_text_goes_to_its_labels_parent(nlp):
    model = load_model(nlp)
    model.parents = {label: f"team {number // 2}" for number, label in enumerate(model.labels)}
    test, metrics = calibrate_and_test(model, QualityTargets(0.9, {model.labels[0]: 0.9}))
    overruled = test.given[:, 0] & ~test.best[:, 0]
    assert set(test.parents[overruled]) == {"team 0"}
    assert metrics["parent_precision"] >= 0.9


def test_every_route_applies_the_saved_cut_off(model_dir, held_out_file, sample_rows, tmp_path):
    out = tmp_path / "model"
    shown = run_command(
        "calibrate", model_dir, held_out_file, "-o", out, "--recall", "Billing=0.99"
    )
    assert "A recall of 99% for 'billing'" in shown and "other labels" in shown
    assert "Recall of billing" in run_command("evaluate", out, held_out_file)

    nlp, texts = spacy.load(out), [row["text"] for row in sample_rows[1100:]]
    docs = list(nlp.pipe(texts))
    given = [doc._.predicted_labels for doc in docs]
    cut = load_component(nlp).calibration.recall_cut_offs[list(docs[0].cats).index("billing")]
    assert all(
        (d._.predicted_labels == ["billing"]) == (d.cats["billing"] >= cut)
        for d in docs
        if d._.topic_words
    )
    assert spacy_tmn.load(out).predict(texts).predicted_labels == given
    spacy_tmn.predict(out, texts, tmp_path / "out.jsonl")
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["predicted_labels"] for row in rows] == given

    row = next(r for r in rows if r["predicted_confidence"] < max(r["predicted_cats"].values()))
    assert row["predicted_confidence"] == row["predicted_cats"]["billing"]
    why = spacy_tmn.explain(out, row["text"])
    assert (why.label, why.abstention) == ("billing", None)


def test_targets_are_kept_until_they_are_dropped(nlp, sample_rows):
    tmn, examples = load_component(nlp), make_examples(nlp, sample_rows[1100:])
    with pytest.warns(TMNWarning, match=r"about \d+ rows with that label"):
        tmn.calibrate(examples, recall={"billing": 0.95})
    tmn.calibrate(examples, label_precision={"delivery": 0.8})
    assert QualityTargets.of(tmn.calibration) == QualityTargets(
        None, {"billing": 0.95}, {"delivery": 0.8}
    )
    tmn.calibrate(examples, recall={"billing": 0})
    assert tmn.calibration.recall == {} and tmn.calibration.recall_cut_offs is None


@pytest.mark.slow
def test_training_fits_targets_in_folds_and_init_from_keeps_them(sample_rows, tmp_path):
    source = write_jsonl(tmp_path / "rows.jsonl", sample_rows[:400])
    flags = ["--embeddings", "none", "--steps", 20, "--recall", "billing=0.8"]
    shown = run_command("train", source, tmp_path / "a", *flags)
    assert "in 5 folds" in shown and "A recall of 80% for 'billing'" in shown
    again = spacy_tmn.train(
        sample_rows[400:600], tmp_path / "b", init_from=tmp_path / "a", steps=10, folds=2
    )
    calibration = load_component(again).calibration
    assert calibration.recall == {"billing": 0.8} and any(calibration.recall_cut_offs)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--recall", "biling=0.9"], "'biling', which is not a label.*'billing'"),
        (["--recall", "billing"], "such as urgent=0.95"),
        (["--label-precision", "billing=95"], "between 0 and 1"),
        (["--recall", "billing=0.9", "--recall", "billing=0.8"], "two values"),
    ],
)
def test_a_wrong_target_is_refused(flags, message, model_dir, held_out_file, tmp_path):
    with pytest.raises(TMNError, match=message):
        run_command("calibrate", model_dir, held_out_file, "-o", tmp_path / "out", *flags)
    with pytest.raises(TMNError, match=message):
        run_command("train", held_out_file, tmp_path / "out", "--embeddings", "none", *flags)
    assert not list(tmp_path.glob("out/*"))
