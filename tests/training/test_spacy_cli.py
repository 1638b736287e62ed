"""spaCy's own commands, with no import of ours."""

import json

import numpy as np
import pytest
import spacy
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from spacy.cli.train import train as spacy_train

from spacy_tmn import TMNWarning
from spacy_tmn.evaluation.coherence import diversity
from tests.conftest import ROOT, run_module
from tests.helpers import accuracy, assert_same

DEFAULT = ROOT / "configs" / "default.cfg"
TEXT = "My parcel has not arrived"


@pytest.fixture
def settings(model_dir):
    data = model_dir.parent / "training-data"
    return {
        "paths.train": str(data / "train.spacy"),
        "paths.dev": str(data / "dev.spacy"),
        "initialize.components.textcat_tmn.embeddings": "none",
        "training.max_steps": 4,
        "training.eval_frequency": 2,
    }


def lexicon_of(model):
    return spacy.load(model).get_pipe("textcat_tmn").classifier.lexicon


def test_patience_stops_a_run_that_does_not_improve(settings, tmp_path, capsys):
    frozen = {"training.optimizer.learn_rate.initial_rate": 0.0, "training.patience": 4}
    settings |= frozen | {"training.max_steps": 100}
    spacy_train(DEFAULT, tmp_path, overrides=settings)
    assert (
        json.loads((tmp_path / "model-last/textcat_tmn/component.json").read_text())["steps"] < 20
    )


def test_steps_that_are_never_evaluated_get_a_warning(settings, tmp_path):
    with pytest.warns(TMNWarning, match="never evaluated"):
        spacy_train(DEFAULT, tmp_path, overrides=settings | {"training.max_steps": 1})


@pytest.mark.slow
def test_a_streamed_corpus_gets_the_full_vocabulary(settings, model_dir, tmp_path):
    spacy_train(DEFAULT, tmp_path, overrides=settings | {"training.max_epochs": -1})
    # The other model has gone on to learn the words of dev.
    words, more = (set(lexicon_of(model).words) for model in (tmp_path / "model-last", model_dir))
    assert words <= more and len(words) > 0.8 * len(more)


@pytest.mark.slow
@pytest.mark.parametrize(("joint", "topic_steps"), [(True, 0), (False, 100)])
def test_the_paper_config_learns_topics(joint, topic_steps, settings, sample_rows, tmp_path):
    """Collapsed topics share their words, and their mixture says nothing of the label."""
    steps = topic_steps + 150
    settings |= {
        "training.max_steps": steps,
        "training.eval_frequency": steps,
        "training.optimizer.learn_rate.total_steps": steps,
        "training.batcher.size": 32,
        "components.textcat_tmn.model.topics.n_topics": 16,
        "components.textcat_tmn.model.joint": joint,
        "components.textcat_tmn.topic_steps": topic_steps,
    }
    spacy_train(ROOT / "configs" / "paper.cfg", tmp_path, overrides=settings)
    nlp = spacy.load(tmp_path / "model-last")
    assert diversity([topic["words"] for topic in nlp.get_pipe("textcat_tmn").get_topics()]) > 0.8
    mixtures = [doc._.topics for doc in nlp.pipe(row["text"] for row in sample_rows)]
    labels = [row["label"] for row in sample_rows]
    svm = make_pipeline(StandardScaler(), LinearSVC()).fit(mixtures[:1100], labels[:1100])
    assert svm.score(mixtures[1100:], labels[1100:]) > 0.4  # There are 8 labels.
    assert np.max(mixtures, axis=1).mean() > 3 / 16
    assert accuracy(nlp, sample_rows[1100:]) > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [True, False])
def test_sourced_beside_another_component(frozen, settings, nlp, model_dir, tmp_path):
    config = spacy.util.load_config(DEFAULT)
    config["nlp"]["pipeline"] = ["textcat_tmn", "senter"]
    config["components"] = {
        "textcat_tmn": {"source": str(model_dir)},
        "senter": {"factory": "senter"},
    }
    config["training"]["frozen_components"] = ["textcat_tmn"] * frozen
    config["training"]["annotating_components"] = ["textcat_tmn"]
    config.to_disk(tmp_path / "config.cfg", interpolate=False)
    spacy_train(tmp_path / "config.cfg", tmp_path, overrides=settings)
    doc = spacy.load(tmp_path / "model-last")(TEXT)
    assert doc.has_annotation("SENT_START")
    assert doc._.predicted_labels == ["delivery"]
    if frozen:
        assert_same([doc], [nlp(TEXT)])
    else:
        assert doc._.topics != nlp(TEXT)._.topics


@pytest.mark.slow
def test_debug_data(settings):
    flags = [part for key, value in settings.items() for part in (f"--{key}", value)]
    assert "training docs" in run_module("spacy", "debug", "data", DEFAULT, *flags).stdout
