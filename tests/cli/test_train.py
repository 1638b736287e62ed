import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import spacy
from spacy.cli.train import train as spacy_train
from typer.testing import CliRunner

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.cli import app
from spacy_tmn.data.corpus import Corpus
from spacy_tmn.data.rows import read_rows
from tests.conftest import ROOT, SAMPLE, write_jsonl
from tests.helpers import accuracy, chinese_rows, make_examples


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def small_file(tmp_path, sample_rows):
    return write_jsonl(tmp_path / "small.jsonl", sample_rows[:300])


@pytest.mark.slow
def test_300_rows_train_with_no_tuning_and_the_config_runs_again(small_file, tmp_path, sample_rows):
    out = tmp_path / "out"
    assert "200/200" in run("train", small_file, out, "--embeddings", "none").output
    assert sorted(path.name for path in out.iterdir()) == [
        "config.cfg",
        "metrics.json",
        "model-best",
        "plan.json",
        "training-data",
    ]
    nlp = spacy.load(out / "model-best")
    assert accuracy(nlp, sample_rows[300:]) > 0.55
    assert nlp.get_pipe("textcat_tmn").calibration.temperature != 1
    short = {"training.max_steps": 2, "training.eval_frequency": 2}
    spacy_train(out / "config.cfg", tmp_path / "again", overrides=short)
    assert (tmp_path / "again" / "model-best" / "textcat_tmn").is_dir()


@pytest.mark.slow
def test_flags_reach_the_config(small_file, tmp_path, sample_rows):
    (tmp_path / "more.txt").write_text("\n".join(row["text"] for row in sample_rows[300:400]))
    flags = ["--embeddings", "none", "--steps", 7, "--seed", 3, "--multi-label", "--class-weights"]
    flags += ["--unlabelled", tmp_path / "more.txt", "--phrases"]
    flags += ["--set", "components.textcat_tmn.model.topics.n_topics=4"]
    assert "7/7" in run("train", small_file, tmp_path / "out", *flags).output
    nlp = spacy.load(tmp_path / "out" / "model-best")
    config = nlp.config.interpolate()
    assert len(nlp("late parcel")._.topics) == 4
    assert config["training"]["seed"] == 3
    assert config["components"]["textcat_tmn_multilabel"]["class_weights"] == "balanced"
    assert config["initialize"]["components"]["textcat_tmn_multilabel"]["phrases"]
    assert Corpus.open(tmp_path / "out" / "training-data").n_unlabelled == 100


@pytest.mark.slow
def test_chinese_topics_are_words(tmp_path):
    rows = chinese_rows()
    data = write_jsonl(tmp_path / "zh.jsonl", rows)
    nlp = spacy.load(spacy_tmn.train(data, tmp_path, embeddings="none", steps=30))
    assert nlp.lang == "zh"
    assert nlp("球队赢了足球比赛")._.predicted_labels == ["体育"]
    assert nlp("网球")._.predicted_labels  # An unseen word is known by its second character.
    assert not nlp("天气")._.predicted_labels
    topics = nlp.get_pipe("textcat_tmn").get_topics(11)
    words = {word for topic in topics for word in topic["words"]}
    assert {"足球", "股票", "赢"} <= words
    assert "的" not in words


@pytest.mark.slow
def test_init_from_learns_a_new_label_alone_and_keeps_the_rest(tmp_path, sample_rows):
    train_rows, test_rows = sample_rows[:1100], sample_rows[1100:]

    def delivery(rows, wanted):
        return [row for row in rows if (row["label"] == "delivery") == wanted]

    data = write_jsonl(tmp_path / "old.jsonl", delivery(train_rows, False))
    model = spacy_tmn.train(data, tmp_path / "out", embeddings="none", steps=80)
    old = spacy.load(model)
    data = write_jsonl(tmp_path / "new.jsonl", delivery(train_rows, True))
    new = spacy.load(spacy_tmn.train(data, tmp_path / "out", init_from=model, steps=80))

    assert accuracy(new, delivery(test_rows, True)) > 0.65
    assert (
        accuracy(new, delivery(test_rows, False)) > accuracy(old, delivery(test_rows, False)) - 0.1
    )
    before, after = (nlp.get_pipe("textcat_tmn").get_topics() for nlp in (old, new))
    kept = [len(set(a["words"]) & set(b["words"])) for a, b in zip(before, after, strict=True)]
    assert np.median(kept) >= 6


@pytest.mark.slow
def test_a_failed_or_interrupted_run_leaves_the_previous_model(small_file, held_out_file, tmp_path):
    out = tmp_path / "out"
    spacy_tmn.train(small_file, out, embeddings="none", steps=2)
    before = snapshot(out)
    diverge = {"training.optimizer.learn_rate.initial_rate": 1e30}
    with pytest.raises(TMNError, match="NaN"):
        spacy_tmn.train(small_file, out, embeddings="none", steps=20, overrides=diverge)
    assert snapshot(out) == before

    command = [sys.executable, "-u", "-m", "spacy_tmn", "train", small_file, out]
    command += ["--embeddings", "none", "--steps", "5000", "--dev", held_out_file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("/5000" in line and "left" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=100)
    assert process.returncode != 0
    assert snapshot(out) == before


@pytest.mark.slow
def test_other_files_in_the_output_folder_are_kept(small_file, tmp_path):
    (tmp_path / "config.cfg").write_text("mine")
    spacy_tmn.train(small_file, tmp_path, embeddings="none", steps=1)
    assert (tmp_path / "config.cfg").read_text() == "mine"
    (tmp_path / "other" / "training-data").mkdir(parents=True)
    (tmp_path / "other" / "training-data" / "notes.txt").write_text("mine")
    with pytest.raises(TMNError, match="would replace"):
        spacy_tmn.train(small_file, tmp_path / "other")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"config": "none such"}, "encoder, paper, transformer"),
        ({"config": ROOT / "LICENSE"}, "Cannot read the config"),
        ({"overrides": {"training.dropuot": 0.1}}, "dropuot"),
        ({"init_from": "nowhere"}, "Cannot load the pipeline nowhere"),
        ({"precision": 95}, "precision"),
    ],
)
def test_mistakes_get_a_message(settings, message, small_file, tmp_path):
    with pytest.raises(TMNError, match=message):
        spacy_tmn.train(small_file, tmp_path / "out", embeddings="none", **settings)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.slow
def test_distill_passes_on_what_only_the_teacher_knows(tmp_path, sample_rows):
    spacy.util.fix_random_seed(0)
    teacher = spacy.blank("en")
    bow = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": True, "length": 4096}
    teacher.add_pipe("textcat", config={"model": bow | {"ngram_size": 1, "no_output_layer": False}})
    examples = make_examples(teacher, sample_rows[:1100])
    optimizer = teacher.initialize(lambda: examples)
    optimizer.learn_rate = 0.1
    for _ in range(15):
        teacher.update(examples, sgd=optimizer)
    teacher.to_disk(tmp_path / "teacher")

    few = write_jsonl(tmp_path / "few.jsonl", sample_rows[:50])
    rest = write_jsonl(tmp_path / "rest.jsonl", [{"text": r["text"]} for r in sample_rows[50:1100]])
    flags = ["--unlabelled", rest, "--augment", 2, "--embeddings", "none", "--steps", 80]
    run("distill", tmp_path / "teacher", few, tmp_path / "out", *flags)
    assert accuracy(spacy.load(tmp_path / "out" / "model-best"), sample_rows[1100:]) > 0.7
    assert Corpus.open(tmp_path / "out" / "training-data").n_labelled > 3000
    # The steps are planned for the real texts, which augmented ones only join.
    assert json.loads((tmp_path / "out" / "plan.json").read_text())["n_labelled"] <= 1100

    with pytest.raises(TMNError, match="gives no score"):
        spacy_tmn.distill(spacy.blank("en"), SAMPLE, tmp_path / "none")


@pytest.mark.slow
def test_a_distill_that_fails_changes_nothing(nlp, small_file, tmp_path):
    out = spacy_tmn.train(small_file, tmp_path / "out", embeddings="none", steps=1).parent
    before = snapshot(out)
    with pytest.raises(TMNError, match="Cannot read word vectors"):
        spacy_tmn.distill(nlp, small_file, out, augment=0, embeddings=ROOT / "LICENSE")
    assert snapshot(out) == before


@pytest.mark.slow
def test_training_again_keeps_a_users_file_and_clears_a_killed_runs(small_file, tmp_path):
    model = spacy_tmn.train(small_file, tmp_path / "out", embeddings="none", steps=1)
    (model / "notes.txt").write_text("mine")
    stale = model.parent / ".model-best.0123abcd.tmp"
    stale.mkdir()
    (stale / ".in-use.lock").touch()
    spacy_tmn.train(small_file, model.parent, embeddings="none", steps=1)
    assert (model / "notes.txt").read_text() == "mine"
    assert not stale.exists()


def test_repeated_texts_do_not_take_a_labels_place(sample_rows, tmp_path):
    repeats = [
        {"text": text, "label": "feedback"} for text in ("No comment", "Nothing to add", "N/A")
    ]
    data = write_jsonl(tmp_path / "data.jsonl", sample_rows[:400] + repeats * 400)
    corpus = spacy_tmn.convert(data, tmp_path / "corpus", test_size=0)
    real = {row["text"] for row in sample_rows[:400] if row["label"] == "feedback"}
    kept = real & {row.text for row in read_rows(corpus.train).rows}
    assert len(kept) / len(real) == pytest.approx(0.84, abs=0.04)
    assert corpus.n_dev < 70


@pytest.mark.parametrize(
    ("extra", "settings", "message"),
    [
        ([{"text": "a lone row", "label": "lone"}], {}, "only one row for 'lone'"),
        ([], {"multi_label": True}, "exactly one label"),
    ],
)
def test_doubtful_labels_get_a_warning(extra, settings, message, sample_rows, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", sample_rows[:100] + extra)
    with pytest.warns(spacy_tmn.TMNWarning, match=message):
        spacy_tmn.convert(data, tmp_path / "corpus", **settings)


def test_a_folder_of_days_trains_and_has_trends(sample_rows, tmp_path):
    (days := tmp_path / "days").mkdir()
    for day in (1, 2, 3):
        rows = [row | {"date": f"2026-03-0{day}"} for row in sample_rows[60 * day :][:60]]
        write_jsonl(days / f"{day}.jsonl", rows)
    model = spacy_tmn.train(days, tmp_path / "out", embeddings="none", steps=2)
    assert json.loads((model.parent / "plan.json").read_text())["n_labelled"] == 180
    page = tmp_path / "trends.json"
    spacy_tmn.trends(model, days, page, date_column="date", period="day", teacher="none")
    assert "2026-03-03" in page.read_text("utf-8")
