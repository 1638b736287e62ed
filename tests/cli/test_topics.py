import csv
import json

import numpy as np
import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.pipeline.component import load_component
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def test_without_texts_the_model_speaks_for_itself(model_dir, tmp_path):
    shown = run_command("topics", model_dir, "--output", tmp_path / "topics.json")
    topics = json.loads((tmp_path / "topics.json").read_text())
    assert sum(topic["share"] for topic in topics) == pytest.approx(1, abs=1e-3)
    assert all(", ".join(topic["words"]) in shown and not topic["texts"] for topic in topics)
    password = next(topic for topic in topics if "password" in topic["words"])
    assert "account" in password["labels"]


@pytest.mark.parametrize("keys", [("text",), ("text", "label")])
def test_texts_give_the_shares_and_the_typical_texts(nlp, sample_rows, tmp_path, keys):
    rows = [{key: row[key] for key in keys} for row in sample_rows[1100:]]
    file = write_jsonl(tmp_path / "texts.jsonl", rows * 2)
    topics = spacy_tmn.describe_topics(nlp, file, n_words=4, n_texts=2)
    docs = [doc for doc in nlp.pipe(row["text"] for row in rows) if doc._.topic_words]
    mixtures = np.array([doc._.topics for doc in docs])
    assert [topic["share"] for topic in topics] == pytest.approx(mixtures.mean(0), abs=1e-5)
    for topic, weights in zip(topics, mixtures.T, strict=True):
        assert nlp(topic["texts"][0])._.topics[topic["topic"]] == pytest.approx(weights.max(), 1e-4)
        assert (len(topic["words"]), len(set(topic["texts"]))) == (4, 2)
        assert 1 / 8 <= max(topic["labels"].values()) <= 1


def test_names_are_saved_and_stay_text(model_dir, held_out_file, tmp_path):
    name, model, table = "=1+1 [red]é", tmp_path / "named", tmp_path / "topics.csv"
    naming = ("--name", f"2={name}", "--save", model)
    assert name in run_command("topics", model_dir, *naming, "--texts", held_out_file, "-o", table)
    assert load_component(spacy.load(model)).get_topics()[2]["name"] == name
    with table.open(encoding="utf-8-sig", newline="") as file:
        row = list(csv.DictReader(file))[2]
    assert (row["topic"], row["name"]) == ("2", f"'{name}")
    assert row["text_1"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--name 2=cards", "go together"),
        ("--name cards --save out", "such as 3=refunds"),
        ("--name 999=cards --save out", "whole numbers from 0"),
        ("--name 2=cards --save out --output topics.xlsx", r"\.csv or \.json"),
    ],
)
def test_mistakes_write_nothing(model_dir, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TMNError, match=message):
        run_command("topics", model_dir, *flags.split())
    assert not list(tmp_path.iterdir())


def test_a_name_that_starts_with_the_top_words_is_shown(nlp, model_dir, tmp_path):
    name = " ".join(spacy_tmn.describe_topics(nlp)[0]["words"][:2]) + " complaints"
    assert name in run_command("topics", model_dir, "--name", f"0={name}", "--save", tmp_path)
