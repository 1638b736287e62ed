"""What training decides from the data, and what it leaves as the user gave it."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import spacy
import torch
from spacy.util import load_config, load_config_from_str

import spacy_tmn
from scripts import make_configs
from spacy_tmn import TrainOptions
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.pipeline.config import shipped_configs
from spacy_tmn.tasks.train import Job
from spacy_tmn.training.plan import _steps_needed
from tests.conftest import ROOT
from tests.helpers import accuracy, assert_same

QUICK = {"embeddings": "none", "steps": 10}
TEXTS = ["I was charged twice", "the parcel is late"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, sample_rows):
    others = [row["text"] for row in sample_rows[200:400]]
    folder = tmp_path_factory.mktemp("corpus")
    return spacy_tmn.convert(sample_rows[:200], folder, unlabelled=others, test_size=0)


def job(corpus, **options):
    splits = replace(corpus.load(), has_own_dev=False)
    return Job(splits, TrainOptions(**{"embeddings": "none"} | options))


@pytest.mark.parametrize(
    ("n_labelled", "n_rows", "epoch", "expected"),
    [
        (100, 100, 4, 200),  # The fewest steps.
        (1600, 1600, 25, 500),  # 20 epochs.
        (20_000, 20_000, 157, 1000),
        (128_000, 128_000, 1000, 4000),  # 4 epochs.
        (100, 20_100, 158, 500),
    ],
)
def test_the_steps_follow_the_data(n_labelled, n_rows, epoch, expected):
    assert _steps_needed(n_labelled, n_rows, epoch) == expected


@pytest.mark.parametrize("steps", [None, 30, 997])
def test_the_schedule_follows_the_steps(corpus, steps):
    planned = job(corpus, steps=steps)
    settings, training = planned.plan.settings, planned.config["training"]
    assert settings.steps == training["max_steps"] == (steps or 250)
    assert training["optimizer"]["learn_rate"]["total_steps"] == settings.steps
    assert settings.batch_size == training["batcher"]["size"] == 32
    assert settings.self_training_start <= settings.steps / 2


def test_what_the_user_sets_is_not_scaled(corpus):
    overrides = {"training.batcher.size": 100, "components.textcat_tmn.self_training_start": 7}
    settings = job(corpus, overrides=overrides).plan.settings
    assert (settings.batch_size, settings.self_training_start) == (100, 7)
    assert job(corpus, overrides={"system.scale_to_data": False}).plan.settings.steps == 1000


def test_a_config_means_the_same_by_name_and_by_path_and_is_scaled_once(corpus, tmp_path):
    by_name, by_path = job(corpus, config="paper"), job(corpus, config=ROOT / "configs/paper.cfg")
    assert by_name.config == by_path.config and by_name.plan.settings.steps == 500
    by_name.config.to_disk(tmp_path / "config.cfg", interpolate=False)
    assert job(corpus, config=tmp_path / "config.cfg").plan.to_dict() == by_name.plan.to_dict()


def test_the_shipped_configs_follow_the_default():
    shipped = shipped_configs()
    assert set(shipped) == {"default", *make_configs.CONFIGS}
    for name in make_configs.CONFIGS:
        expected = load_config_from_str(make_configs.render(name))
        assert dict(load_config(shipped[name])) == dict(expected), name


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{}, {"training.accumulate_gradient": 2}])
def test_the_scored_model_has_teacher_label_only_if_the_shipped_one_is(
    overrides, tiny_encoder, encoded, sample_rows, tmp_path, less_augmentation
):
    """All rows are over 100 a label, and those that the scored model gets are under it."""
    rows = [row for row in sample_rows if row["label"] in ("billing", "delivery")][:220]
    spacy_tmn.train(rows, tmp_path, embeddings=tiny_encoder, steps=2, overrides=overrides)
    assert json.loads((tmp_path / "plan.json").read_text())["teach"] is False
    assert encoded and not {row["text"] for row in rows} & set(encoded)


@pytest.mark.parametrize(
    ("n_texts", "n_words", "setting", "expected"),
    [(5200, 6, None, False), (5200, 16, None, True), (500, 6, None, True), (5200, 6, True, True)],
)
def test_many_short_texts_get_no_terms(n_texts, n_words, setting, expected, sample_rows, tmp_path):
    rng = random.Random(0)
    words = [w for r in sample_rows for w in r["text"].split() if w.isalpha()]
    others = [" ".join(rng.sample(words, n_words)) for _ in range(n_texts)]
    corpus = spacy_tmn.convert(sample_rows[:100], tmp_path, unlabelled=others)
    overrides = {"initialize.components.textcat_tmn.use_terms": setting}
    assert job(corpus, overrides=overrides).plan.settings.use_terms is expected


def test_no_teacher_means_no_teaching_in_the_encoder_config(corpus, tiny_encoder):
    overrides = {"components.textcat_tmn.model.sentence_encoder.name": str(tiny_encoder)}
    taught, untaught = (
        job(corpus, config="encoder", teacher=teacher, overrides=overrides).plan
        for teacher in ("auto", "none")
    )
    assert taught.settings.teach and taught.n_augmented
    assert not untaught.settings.teach and not untaught.n_augmented


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{}, {"training.patience": 1000}], ids=["fit", "loop"])
def test_training_is_quiet_repeatable_and_leaves_the_callers_random_numbers(
    overrides, sample_rows, tmp_path, capsys
):
    def draw():
        return random.random(), np.random.random(), torch.rand(1).item()

    models = []
    for seed in (1, 2):
        spacy.util.fix_random_seed(seed)
        expected = draw()
        spacy.util.fix_random_seed(seed)
        model = spacy_tmn.train(sample_rows[:200], tmp_path, overrides=overrides, **QUICK)
        assert draw() == expected
        models.append(spacy.load(model))
    assert_same(*(nlp.pipe(TEXTS) for nlp in models), atol=0)
    assert capsys.readouterr().out == ""
    assert len(load_component(models[0]).classifier.trained_on) == 200
    assert ".tmp" not in (model / "config.cfg").read_text()


@pytest.mark.slow
def test_a_labelled_text_outlives_its_unlabelled_copies(sample_rows, tmp_path):
    rare = {"text": "Please close my wish list", "label": "wishes"}
    rows = [{"text": rare["text"]}] * 200 + sample_rows[:100] + [rare]
    with pytest.warns(spacy_tmn.TMNWarning):
        nlp = spacy.load(spacy_tmn.train(rows, tmp_path, embeddings="none", steps=60))
    model = load_component(nlp).classifier
    assert "wishes" in model.labels and model.has_seen([rare["text"]]).all()


@pytest.mark.slow
def test_init_from_takes_another_spelling_for_the_same_label(nlp, model_dir, sample_rows, tmp_path):
    rows = [row | {"label": row["label"].upper()} for row in sample_rows[1100:]]
    resumed = spacy.load(spacy_tmn.train(rows, tmp_path, init_from=model_dir, steps=10))
    assert load_component(resumed).labels == load_component(nlp).labels
    assert accuracy(resumed, sample_rows[1100:]) > accuracy(nlp, sample_rows[1100:])


def test_an_empty_sheet_does_not_replace_a_classifier(model_dir, sample_rows, tmp_path):
    model = shutil.copytree(model_dir, tmp_path / "model-best")
    rows = [{"text": row["text"], "label": ""} for row in sample_rows[:200]]
    with pytest.raises(spacy_tmn.TMNError, match="--ignore-labels"):
        spacy_tmn.train(rows, tmp_path, **QUICK)
    assert load_component(spacy.load(model)).labels
    spacy_tmn.train(rows, tmp_path, ignore_labels=True, **QUICK)
    assert not load_component(spacy.load(model)).labels


@pytest.mark.slow
def test_init_from_on_rows_with_several_labels_names_a_way_that_works(
    model_dir, multi_label_rows, tmp_path
):
    with pytest.raises(spacy_tmn.TMNError, match="leave out --init-from"):
        spacy_tmn.train(multi_label_rows[:100], tmp_path, init_from=model_dir)


@pytest.mark.parametrize("has_terms", [False, True])
def test_init_from_is_calibrated_on_a_model_with_the_same_parts(has_terms, sample_rows, tmp_path):
    key, rows = "initialize.components.textcat_tmn.use_terms", sample_rows[:200]
    old = spacy_tmn.train(rows, tmp_path / "old", overrides={key: has_terms}, **QUICK)
    new = spacy_tmn.train(rows, tmp_path, init_from=old, overrides={key: not has_terms}, steps=2)
    assert json.loads((tmp_path / "plan.json").read_text())["scores_afresh"]
    model = load_component(new).classifier
    assert bool(model.terms) == bool(model.calibration.blend) == has_terms
    assert all(model.predict(TEXTS).predicted_labels)
