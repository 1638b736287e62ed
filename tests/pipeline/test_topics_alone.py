"""A model that was trained without labels."""

import json

import numpy as np
import pytest
import spacy
from spacy.cli.train import train as spacy_train

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.data.labels import read_label_names
from spacy_tmn.evaluation.topics import varied
from spacy_tmn.pipeline.component import load_component
from tests.display.commands import run_command
from tests.helpers import assert_same, fit

TEXT = "I was charged twice on my invoice"


def test_it_sets_topics_and_leaves_cats_alone(sample_rows, tmp_path):
    nlp = fit([{"text": row["text"]} for row in sample_rows[:400]])
    doc = nlp.make_doc(TEXT)
    doc.cats = {"theirs": 1.0}
    assert nlp(doc).cats == {"theirs": 1.0}
    assert sum(doc._.topics) == pytest.approx(1) and doc._.topic_words
    assert (doc._.predicted_labels, doc._.novelty) == ([], None)
    nlp.to_disk(tmp_path)
    assert_same([spacy.load(tmp_path)(TEXT)], [nlp(TEXT)])


@pytest.mark.slow
def test_plain_spacy_train(topic_model_dir, tmp_path):
    short = {"training.max_steps": 2, "training.eval_frequency": 2}
    spacy_train(topic_model_dir / "config.cfg", tmp_path, overrides=short)
    assert spacy.load(tmp_path / "model-best")(TEXT)._.topic_words


@pytest.mark.slow
def test_commands_work_or_say_that_they_need_labels(topic_model_dir, held_out_file, tmp_path):
    model = topic_model_dir
    assert "Name and words" in run_command("topics", model, "--texts", held_out_file)
    spacy_tmn.predict(model, [TEXT], tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text())["predicted_topic_name"]
    assert "texts are about" in spacy_tmn.write_report(
        model, held_out_file, tmp_path / "r.html"
    ).read_text("utf-8")
    assert spacy_tmn.trends(model, held_out_file, baseline=held_out_file)["changes"] == []
    for function, argument in [
        (spacy_tmn.calibrate, held_out_file),
        (spacy_tmn.explain, TEXT),
    ]:
        with pytest.raises(TMNError, match="has only topics"):
            function(model, argument)


@pytest.mark.slow
@pytest.mark.parametrize("multi_label", [False, True])
def test_init_from_makes_a_classifier_with_the_same_topics(
    multi_label, topic_model_dir, sample_rows, multi_label_rows, tmp_path
):
    rows = (multi_label_rows if multi_label else sample_rows)[:1000]
    old = spacy.load(topic_model_dir)
    new = spacy.load(spacy_tmn.train(rows, tmp_path, init_from=topic_model_dir, steps=80))
    assert load_component(new).multi_label == multi_label
    assert new(TEXT)._.predicted_labels == ["billing"]
    leading = [
        spacy_tmn.load(nlp).predict(sample_rows[1100:]).topics.argmax(1) for nlp in (old, new)
    ]
    assert np.mean(leading[0] == leading[1]) > 0.6


@pytest.mark.slow
def test_a_label_column_that_is_not_recognised_gets_a_warning(sample_rows, tmp_path):
    rows = [{"text": row["text"], "team_id": row["label"]} for row in sample_rows[:200]]
    with pytest.warns(TMNWarning, match=r"'team_id'.*--label-column"):
        spacy_tmn.train(rows, tmp_path, embeddings="none", steps=1)
    model = spacy_tmn.train(
        sample_rows[:200], tmp_path, ignore_labels=True, embeddings="none", steps=1, n_topics=3
    )
    doc = spacy.load(model)(TEXT)
    assert (doc.cats, len(doc._.topics)) == ({}, 3)


def test_default_names_are_distinct_and_some_are_phrases(sample_rows, tmp_path):
    texts = [row["text"] for row in sample_rows[:300]]
    texts += [f"solar panel roof {text.split()[-1]}" for text in texts[:40]]
    model = spacy_tmn.train(texts, tmp_path, embeddings="none", steps=30)
    names, corpus = [t["name"] for t in spacy_tmn.describe_topics(model)], " ".join(texts).lower()
    assert len(set(names)) == len(names)
    assert any("," not in name for name in names)
    assert all("," in name or name in corpus for name in names)


def test_topics_of_one_name_count_as_one_and_become_label_names(topic_model_dir, tmp_path):
    plain = spacy_tmn.describe_topics(topic_model_dir)
    nlp = spacy_tmn.name_topics(topic_model_dir, {0: "money", 2: "money", 3: "post"})
    merged = spacy_tmn.describe_topics(nlp, label_names_output=tmp_path / "names.csv")
    assert (len(merged), merged[0]["topics"]) == (len(plain) - 1, [0, 2])
    assert merged[0]["share"] == pytest.approx(plain[0]["share"] + plain[2]["share"])
    names = read_label_names(tmp_path / "names.csv")
    assert list(names) == ["money", "post"]
    assert {plain[0]["words"][0], plain[2]["words"][0]} <= set(names["money"].split())


def test_typical_texts_are_no_paraphrases():
    texts = ["Where is my new card?", "where's my new card", "The cash machine kept it"]
    assert varied(range(3), texts, 2) == [0, 2]
