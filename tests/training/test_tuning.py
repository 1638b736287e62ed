"""`--tune-teacher`, on an encoder with random weights, which has everything to learn."""

import json

import numpy as np
import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.training.teacher import tuning
from spacy_tmn.training.teacher.encoder import CachedEncoder

ENCODER_NAME = "components.textcat_tmn.model.sentence_encoder.name"


@pytest.fixture
def train(tiny_encoder, tmp_path, less_augmentation, monkeypatch):
    monkeypatch.setattr(tuning, "_LEARN_RATE", 1e-2)

    def train(rows, **options):
        options = {"overrides": {ENCODER_NAME: str(tiny_encoder)}, "config": "encoder"} | options
        return spacy_tmn.train(
            rows, tmp_path, embeddings="none", steps=3, tune_teacher=True, **options
        )

    return train


def likeness(vectors, rows):
    """How much nearer texts are to those of their own label than to others."""
    labels = np.array([str(row.get("label") or row["labels"]) for row in rows])
    cosines = np.corrcoef(vectors - vectors.mean(0))
    return cosines[labels[:, None] == labels].mean() - cosines[labels[:, None] != labels].mean()


@pytest.mark.parametrize("kind", ["sample_rows", "multi_label_rows"])
def test_the_tuned_encoder_is_saved_and_never_cached(
    kind, train, tiny_encoder, request, monkeypatch, tmp_path
):
    monkeypatch.setattr(tuning, "_find_errors", lambda vectors, gold, n, _: np.zeros(n, int))
    rows = request.getfixturevalue(kind)
    classifier = load_component(spacy.load(train(rows[:400]))).classifier
    assert not json.loads((tmp_path / "plan.json").read_text())["n_augmented"]
    texts = [row["text"] for row in rows[:400]]
    cached = CachedEncoder(str(tiny_encoder))(texts)
    monkeypatch.setenv("SPACY_TMN_CACHE", "none")
    assert np.array_equal(cached, CachedEncoder(str(tiny_encoder))(texts))
    tuned = classifier.head.encoder(texts)
    assert likeness(tuned, rows[:400]) > 1.3 * likeness(cached, rows[:400])


def test_no_teacher_sees_the_labels_that_score_it(train, sample_rows, tmp_path, monkeypatch):
    """Labels at random can only be remembered, so any accuracy beyond chance would be a leak."""
    seen, start = [], tuning._Tuner.__init__
    monkeypatch.setattr(
        tuning._Tuner,
        "__init__",
        lambda self, encoder, texts, *rest: (
            seen.append((encoder.is_tuned, set(texts))) or start(self, encoder, texts, *rest)
        ),
    )
    rng = np.random.default_rng(0)
    rows = [row | {"label": rng.choice(["1", "2"])} for row in sample_rows[:150]]
    train(rows, folds=3)
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] < 0.62
    assert [is_tuned for is_tuned, _ in seen[:3]] == [False] * 3
    assert all(sum(row["text"] in texts for _, texts in seen[:3]) == 2 for row in rows)


def test_an_encoder_that_tuning_spoils_stays_frozen(train, tiny_encoder, sample_rows, monkeypatch):
    monkeypatch.setattr(tuning, "_LEARN_RATE", 30.0)
    lines, texts = [], [row["text"] for row in sample_rows[:20]]
    classifier = load_component(spacy.load(train(sample_rows[:500], log=lines.append))).classifier
    assert "so that one is kept" in "".join(lines)
    assert any(line.startswith("Tuning") and "left" in line for line in lines)
    assert classifier.head.encoder(texts) == pytest.approx(
        CachedEncoder(str(tiny_encoder))(texts), abs=0.02
    )


def test_the_fast_model_has_teacher_label_and_the_mistakes(
    train, tiny_encoder, sample_rows, tmp_path
):
    fast = {"config": "default", "overrides": {}}
    others = [row["text"] for row in sample_rows[100:200]]
    train(sample_rows[:100], unlabelled=others, teacher=tiny_encoder, **fast)
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert plan["tune_teacher"] and plan["teach"] and plan["n_augmented"]
    with pytest.raises(TMNError, match="needs a sentence encoder"):
        train(sample_rows[:100], teacher="none", **fast)
    with pytest.warns(TMNWarning, match="stays frozen"):
        train([{"text": r["text"]} for r in sample_rows[:100]], label_names=["billing", "delivery"])
