"""The command, a loop of `nlp.update` and `spacy train` follow one recipe."""

import json

import pytest
import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train as spacy_train
from spacy.training.initialize import init_nlp

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.pipeline import pretrained
from spacy_tmn.pipeline.component import load_component
from tests.conftest import ROOT
from tests.helpers import make_examples

DEFAULT = ROOT / "configs" / "default.cfg"
SCHEDULE = {"steps", "batch_size", "self_training_start"}
"""What spaCy's loop, or the user's, decides in place of the plan."""


def network_of(tmn):
    return str(tmn.classifier.network.module), tmn.classifier.network.module.sizes


def paths_of(corpus):
    return {"paths.train": str(corpus.train), "paths.dev": str(corpus.dev)}


@pytest.mark.usefixtures("less_augmentation")
def test_the_routes_get_the_same_plan(sample_rows, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "ENGLISH_EMBEDDINGS", str(tiny_encoder))
    rows = sample_rows[:160]
    corpus = spacy_tmn.convert(rows, tmp_path / "corpus", dev_size=0, test_size=0)
    by_command = load_component(spacy_tmn.train(corpus.folder, tmp_path / "out", steps=1))
    expected = json.loads((tmp_path / "out" / "plan.json").read_text())
    assert expected["teach"] and expected["use_terms"] and expected["n_augmented"]

    added = spacy.blank("en")
    added.add_pipe("textcat_tmn")
    added.initialize(lambda: make_examples(added, rows))
    pipelines = [added]
    for config in (init_config(pipeline=["textcat_tmn"]), spacy.util.load_config(DEFAULT)):
        config["paths"].update(train=str(corpus.train), dev=str(corpus.dev))
        pipelines.append(init_nlp(config))
    for tmn in map(load_component, pipelines):
        plan = json.loads(json.dumps(tmn._guidance.plan.to_dict()))
        plan["labels"].sort()
        assert {key for key in expected if plan[key] != expected[key]} <= SCHEDULE
        assert network_of(tmn) == network_of(by_command)
        assert tmn.classifier.lexicon.words == by_command.classifier.lexicon.words


def test_spacy_train_takes_what_convert_saved_and_calibrates(sample_rows, tmp_path):
    rows = [
        {"kurz": "Help", "lang": row["text"], "label": row["label"], "team": row["label"][0]}
        for row in sample_rows[:300]
    ]
    options = spacy_tmn.ReadOptions(text_columns=("kurz", "lang"))
    corpus = spacy_tmn.convert(rows, tmp_path / "corpus", options=options, parent_column="team")
    overrides = paths_of(corpus) | {
        "initialize.components.textcat_tmn.embeddings": "none",
        "training.max_steps": 4,
        "training.eval_frequency": 2,
        "training.before_to_disk.precision": 0.8,
    }
    spacy_train(DEFAULT, tmp_path / "out", overrides=overrides)
    for name in ("model-best", "model-last"):
        model = load_component(tmp_path / "out" / name).classifier
        assert model.text_columns == ["kurz", "lang"]
        assert model.terms.index.has_title
        assert model.parents["billing"] == "b"
        assert model.calibration.precision == 0.8
        assert model.calibration.blend and model.calibration.familiarity


def test_initialize_without_a_network_names_the_setting_that_works(
    sample_rows, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat_tmn")
    examples = make_examples(nlp, sample_rows[:150])
    with pytest.raises(TMNError, match="in Python: ") as caught:
        nlp.initialize(lambda: examples)
    exec(str(caught.value).partition("in Python: ")[2], {"nlp": nlp})
    nlp.initialize(lambda: examples)
    assert nlp("My parcel is late")._.predicted_labels


@pytest.mark.parametrize("is_relabelled", [True, False])
def test_init_from_retires_a_label_only_if_its_rows_have_others(
    is_relabelled, model_dir, nlp, sample_rows, tmp_path
):
    merged, rows = {"delivery", "returns"}, sample_rows[:1100]
    if is_relabelled:
        rows = [row | {"label": "parcels"} if row["label"] in merged else row for row in rows]
    else:
        rows = [row for row in rows if row["label"] not in merged]
    new = load_component(spacy_tmn.train(rows, tmp_path, init_from=model_dir, steps=20))
    old = set(load_component(nlp).labels)
    assert set(new.labels) == (old - merged | {"parcels"} if is_relabelled else old)
    expected = "parcels" if is_relabelled else "delivery"
    assert new.nlp("The courier has lost my parcel")._.predicted_labels == [expected]
